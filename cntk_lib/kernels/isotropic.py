"""Kernels that no rotation changes: the radial ones and the ReLU network's tangent kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cntk_lib.backends import choose
from cntk_lib.backends.torch import distances
from cntk_lib.backends.torch.distances import Cloud
from cntk_lib.core import memory
from cntk_lib.core.inputs import (
    ArrayLike,
    as_points,
    as_tensor,
    first_bad_row,
    misfit,
    non_negative,
    positive,
    refuse_overflow,
)
from cntk_lib.core.policy import Policy
from cntk_lib.core.portable import mapped
from cntk_lib.core.tiles import Tiling, spans
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.groups import with_channels
from cntk_lib.maths import formulas
from cntk_lib.maths.formulas import Profile


class Isotropic(Kernel):
    """w(x) w(y) f(|e(x) − e(y)|), for an embedding e that commutes with shifts.

    One cross-correlation gives the distances to all shifts, so the shift average is cheap.
    """

    invariant = True

    def as_profile(self) -> Profile:
        raise NotImplementedError

    def embed(self, x: Tensor, policy: Policy) -> Cloud:
        """e(x) and w(x), for points (n, channels, *space)."""
        return Cloud(x)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy, space: tuple[int, ...] = ()) -> Tiling:
        left = self.embed(with_channels(x, space), policy)
        right = left if y is x else self.embed(with_channels(y, space), policy)
        return choose.tiling(self.as_profile(), left, right, policy)

    def diagonal(self, x: Tensor, policy: Policy, space: tuple[int, ...] = ()) -> Tensor:
        cloud = self.embed(with_channels(x, space), policy)
        rows = torch.arange(len(x), device=x.device)
        return distances.listed(self.as_profile(), cloud, cloud, rows, rows, policy)


@dataclass
class Radial(Isotropic):
    """profile(‖x − y‖ / bandwidth). Subclass it and write `profile`.

    The subclass gets accurate close pairs and the shift average by FFT. The bandwidth is one
    number, or one for each coordinate of a point, which leaves the FFT no symmetry to use. For
    gradients in the bandwidth, give it as a tensor.

    >>> class Cauchy(Radial):
    ...     def profile(self, distance):
    ...         return 1 / (1 + distance**2)
    >>> Cauchy(bandwidth=5.0)([[0, 0]], [[3, 4]]).item()
    0.5
    """

    bandwidth: ArrayLike = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.bandwidth, Tensor) and np.ndim(self.bandwidth):
            self.bandwidth = as_tensor(self.bandwidth, "bandwidth").tolist()
        widths = self._widths()
        if len(widths) == 1 and not isinstance(self.bandwidth, Tensor):
            self.bandwidth = widths[0]

    @property
    def invariant(self) -> bool:  # type: ignore[override]
        return isinstance(self.bandwidth, float) or len(self._widths()) == 1

    def _widths(self) -> list[float]:
        """An optimiser may have changed a tensor since it was last checked."""
        listed = self.bandwidth.tolist() if isinstance(self.bandwidth, Tensor) else self.bandwidth
        return [positive(each, "bandwidth") for each in np.ravel(listed).tolist() or [listed]]

    def in_bandwidths(self, x: Tensor) -> Tensor:
        """The points (n, ...), with each coordinate in units of its bandwidth."""
        widths = torch.as_tensor(self.bandwidth, dtype=x.dtype, device=x.device)
        if len(self._widths()) > 1 and widths.shape not in (x.shape[1:], (x[0].numel(),)):
            raise misfit(f"bandwidth has shape {tuple(widths.shape)}", x.shape[1:])
        return (x.flatten(1) / widths.flatten()).view(x.shape)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy, space: tuple[int, ...] = ()) -> Tiling:
        if len(self._widths()) > 1:
            # From their midst, so that the division keeps the digits of their differences.
            centre = y[: distances.CENTRING_POINTS].detach().median(0).values
            left = self.in_bandwidths(x - centre)
            x, y = left, left if y is x else self.in_bandwidths(y - centre)
        return super().tiling(x, y, policy, space)

    def embed(self, x: Tensor, policy: Policy) -> Cloud:
        width = self.bandwidth
        if isinstance(width, Tensor) and width.requires_grad and width.numel() == 1:
            # The factor is exactly 1, so it costs no digits, but it carries the gradient.
            x = x * (width.detach() / width).reshape(()).to(x)
        return Cloud(x)

    def profile(self, distance: Tensor) -> Tensor:
        """The kernel at each distance, in units of the bandwidth."""
        raise NotImplementedError(f"{type(self).__name__} must define profile(distance)")

    def as_profile(self) -> Profile:
        formula, (width, *others) = self.formula(), self._widths()
        scale = 1.0 if others else 1 / width
        return Profile(formula if formula in formulas.FUSIBLE else self._checked, scale)

    def formula(self) -> Callable[[Tensor], Tensor]:
        return self.profile

    def _checked(self, distance: Tensor) -> Tensor:
        values = mapped(self.profile, distance)
        if first_bad_row(values) is not None:
            culprit = distance[~values.isfinite()][0]
            raise ValueError(f"the profile of {self!r} is not finite at distance {culprit:g}")
        return values


class Laplace(Radial):
    """exp(−‖x − y‖ / bandwidth): thesis eq. 3.31.

    >>> round(Laplace(bandwidth=5.0)([[0, 0]], [[3, 4]]).item(), 4)
    0.3679
    """

    profile = staticmethod(formulas.laplace)


class Gaussian(Radial):
    """exp(−‖x − y‖² / 2 bandwidth²).

    >>> round(Gaussian(bandwidth=5.0)([[0, 0]], [[3, 4]]).item(), 4)
    0.6065
    """

    profile = staticmethod(formulas.gaussian)


def median_distance(x: ArrayLike) -> float:
    """The median distance between distinct points of x (n, ...): a good first bandwidth.

    It is taken on at most 1000 points, drawn with a fixed seed. It is 1 if all those are equal.

    >>> median_distance([0.0, 1.0, 4.0])
    3.0
    """
    x = as_points(x, "x").detach()
    rows = np.random.default_rng(0).permutation(len(x))[:1000]
    sample = x[torch.from_numpy(rows)].flatten(1).double()
    apart = torch.pdist(sample)
    return apart[apart > 0].quantile(0.5).item() if apart.any() else 1.0


@dataclass
class ReluNTK(Isotropic):
    """‖x‖‖y‖ (sin φ + 2(π − φ) cos φ) / 2π, with φ the angle between x and y: thesis eq. 3.8.

    This is the tangent kernel of an infinitely wide ReLU network with one hidden layer.
    ``bias=b`` appends to every point a coordinate b that no group moves.

    >>> round(ReluNTK()([[1, 0]], [[0, 1]]).item() * 2 * math.pi, 4)
    1.0
    """

    bias: float = 0.0

    def __post_init__(self) -> None:
        self.bias = non_negative(self.bias, "bias")

    def as_profile(self) -> Profile:
        return Profile(formulas.relu_ntk, angular=True)

    def embed(self, x: Tensor, policy: Policy) -> Cloud:
        shape = (x.shape[1] + bool(self.bias), *x.shape[2:])
        units, norms = memory.empty((len(x), *shape), like=x), x.new_empty(len(x))
        for rows in spans(len(x), policy.batch(16 * x[0].numel() * x.element_size(), x.device)):
            flat = x[rows].flatten(1)
            if self.bias:  # as a constant channel, which every shift leaves as it is
                pixels = math.prod(shape[1:])
                channel = flat.new_ones((len(flat), pixels)) * (self.bias / math.sqrt(pixels))
                flat = torch.cat([flat, channel], dim=1)
            flat, length, norms[rows] = polar(flat)
            if flat.requires_grad:
                units[rows] = (flat / length[:, None]).view(-1, *shape)
            else:
                torch.div(flat, length[:, None], out=units[rows].flatten(1))
        refuse_overflow(norms.square(), "k(x, x) = |x|²")
        return Cloud(units, norms)


def polar(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A multiple of each row that is safe to normalise, its length, and the row's own length.

    A zero row gets some direction.
    """
    length, limits = distances.squared_norms(x).sqrt(), torch.finfo(x.dtype)
    if limits.tiny**0.25 < length.min() and length.max() < limits.max**0.25:
        return x, length, length
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    largest = x.detach().abs().amax(1, keepdim=True)
    zero = largest == 0
    x = (x / largest.masked_fill(zero, 1)).masked_fill(zero, 1)
    length = distances.squared_norms(x).sqrt()
    return x, length, length * largest[:, 0]
