"""The spectrum of a kernel on signals whose patches of two pixels lie on unit circles."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import special

from cntk_lib.core.inputs import whole_between
from cntk_lib.core.tiles import spans
from cntk_lib.data import uniform_cube
from cntk_lib.kernels.base import Kernel, as_kernel
from cntk_lib.kernels.circles import OnCircles
from cntk_lib.theory.spectrum import Spectrum, unsuited, without_rounding

_SPARE_NODES = 10  # on each circle, beyond one for each wave number
_MOST_NODES, _MOST_DEGREES = 2 * 10**7, 2000
_ROUNDING, _QUADRATURE = 1e-13, 1e-7  # errors of an eigenvalue, relative to k(x, x)
_BATCH = 2**14


@torch.no_grad()
def circle_spectrum(
    kernel: Kernel, degrees: Sequence[int], teacher: Kernel | None = None
) -> Spectrum:
    """λ_k = mean of k(x, y)·cos k₁θ₁ ⋯ cos k_mθ_m, where θ_i is the angle between patches i.

    Points have one patch of two pixels for each of ``degrees``, uniform on its unit circle, as in
    `OnCircles`. The kernel must depend on the angles θ_i alone, and be smooth except where one is
    0 or π. Its modes are then plane waves.

    A level holds the waves (±k₁, …, ±k_m), with k_i from 0 to ``degrees[i]``. The last number
    runs fastest, so ``values`` can be reshaped into a table of λ_k. The rest of k(x, x) is the
    tail: predict only for sizes whose threshold is well above the eigenvalues left out. The
    target is a Gaussian field of covariance ``teacher``, by default the kernel itself.

    The quadrature takes degree + 10 angles on each circle, and at most 2e7 points in all.
    Eigenvalues below 1e-13 k(x, x) are given as zero.

    >>> from cntk_lib import Hierarchical
    >>> spectrum = circle_spectrum(Hierarchical([2]).ntk, degrees=[3])
    >>> spectrum.values.round(4).tolist(), spectrum.multiplicities.tolist()
    ([0.6079, 0.5, 0.1576, 0.0], [1.0, 2.0, 2.0, 2.0])
    """
    if not isinstance(degrees, Sequence) or not degrees:
        raise ValueError(f"degrees must list a whole number for each circle, not {degrees!r}")
    degrees = [whole_between(degree, "each of degrees", 0, _MOST_DEGREES) for degree in degrees]
    if math.prod(degree + _SPARE_NODES for degree in degrees) > _MOST_NODES:
        raise ValueError(
            f"degrees={degrees} needs more than {_MOST_NODES:,} points of quadrature: "
            "lower them, take fewer circles, or use data_spectrum"
        )
    signs = (np.where(np.arange(degree + 1), 2.0, 1.0) for degree in degrees)
    counts = functools.reduce(np.kron, signs)

    def expand(which: Kernel, name: str) -> tuple[np.ndarray, float]:
        values, diagonal = _cosine_series(as_kernel(which, name), name, degrees)
        without_rounding(values, _QUADRATURE * abs(diagonal), name)  # refuses negative ones
        values = np.where(values > _ROUNDING * diagonal, values, 0.0)
        tail = float(diagonal - counts @ values)
        return values, tail if tail > _ROUNDING * diagonal else 0.0

    values, tail = expand(kernel, "kernel")
    if teacher is None:
        return Spectrum(values, counts, tail_trace=tail)
    power, tail_power = expand(teacher, "teacher")
    return Spectrum(values, counts, power, tail_trace=tail, tail_power=tail_power)


def _cosine_series(kernel: Kernel, name: str, degrees: Sequence[int]) -> tuple[np.ndarray, float]:
    """The eigenvalues, and k(x, x)."""
    on_circles, origin = OnCircles(kernel), torch.zeros(1, len(degrees), dtype=torch.float64)
    x, y = uniform_cube(16, len(degrees)).split(8)
    anywhere = on_circles(x, y).diagonal()
    if (anywhere - on_circles(origin, (x - y).abs())[0]).abs().max() > 1e-6 * anywhere.abs().max():
        raise unsuited(name, "depend only on the angles between corresponding patches", kernel)
    # On [0, π] the cusps lie on the boundary, where Gauss–Legendre nodes crowd.
    rules = [special.roots_legendre(degree + _SPARE_NODES) for degree in degrees]
    turns = [(nodes + 1) / 4 for nodes, _ in rules]
    table = np.empty([len(axis) for axis in turns])
    for part in spans(table.size, _BATCH):
        where = np.unravel_index(np.arange(part.start, part.stop), table.shape)
        points = np.stack([axis[i] for axis, i in zip(turns, where, strict=True)], axis=1)
        table.reshape(-1)[part] = on_circles(origin, points)[0].numpy()
    for degree, axis, (_, weights) in zip(degrees, turns, rules, strict=True):
        waves = np.cos(2 * np.pi * np.outer(axis, np.arange(degree + 1)))
        table = np.tensordot(table, waves * weights[:, None] / 2, axes=(0, 0))
    return table.ravel(), on_circles.diag(origin).item()
