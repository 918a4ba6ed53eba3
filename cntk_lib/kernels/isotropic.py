"""Kernels that no rotation changes: the radial ones and the ReLU network's tangent kernel."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cntk_lib.compute import distances, formulas, memory, paths
from cntk_lib.compute.distances import Cloud
from cntk_lib.compute.formulas import Profile
from cntk_lib.compute.inputs import ArrayLike, as_points, first_bad_row, non_negative, positive
from cntk_lib.compute.portable import mapped
from cntk_lib.compute.tiles import Options, Tiling, spans
from cntk_lib.kernels.base import Averaged, Kernel
from cntk_lib.kernels.groups import Group, Shifts, with_channels


class Isotropic(Kernel):
    """w(x) w(y) f(|e(x) − e(y)|), for an embedding e that commutes with shifts.

    One cross-correlation gives the distances to all shifts, so the shift average is cheap.
    """

    invariant = True

    def as_profile(self) -> Profile:
        raise NotImplementedError

    def embed(self, x: Tensor, options: Options) -> Cloud:
        """e(x) and w(x), for points (n, channels, *space)."""
        return Cloud(x)

    def averaged(self, group: Group) -> Kernel:
        return ShiftAveraged(self, group) if type(group) is Shifts else Averaged(self, group)

    def tiling(self, x: Tensor, y: Tensor, options: Options, space: tuple[int, ...] = ()) -> Tiling:
        left = self.embed(with_channels(x, space), options)
        right = left if y is x else self.embed(with_channels(y, space), options)
        return paths.tiling(self.as_profile(), left, right, options)

    def diagonal(self, x: Tensor, options: Options, space: tuple[int, ...] = ()) -> Tensor:
        cloud = self.embed(with_channels(x, space), options)
        rows = torch.arange(len(x), device=x.device)
        return distances.listed(self.as_profile(), cloud, cloud, rows, rows, options)


@dataclass
class ShiftAveraged(Averaged):
    """The mean of k(x, t_a y) over all cyclic shifts, from one cross-correlation for each pair."""

    base: Isotropic
    group: Shifts

    def tiling(self, x: Tensor, y: Tensor, options: Options) -> Tiling:
        return self.base.tiling(x, y, options, self.group.space(x.shape[1:]))

    def diagonal(self, x: Tensor, options: Options) -> Tensor:
        return self.base.diagonal(x, options, self.group.space(x.shape[1:]))


@dataclass
class Radial(Isotropic):
    """profile(‖x − y‖ / bandwidth). Subclass it and write `profile`.

    The subclass gets accurate close pairs and the shift average by FFT. For gradients in the
    bandwidth, give it as a tensor of one number.

    >>> class Cauchy(Radial):
    ...     def profile(self, distance):
    ...         return 1 / (1 + distance**2)
    >>> Cauchy(bandwidth=5.0)([[0, 0]], [[3, 4]]).item()
    0.5
    """

    bandwidth: float | Tensor = 1.0

    def __post_init__(self) -> None:
        value = self._bandwidth_now()
        if not isinstance(self.bandwidth, Tensor):
            self.bandwidth = value

    def _bandwidth_now(self) -> float:
        """An optimiser may have changed a tensor since it was last checked."""
        value = self.bandwidth
        if isinstance(value, Tensor):
            if value.numel() != 1:
                raise ValueError(f"bandwidth must be one number, not of shape {tuple(value.shape)}")
            value = value.item()
        return positive(value, "bandwidth")

    def embed(self, x: Tensor, options: Options) -> Cloud:
        if isinstance(self.bandwidth, Tensor) and self.bandwidth.requires_grad:
            # The factor is exactly 1, so it costs no digits, but it carries the gradient.
            x = x * (self.bandwidth.detach() / self.bandwidth).reshape(()).to(x)
        return Cloud(x)

    def profile(self, distance: Tensor) -> Tensor:
        """The kernel at each distance, in units of the bandwidth."""
        raise NotImplementedError(f"{type(self).__name__} must define profile(distance)")

    def as_profile(self) -> Profile:
        fusible = self.profile in formulas.FUSIBLE
        return Profile(self.profile if fusible else self._checked, scale=1 / self._bandwidth_now())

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

    def embed(self, x: Tensor, options: Options) -> Cloud:
        shape = (x.shape[1] + bool(self.bias), *x.shape[2:])
        units, norms = memory.empty((len(x), *shape), like=x), x.new_empty(len(x))
        for rows in spans(len(x), options.batch(16 * x[0].numel() * x.element_size(), x.device)):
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
        if (row := first_bad_row(norms.square())) is not None:
            raise ValueError(f"k(x, x) = |x|² overflows {x.dtype} in row {row}: rescale the points")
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
