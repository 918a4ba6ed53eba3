"""The spectrum of a dot-product kernel on the sphere, from its Gegenbauer expansion."""

import math

import numpy as np
import torch
from scipy import special

from cntk_lib.core.inputs import whole_between
from cntk_lib.data import generator
from cntk_lib.kernels.base import Kernel, as_kernel
from cntk_lib.theory import invariants
from cntk_lib.theory.spectrum import Spectrum, unsuited, without_rounding

_MOST_DEGREES, _MOST_DIMENSIONS = 1000, 4096
# A level's share of the trace is off by about √multiplicity times the rounding error.
_MOST_HARMONICS = 10**16
_ROUNDING = 1e-13  # of the quadrature, relative to the integral of the integrand's size
_PANEL_NODES = 32


@torch.no_grad()
def sphere_spectrum(
    kernel: Kernel, dim: int, degree: int, teacher: Kernel | None = None
) -> Spectrum:
    """λ_l = mean of k(x, y)·P_l(x·y), for uniform points on the unit sphere in ``dim`` coordinates.

    The kernel must depend on x·y alone there, and be smooth in the angle except at 0 and π. P_l is
    the Gegenbauer polynomial with P_l(1) = 1. Level l, from 0 to ``degree``, holds the spherical
    harmonics of degree l, and the rest of k(x, x) is the tail. The target is a Gaussian field of
    covariance ``teacher``, by default the kernel itself.

    Either kernel may be averaged over a group. A level then keeps only its invariant harmonics,
    which Molien's formula counts. The share of the tail that is kept is an estimate, from the last
    two levels.

    Eigenvalues below about 1e-13 k(x, x) are lost to rounding, and given as zero. The limits
    are degree 1000, 4096 coordinates, and 1e16 harmonics of one degree.

    >>> from cntk_lib import ReluNTK
    >>> spectrum = sphere_spectrum(ReluNTK(), dim=3, degree=3)
    >>> spectrum.values.round(4).tolist(), spectrum.multiplicities.tolist()
    ([0.25, 0.1667, 0.0391, 0.0], [1.0, 3.0, 5.0, 7.0])
    """
    dim = whole_between(dim, "dim", 2, _MOST_DIMENSIONS)
    degree = whole_between(degree, "degree", 0, _MOST_DEGREES)
    counts = np.ones(degree + 1)
    for level in range(1, degree + 1):
        count = (2 * level + dim - 2) * math.comb(level + dim - 3, level - 1) // level
        if count > _MOST_HARMONICS:
            raise ValueError(
                f"degree must be at most {level - 1} for dim={dim}, not {degree}: "
                "rounding error would swamp the higher levels"
            )
        counts[level] = count
    base, group = invariants.unpack(kernel, [dim], "kernel")
    values, tail = _expand(base, "kernel", dim, counts)
    if teacher is None:
        power, tail_power, teacher_group = values, tail, group
    else:
        base, teacher_group = invariants.unpack(teacher, [dim], "teacher")
        power, tail_power = _expand(base, "teacher", dim, counts)
    modes, teacher_modes, shared = invariants.mode_counts(
        lambda cycles: _character(cycles, degree), group, teacher_group
    )

    def share(kept: np.ndarray, weights: np.ndarray) -> float:
        last = weights[-2:] if weights[-2:].any() else np.ones(len(weights[-2:]))
        return float(last @ kept[-2:] / (last @ counts[-2:]))

    unseen = max(0.0, float(power @ (teacher_modes - shared)))
    return Spectrum(
        values,
        modes,
        power * (shared / modes.clip(min=1)),
        tail_trace=tail * share(modes, values),
        tail_power=tail_power * share(teacher_modes, power) + unseen,
    )


def _character(cycles: invariants.Cycles, degree: int) -> np.ndarray:
    """The trace of g on the harmonics of each degree: the series of (1 − t²)/det(1 − tg)."""
    series = [1, 0, -1, *[0] * degree][: degree + 1]  # whole numbers, so that nothing is rounded
    for length, sign in cycles:  # each is a factor 1 − sign·t^length of the determinant
        for level in range(length, degree + 1):
            series[level] += sign * series[level - length]
    return np.array(series, dtype=float)


def _expand(kernel: Kernel, name: str, dim: int, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """The eigenvalue of each degree, and the trace that they leave out."""
    # A cusp in x·y is smooth in the angle, so Gauss–Legendre panels there converge fast.
    panels = 32 + len(counts) // 4
    nodes, weights = special.roots_legendre(_PANEL_NODES)
    angles = (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel() * (np.pi / panels)
    weights = np.tile(weights, panels) * np.sin(angles) ** (dim - 2)
    along = _along_circle(as_kernel(kernel, name), name, dim, np.append(0, angles))
    diagonal, terms = along[0], along[1:] * weights / weights.sum()

    cosines = np.cos(angles)
    polynomials = [np.ones_like(cosines), cosines]
    for level in range(1, len(counts) - 1):
        higher = (2 * level + dim - 2) * cosines * polynomials[-1] - level * polynomials[-2]
        polynomials.append(higher / (level + dim - 2))
    table = np.array(polynomials[: len(counts)])
    values = without_rounding(table @ terms, _ROUNDING * np.abs(table) @ np.abs(terms), name)
    tail = float(diagonal - counts @ values)
    # A kernel of finite rank has no tail, and must not get one from rounding.
    return values, tail if tail > _ROUNDING * diagonal * np.sqrt(counts[values > 0]).sum() else 0.0


def _along_circle(kernel: Kernel, name: str, dim: int, angles: np.ndarray) -> np.ndarray:
    """The kernel at each angle, checked to be the same on two great circles."""
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    planes = np.linalg.qr(generator(0).standard_normal((dim, 2)))[0].T, np.eye(2, dim)
    points = [torch.from_numpy(circle @ plane) for plane in planes]
    tilted, flat = (kernel(x[:1], x)[0].numpy() for x in points)
    if np.abs(tilted - flat).max() > 1e-6 * np.abs(flat).max():
        raise unsuited(name, "depend on x·y alone on the sphere", kernel)
    return flat
