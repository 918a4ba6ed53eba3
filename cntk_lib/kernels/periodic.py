"""The Laplace kernel wrapped round a torus, where plane waves are exactly its eigenfunctions.

The sum over images converges far too slowly to use. But only the nearest image has a cusp, and
the rest add up to a smooth, even function of the separation. That remainder is computed once, at
a few Chebyshev nodes, and then evaluated as a polynomial.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from cntk_lib.core.inputs import ArrayLike, as_points, misfit, positive
from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import Tiling
from cntk_lib.kernels.base import Kernel

_MOST_DIMENSIONS = 4  # each one makes an entry a dozen times dearer
_BANDWIDTHS = (0.01, 10.0)  # past 10, the constant mode leaves the cusp too few digits


@dataclass
class PeriodicLaplace(Kernel):
    """Σ_n exp(−|x − y + n|₂ / bandwidth), over all vectors n of whole numbers.

    This is `Laplace` on a torus of side 1. For side L, divide the points and the bandwidth by L.
    Points may have up to 4 coordinates, and the bandwidth must lie between 0.01 and 10. Entries
    are right to 1e-10 of the diagonal in float64.

    >>> kernel = PeriodicLaplace()
    >>> kernel([0.0], [0.0, 0.25, 0.75, 1.0]).round(decimals=4).tolist()
    [[2.164, 1.9793, 1.9793, 2.164]]
    """

    bandwidth: float = 1.0

    invariant = True

    def __post_init__(self) -> None:
        self.bandwidth = positive(self.bandwidth, "bandwidth")
        low, high = _BANDWIDTHS
        if not low <= self.bandwidth <= high:
            raise ValueError(
                f"bandwidth must lie between {low:g} and {high:g} times the torus's side, "
                f"not {self.bandwidth!r}"
            )

    def eigenvalues(self, waves: ArrayLike) -> np.ndarray:
        """c_d ℓ^d (1 + ℓ²k²)^(−(d + 1)/2), with k = 2π|m|₂ and ℓ the bandwidth.

        This is the eigenvalue of exp(2πi m·x), for each row m of ``waves`` (n, d). The constant
        is c_d = 2^d π^((d − 1)/2) Γ((d + 1)/2). It corrects thesis eq. 3.36.

        >>> PeriodicLaplace().eigenvalues([[0], [1]]).round(4).tolist()
        [2.0, 0.0494]
        """
        rows = as_points(waves, "waves", "cpu").detach().flatten(1).double().numpy()
        return fourier_transform(np.linalg.norm(rows, axis=1), rows.shape[1], self.bandwidth)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        dim = x[0].numel()
        if dim > _MOST_DIMENSIONS:
            raise misfit(f"{self} takes at most {_MOST_DIMENSIONS} coordinates", x.shape[1:])
        coefficients = torch.tensor(_remainder(dim, self.bandwidth), device=x.device)
        left, right = (_wrapped(points.flatten(1).double()).T.contiguous() for points in (x, y))

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            gaps = _wrapped(left[:, rows, None] - right[:, None, cols]).flatten(1)
            squares = gaps.square()
            # The floor keeps the square root's gradient finite at the cusp.
            distance = squares.sum(0).clamp(min=1e-300).sqrt()
            values = (distance / -self.bandwidth).exp() + _polynomial(coefficients, 8 * squares - 1)
            out.copy_(values.view(out.shape))

        numbers = 2 * coefficients[0].numel() + 2 * len(coefficients) + 4 * dim
        return Tiling(fill, policy.batch(8 * numbers, x.device))


def fourier_transform(frequency: np.ndarray, dim: int, bandwidth: float) -> np.ndarray:
    """The integral of exp(−|x|/bandwidth − 2πi m·x) over all space, where ``|m|`` = frequency."""
    constant = 2**dim * math.pi ** ((dim - 1) / 2) * math.gamma((dim + 1) / 2)
    return constant * bandwidth**dim * np.hypot(1, 2 * np.pi * bandwidth * frequency) ** -(dim + 1)


def _wrapped(x: Tensor) -> Tensor:
    """The image in [−½, ½]. The subtraction is exact."""
    return x - x.detach().round()


def _polynomial(coefficients: Tensor, z: Tensor) -> Tensor:
    """Σ c[i, j, …] z₀^i z₁^j …, for z of shape (d, n): one matrix product, then Horner's rule."""
    terms, powers = len(coefficients), [torch.ones_like(z[0])]
    for _ in range(1, terms):
        powers.append(powers[-1] * z[0])
    values = coefficients.reshape(terms, -1).T @ torch.stack(powers)
    for variable in z[1:]:
        *lower, values = values.view(terms, -1, len(variable))
        for term in reversed(lower):
            values = torch.addcmul(term, values, variable)
    return values[0]


@functools.lru_cache(maxsize=32)
def _remainder(dim: int, bandwidth: float) -> np.ndarray:
    """The sum over all images but the nearest, as a polynomial in z_i = 8(x_i − y_i)² − 1.

    The kernel is a mixture of Gaussians, exp(−r/ℓ) = ∫ exp(−t/ℓ² − r²/4t) dt / ℓ√(πt), and the
    image sum of a Gaussian is a product of one-dimensional sums. In log t the integrand dies
    doubly exponentially at both ends, so the trapezoid rule reaches rounding error.
    """
    # The next image's cusp is at z = −3 at worst, so each term gains a factor 3 + √8 ≈ 6.
    # A wide kernel has a large diagonal, and reaches the same relative accuracy sooner.
    terms = 11 if bandwidth >= 1 else 13
    nodes = chebyshev.chebpts1(terms)
    gaps = np.sqrt((nodes + 1) / 8)
    step = 0.1
    values = np.zeros((terms,) * dim)
    for t in np.exp(np.arange(math.log(1e-3), math.log(45 * bandwidth**2), step)):
        reach = math.ceil(math.sqrt(160 * t)) + 1
        gaussians = np.exp(-((gaps + np.arange(-reach, reach + 1)[:, None]) ** 2) / (4 * t))
        every, nearest = (
            functools.reduce(np.multiply.outer, [factor] * dim)
            for factor in (gaussians.sum(0), gaussians[reach])
        )
        weight = step * math.sqrt(t / math.pi) / bandwidth * math.exp(-t / bandwidth**2)
        values += weight * (every - nearest)

    # Chebyshev coefficients fall fast, so passing through them keeps the powers well conditioned.
    to_chebyshev = np.linalg.inv(chebyshev.chebvander(nodes, terms - 1))
    to_powers = np.zeros((terms, terms))
    for degree in range(terms):
        to_powers[: degree + 1, degree] = chebyshev.cheb2poly([0] * degree + [1])
    for matrix in (to_chebyshev, to_powers):
        for _ in range(dim):
            values = np.tensordot(values, matrix, axes=(0, 1))
    return values
