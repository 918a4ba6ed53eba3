"""`Curve`: errors against training-set size, and what can be estimated from them."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy import special

from cntk_lib import plot
from cntk_lib.core.inputs import ArrayLike, as_sizes, as_tensor, non_negative, positive

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A number, its standard error and 95% interval, and the first and last size behind it."""

    value: float
    stderr: float
    low: float
    high: float
    window: tuple[int, int]

    def __format__(self, spec: str) -> str:
        """With a number's format, the value ± the half-width of the interval."""
        if not spec:
            return str(self)
        half_width = self.high - self.value
        if (fixed := re.fullmatch(r"\.(\d+)f", spec)) and 1e-6 < half_width < 1:
            # "± 0.000" would read as exact.
            spec = f".{max(int(fixed[1]), math.ceil(-math.log10(2 * half_width)))}f"
        return f"{self.value:{spec}} ± {half_width:{spec}}"

    def __str__(self) -> str:
        first, last = self.window
        return f"{self:.3f} (95%, p = {first}" + (")" if first == last else f" to {last})")


class Curve:
    """A learning curve: ``errors[r, k]`` is the error of repeat r with ``sizes[k]`` points.

    A predicted curve has one row, and may be given as a flat list. ``shared`` is a variance that
    all repeats have in common, in units of the variance between them. It widens the intervals of
    `exponent` and `size_for`.

    >>> curve = Curve([10, 100, 1000], [[1.0, 0.1, 0.01], [1.2, 0.12, 0.012]])
    >>> print(curve.exponent())
    1.000 ± 0.000 (95%, p = 10 to 1000)
    """

    def __init__(self, sizes: ArrayLike, errors: ArrayLike, shared: float = 0.0) -> None:
        self.shared = non_negative(shared, "shared")
        self.sizes = np.array(as_sizes(sizes))
        self.errors = np.atleast_2d(as_tensor(errors, "errors").detach().cpu().numpy()).astype(
            float
        )
        if not np.array_equal(self.sizes, [float(size) for size in sizes]):
            raise ValueError(f"sizes must rise, with no repeats, not {list(sizes)}")
        if self.errors.shape[1:] != self.sizes.shape or not self.errors.size:
            raise ValueError(
                f"errors must have shape (repeats, {len(self.sizes)}), not {self.errors.shape}"
            )

    def __repr__(self) -> str:
        return f"Curve(sizes={self.sizes.tolist()}, repeats={len(self.errors)})"

    @property
    def mean(self) -> np.ndarray:
        return self.errors.mean(0)

    @property
    def stderr(self) -> np.ndarray:
        """The standard error of the mean over repeats; NaN if there is only one."""
        if len(self.errors) == 1:
            return np.full(len(self.sizes), np.nan)
        return self.errors.std(0, ddof=1) / math.sqrt(len(self.errors))

    def exponent(self, start: float | None = None, stop: float | None = None) -> Estimate:
        """β in error ∝ p^−β, by least squares on log–log axes over start ≤ p ≤ stop.

        The errors along one repeat are correlated, since its training sets are nested, so the
        interval comes from leaving out whole repeats. It measures sampling noise, not how far
        the curve is from a power law. With one repeat it comes from the fit's residuals.
        """
        inside, window = self._window(start, stop, least=2)
        errors = self.errors[:, inside]
        # A count of mistakes may be zero in some repeats, as long as no mean of the fit is.
        vanishing = (errors < 0).any(0) | ((errors > 0).sum(0) < min(2, len(errors)))
        if vanishing.any():
            size = self.sizes[inside][vanishing][0]
            raise ValueError(f"no power law fits: an error at size {size} is not above zero")
        log_sizes = np.log(self.sizes[inside]) - np.log(self.sizes[inside]).mean()
        spread = log_sizes @ log_sizes

        def fit(rows: np.ndarray) -> float:
            return -np.log(rows.mean(0)) @ log_sizes / spread

        if len(errors) > 1:
            return _jackknife(fit, errors, window, self.shared)
        residuals = np.log(errors[0]) + fit(errors) * log_sizes
        freedom = len(log_sizes) - 2
        variance = residuals.var() * len(residuals) / (freedom * spread) if freedom else math.inf
        return _estimate(fit(errors), math.sqrt(variance), freedom, window)

    def size_for(
        self, error: float, start: float | None = None, stop: float | None = None
    ) -> Estimate:
        """The size at which the power law fitted over start ≤ p ≤ stop reaches this error.

        The interval is symmetric in log p. It covers sampling noise, and assumes that
        the power law goes on; noise in the labels ends it. It has no upper end if the exponent
        might be zero, and a curve that does not fall is a ``ValueError``.

        >>> round(Curve([10, 100], [1.0, 0.1]).size_for(0.001).value)
        10000
        """
        level, beta = math.log(positive(error, "error")), self.exponent(start, stop)
        if not beta.value > 0:
            raise ValueError(f"the error is not falling: β = {beta}")
        inside, window = self._window(start, stop, least=2)

        def log_size(rows: np.ndarray) -> float:
            slope, height = np.polyfit(np.log(self.sizes[inside]), np.log(rows.mean(0)), 1)
            return (level - height) / slope

        logs = _jackknife(log_size, self.errors[:, inside], window, self.shared)
        with np.errstate(over="ignore"):
            value, low, high = np.exp([logs.value, logs.low, logs.high]).tolist()
        return Estimate(value, value * logs.stderr, low, high if beta.low > 0 else math.inf, window)

    def ratio(
        self, other: "Curve", start: float | None = None, stop: float | None = None
    ) -> Estimate:
        """This curve's mean over the other's, averaged over the sizes start ≤ p ≤ stop.

        Repeats are left out in pairs, so noise shared through a common seed cancels. A curve
        with one row, such as a prediction, counts as exact.
        """
        if not np.array_equal(self.sizes, other.sizes):
            raise ValueError(f"the curves have different sizes: {self} and {other}")
        if len({len(self.errors), len(other.errors)} - {1}) > 1:
            raise ValueError(f"the curves have different numbers of repeats: {self} and {other}")
        inside, window = self._window(start, stop, least=1)
        both = np.stack(np.broadcast_arrays(self.errors, other.errors), axis=1)[:, :, inside]
        return _jackknife(lambda rows: np.divide(*rows.mean(0)).mean(), both, window)

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the mean with its standard errors on log–log axes. ``style`` goes to matplotlib."""
        ax = ax or plt.gca()
        if len(self.errors) == 1:
            ax.plot(self.sizes, self.mean, **style)
        else:
            style.setdefault("marker", "o")
            ax.errorbar(self.sizes, self.mean, self.stderr, **style)
        plot.log_axes(ax)
        ax.set(xlabel="training points $p$", ylabel="test error")
        return ax

    def _window(
        self, start: float | None, stop: float | None, least: int
    ) -> tuple[np.ndarray, tuple[int, int]]:
        inside = (self.sizes >= (start or 0)) & (self.sizes <= (math.inf if stop is None else stop))
        if inside.sum() < least:
            raise ValueError(
                f"start={start} and stop={stop} must enclose at least {least} "
                f"of the sizes {self.sizes.tolist()}"
            )
        return inside, (int(self.sizes[inside][0]), int(self.sizes[inside][-1]))


def _jackknife(
    statistic: Callable[[np.ndarray], float],
    rows: np.ndarray,
    window: tuple[int, int],
    shared: float = 0.0,
) -> Estimate:
    freedom = len(rows) - 1
    if not freedom:
        return _estimate(statistic(rows), math.inf, 0, window)
    others = [statistic(np.delete(rows, row, axis=0)) for row in range(len(rows))]
    variance = freedom * np.var(others) * (1 + len(rows) * shared)
    return _estimate(statistic(rows), math.sqrt(variance), freedom, window)


def _estimate(value: float, stderr: float, freedom: int, window: tuple[int, int]) -> Estimate:
    width = stderr * float(special.stdtrit(freedom, (1 + CONFIDENCE) / 2)) if freedom else math.inf
    value = float(value)
    return Estimate(value, stderr, value - width, value + width, window)
