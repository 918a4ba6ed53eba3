"""`Spectrum`: a kernel's eigenvalues with a target's power, and the spectrum of a data set."""

from collections.abc import Iterable

import numpy as np
import torch

from cntk_lib.core import memory
from cntk_lib.core.inputs import (
    ArrayLike,
    Device,
    as_device,
    as_points,
    as_sizes,
    as_tensor,
    as_training_set,
    non_negative,
)
from cntk_lib.kernels.base import Kernel, as_kernel
from cntk_lib.linalg.factors import eigen


class Spectrum:
    """The eigenvalues λ of ∫ k(x, y) φ(y) dμ(y) = λ φ(x), for a probability measure μ.

    Level i, in any order, has ``multiplicities[i]`` modes of eigenvalue ``values[i]``. A
    multiplicity need not be whole, so a level can stand for a band of a continuum. ``power[i]`` is
    the target's mean square ⟨f, φ⟩² in each single mode of the level. By default it is the
    eigenvalue itself, as for a Gaussian field whose covariance is the kernel.

    If the list is cut short, ``tail_trace`` is the sum of the eigenvalues left out, and
    ``tail_power`` the target's power left out: by default ``tail_trace`` when ``power`` is not
    given, else zero. The modes left out count as too weak ever to be learnt.

    >>> spectrum = Spectrum([1.0, 0.25], multiplicities=[1, 2], tail_trace=0.5)
    >>> spectrum.trace, spectrum.power_beyond([1, 2, 3]).tolist()
    (2.0, [1.0, 0.75, 0.5])
    """

    def __init__(
        self,
        values: ArrayLike,
        multiplicities: ArrayLike | None = None,
        power: ArrayLike | None = None,
        *,
        tail_trace: float = 0.0,
        tail_power: float | None = None,
    ) -> None:
        self.values = as_levels(values, "values")
        count = len(self.values)
        if multiplicities is None:
            multiplicities = np.ones(count)
        self.multiplicities = as_levels(multiplicities, "multiplicities", count)
        self.power = self.values if power is None else as_levels(power, "power", count)
        self.tail_trace = non_negative(tail_trace, "tail_trace")
        if tail_power is None:
            tail_power = self.tail_trace if power is None else 0.0
        self.tail_power = non_negative(tail_power, "tail_power")
        with np.errstate(over="ignore"):
            if not np.isfinite([self.trace, self.total_power, self.multiplicities.sum()]).all():
                raise ValueError("the sum of values, multiplicities or power overflows: rescale it")

    def __repr__(self) -> str:
        return f"Spectrum(levels={len(self.values)}, trace={self.trace:.6g})"

    @property
    def trace(self) -> float:
        """The sum of all eigenvalues, which is the mean of k(x, x)."""
        return float((self.multiplicities * self.values).sum()) + self.tail_trace

    @property
    def total_power(self) -> float:
        """The target's mean square, which is the error before any training."""
        return float((self.multiplicities * self.power).sum()) + self.tail_power

    def power_beyond(self, sizes: Iterable[int]) -> np.ndarray:
        """The target's power outside the p strongest modes (thesis eq. 3.112), for rising p."""
        order = np.argsort(-self.values, kind="stable")
        counts = self.multiplicities[order]
        ranks = np.append(0, counts.cumsum())
        # Summed from the weak end, so that a small remainder keeps its digits.
        beyond = np.append((counts * self.power[order])[::-1].cumsum()[::-1], 0)
        return np.interp(as_sizes(sizes), ranks, beyond) + self.tail_power


def as_levels(
    values: ArrayLike, name: str, count: int | None = None, rounding: float = 0.0
) -> np.ndarray:
    """A flat list of numbers, zero or more but for ``rounding`` times the largest."""
    levels = as_tensor(values, name, "cpu").detach().numpy().astype(float)
    if levels.ndim != 1 or not len(levels):
        raise ValueError(f"{name} must be a flat list, not empty, but has shape {levels.shape}")
    if count not in (None, len(levels)):
        raise ValueError(f"values has {count} entries but {name} has {len(levels)}")
    if (negative := levels < -rounding * levels.max()).any():
        row = int(negative.argmax())
        raise ValueError(f"{name} must be zero or more, but has {levels[row]:g} in row {row}")
    levels = levels.clip(min=0)
    levels.flags.writeable = False
    return levels


def unsuited(name: str, need: str, kernel: Kernel) -> ValueError:
    """The error for a kernel whose spectrum an exact method cannot give."""
    return ValueError(f"{name} must {need}, unlike {kernel!r}; data_spectrum takes any kernel")


def without_rounding(values: np.ndarray, rounding: np.ndarray | float, name: str) -> np.ndarray:
    """Computed eigenvalues, with zero in place of those that are only rounding error."""
    if (negative := values < -100 * rounding).any():
        raise ValueError(
            f"{name} is not positive semi-definite: it has the eigenvalue {values[negative][0]:.3g}"
        )
    return np.where(values > rounding, values, 0.0)


@torch.no_grad()
@memory.guarded()
def data_spectrum(
    kernel: Kernel, x: ArrayLike, y: ArrayLike | None = None, device: Device = None
) -> Spectrum:
    """The eigenvalues of K/n, largest first, for the points x (n, ...): thesis eq. 4.2.

    With labels y, (n,) or (n, outputs), the power in the unit eigenvector u is (u·y)²/n, averaged
    over outputs, so the powers add up to the mean of y². Only modes of rank well below n stand
    for those of the distribution behind x, so predict only for sizes well below n.

    >>> from cntk_lib import Laplace
    >>> spectrum = data_spectrum(Laplace(), [0.0, 1.0], y=[1.0, -1.0])
    >>> spectrum.values.round(3).tolist(), spectrum.power.round(3).tolist()
    ([0.684, 0.316], [0.0, 1.0])
    """
    kernel, device = as_kernel(kernel, "kernel"), as_device(device)
    x, y = (as_points(x, "x", device), None) if y is None else as_training_set(x, y, device)
    n = len(x)
    if n == 0:
        raise ValueError("x is empty: it has no spectrum")
    needed = 8 * n * n * (2 if y is None else 4)
    memory.require(needed, device, f"The spectrum of {n:,} points", "Use fewer points.")
    modes = eigen(kernel(x).double().div_(n), x.dtype, vectors=y is not None).semi_definite()
    power = None if y is None else (modes.vectors.T @ y.reshape(n, -1)).square().mean(1).flip(0) / n
    return Spectrum(modes.values.where(modes.values > modes.floor, 0).flip(0), power=power)
