"""The spectra of local and convolutional kernels.

The support of a wave m is the set of coordinates where it is not zero. A patch can represent only
the waves whose support lies inside it, so the waves are counted one support at a time.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cntk_lib.core.inputs import whole
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.patches import Convolutional, Patched
from cntk_lib.kernels.periodic import PeriodicLaplace, fourier_transform
from cntk_lib.theory.spectrum import Spectrum, unsuited
from cntk_lib.theory.torus import MOST_DIMENSIONS, census

_MOST_SUPPORTS = 2**17

Support = tuple[int, ...]


def patch_spectrum(
    kernel: Kernel, dim: int | Sequence[int], teacher: Kernel | None = None
) -> Spectrum:
    """λ(m) = λ_base(m) × the share of patches that contain m's support, on the unit torus.

    The kernel is ``PeriodicLaplace().local(…)`` or ``.convolutional(…)``, and the points are
    uniform, with ``dim`` coordinates or of that shape. A local kernel has a mode for each wave m.
    A convolutional one has the same eigenvalues, but one mode for each orbit of waves under
    shifts by its stride, which must divide the axis's length.

    The target is a Gaussian field of covariance ``teacher``, by default the kernel itself. It
    is of either kind, with any size and stride. What the kernel cannot represent of it is the
    ``tail_power``. Levels are those of `torus_spectrum`, split by the kind of support. A patch
    may have up to 12 coordinates, and all patches together up to 131,072 subsets.

    >>> spectrum = patch_spectrum(PeriodicLaplace().local(1), dim=4)
    >>> spectrum.values[:3].round(4).tolist(), spectrum.multiplicities[:3].tolist()
    ([2.0, 0.0124, 0.0031], [1.0, 8.0, 8.0])
    """
    shape = tuple(whole(length, "dim") for length in (dim if isinstance(dim, Sequence) else [dim]))
    student = _Layout.of(kernel, shape, "kernel")
    target = student if teacher is None else _Layout.of(teacher, shape, "teacher")
    # Burnside's lemma: modes are counted by the mean number of waves that a shift leaves alone.
    # The student's modes, the teacher's, and those they share each have their own group.
    groups = np.array([student.steps, target.steps, np.gcd(student.steps, target.steps)])
    shares = groups.prod(1) / math.prod(shape)
    weights: dict[tuple[int, float], dict[int, np.ndarray]] = defaultdict(dict)
    for support in sorted(student.shares.keys() | target.shares.keys()):
        level = weights[len(support), student.shares.get(support, 0.0)]
        used = target.shares.get(support, 0.0)
        for shift in _shifts_that_keep(support, shape):
            period = int(np.lcm.reduce(shape // np.gcd(shift, shape)))
            member = (shift % groups == 0).all(1)
            level[period] = level.get(period, 0) + member * shares * [1, used, used]

    zero = np.zeros(1)
    levels, tail = [(student.transform(zero), np.ones(1), target.transform(zero))], 0.0
    for (size, share), level in sorted(weights.items()):
        lengths, counts = _full_waves(size, list(level))
        modes, wanted, shared = np.transpose(list(level.values())) @ counts
        power = target.transform(lengths)
        tail += float(power @ (wanted - shared if share else wanted))
        if share:
            levels.append((share * student.transform(lengths), modes, power * shared / modes))
    return Spectrum(*map(np.concatenate, zip(*levels, strict=True)), tail_power=max(0.0, tail))


def disjoint_patch_spectrum(base: Spectrum, patches: int, shared: bool = False) -> Spectrum:
    """λ/patches for each eigenvalue λ of one patch, when the patches are independent.

    ``base`` is the spectrum of any kernel on one patch, whose first level must be the constant
    function, as in `sphere_spectrum`. That level stays as it is. Each other mode appears once for
    each patch in ``kernel.local(s, stride=s)``, and once in all if the weights are ``shared``, as
    in ``kernel.convolutional(s, stride=s)``. The teacher has the same patches as the kernel.

    >>> spectrum = disjoint_patch_spectrum(Spectrum([1.0, 0.5], [1, 2]), patches=5)
    >>> spectrum.values.tolist(), spectrum.multiplicities.tolist()
    ([1.0, 0.1], [1.0, 10.0])
    """
    patches = whole(patches, "patches")
    if not isinstance(base, Spectrum) or base.multiplicities[0] != 1:
        raise ValueError(
            f"base must be a Spectrum whose first level is the constant alone, not {base!r}"
        )
    copies, constant = 1 if shared else patches, np.arange(len(base.values)) == 0
    scale = np.where(constant, 1, 1 / patches)
    return Spectrum(
        base.values * scale,
        base.multiplicities * np.where(constant, 1, copies),
        base.power * scale,
        tail_trace=base.tail_trace * copies / patches,
        tail_power=base.tail_power * copies / patches,
    )


@dataclass(frozen=True)
class _Layout:
    """What the spectrum needs to know of a kernel."""

    bandwidth: float
    size: int  # coordinates in a patch
    shares: dict[Support, float]  # of the patches, that contain each support
    steps: tuple[int, ...]  # along each axis, the least shift that changes no mode

    @staticmethod
    def of(kernel: Kernel, shape: tuple[int, ...], name: str) -> "_Layout":
        if not isinstance(kernel, Patched) or not isinstance(kernel.base, PeriodicLaplace):
            raise unsuited(name, "be PeriodicLaplace().local(…) or .convolutional(…)", kernel)
        coordinates = np.arange(math.prod(shape)).reshape(1, *shape)
        patches = kernel.patches(coordinates)[0].flatten(1).long()
        count, size = patches.shape
        if size > MOST_DIMENSIONS or count * 2**size > _MOST_SUPPORTS:
            raise ValueError(
                f"{name} has {count:,} patches of {size} coordinates, but the limits are "
                f"{MOST_DIMENSIONS} coordinates, and {_MOST_SUPPORTS:,} subsets of patches in all"
            )
        steps = shape
        if isinstance(kernel, Convolutional):
            steps = (*shape[: -len(kernel.steps)], *kernel.steps)
            if np.remainder(shape, steps).any():
                raise ValueError(f"the stride of {name}, {kernel.stride}, must divide dim, {shape}")
        inside = Counter(
            support
            for patch in patches.tolist()
            for used in range(1, size + 1)
            for support in itertools.combinations(sorted(patch), used)
        )
        shares = {support: number / count for support, number in inside.items()}
        return _Layout(kernel.base.bandwidth, size, shares, steps)

    def transform(self, lengths: np.ndarray) -> np.ndarray:
        return fourier_transform(lengths, self.size, self.bandwidth)


def _shifts_that_keep(support: Support, shape: tuple[int, ...]) -> np.ndarray:
    """(shifts, axes). Such a shift must take the first coordinate to one of the others."""
    places = np.transpose(np.unravel_index(support, shape))
    shifts = (places - places[0]) % shape
    moved = np.ravel_multi_index(tuple((places + shifts[:, None]).T), shape, mode="wrap")
    return shifts[(np.sort(moved.T) == support).all(1)]


def _full_waves(size: int, periods: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Lengths, and how many waves with no zero among ``size`` entries each period leaves alone."""
    lengths, fixed_by = census(size)

    def count(period: int) -> np.ndarray:
        cycles = size // period  # inclusion and exclusion, over the cycles that are zero
        terms = [
            (-1) ** zero * math.comb(cycles, zero) * fixed_by(((period, 1),) * (cycles - zero))
            for zero in range(cycles + 1)
        ]
        return np.sum(terms, axis=0)

    present = count(1) > 0
    return lengths[present], np.array([count(period)[present] for period in periods])
