"""How many points an error takes, if the curve is a power law above a floor.

Past the last size P, with error E, the curve is E·(φ + (1 − φ)(p/P)^−β). A short curve hardly
tells a low floor φ from none, so a best fit would mislead. Instead every pair (φ, β) is weighed by
how well it explains the measured steps, and the interval spans what those curves forecast.
"""

import math
from dataclasses import dataclass

import numpy as np

from cntk_lib.curve import CONFIDENCE, Curve, Estimate

_DRAWS = 4000
_NO_FLOOR = 0.5  # the prior chance of φ = 0; otherwise any share of the last error is as likely
_BETA, _BETA_SPREAD = 0.7, 0.7  # the prior of log β is normal: β is 0.2 to 2.8, nineteen in twenty
_DRIFT = 0.25  # of log β, beyond the data: real curves are not exact power laws
_MISFIT = 0.01  # of one step in log error, for the same reason
_SPAN = 16


@dataclass(frozen=True)
class Forecast(Estimate):
    """The training points that an error takes: the median, and the 95% interval.

    Infinity stands for never. So ``high`` is infinite if the error may level off above the target,
    and ``value`` if it more likely does than not. ``chance`` is that of ever reaching the target,
    and ``floor`` the error at which the curve levels off.
    """

    chance: float
    floor: Estimate

    def __format__(self, spec: str) -> str:
        spec = spec or ",.0f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)


def forecast(curve: Curve, error: float, stop: float = math.inf) -> Forecast:
    """From the last sizes of the curve, up to ``stop``."""
    sizes = curve.sizes[curve.sizes <= stop]
    first = min(np.searchsorted(sizes, sizes[-1] / _SPAN), len(sizes) - 2)
    sizes, errors = sizes[first:], curve.errors[:, first : len(sizes)]
    mean, repeats = errors.mean(0), len(errors)
    if len(sizes) < 2 or repeats < 2:
        raise ValueError("a forecast needs at least two sizes and two repeats")
    if not (mean > 0).all():
        raise ValueError(f"no power law fits: the error at size {sizes[mean <= 0][0]} is zero")
    relative, rng = errors / mean, np.random.default_rng(0)
    # A data set's luck moves its whole curve, and mostly cancels in the steps.
    variances = _step_variances(relative) * (1 / repeats + curve.shared / 2)
    share, beta = _likely_shapes(sizes, mean, variances, rng)
    spread = math.sqrt(relative[:, -1].var(ddof=1) * (1 / repeats + curve.shared))
    level = mean[-1] * np.exp(spread * rng.standard_t(repeats - 1, _DRAWS).clip(-50, 50))
    beta = beta * np.exp(_DRIFT * rng.normal(size=_DRAWS))
    with np.errstate(divide="ignore", over="ignore"):
        needed = sizes[-1] * ((1 - share) / (error / level - share).clip(min=0)) ** (1 / beta)
    window = int(sizes[0]), int(sizes[-1])
    chance, floor = float(np.mean(error > share * level)), _summary(share * level, window)
    return Forecast(**vars(_summary(needed, window)), chance=chance, floor=floor)


def _step_variances(relative: np.ndarray) -> np.ndarray:
    steps = np.diff(relative).var(0, ddof=1)
    padded = np.pad(steps, 1, "edge")
    return (padded[:-2] + steps + padded[2:]) / 3


def _likely_shapes(
    sizes: np.ndarray, mean: np.ndarray, variances: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of φ and β from their posterior on a grid."""
    shares = np.linspace(0, 1, 100, endpoint=False)[:, None]
    betas = np.geomspace(0.02, 10, 200)
    prior = np.where(shares > 0, (1 - _NO_FLOOR) / (len(shares) - 1), _NO_FLOOR)
    logs = np.log(prior) - (np.log(betas / _BETA) / _BETA_SPREAD) ** 2 / 2
    falling = (sizes / sizes[-1]) ** -betas[:, None]
    shapes = shares[..., None] + (1 - shares[..., None]) * falling
    misses = np.diff(np.log(shapes / mean)) ** 2 / (variances + _MISFIT**2)
    logs = logs - 4 * np.log1p(misses / 7).sum(-1)
    weights = np.exp(logs - logs.max()).ravel()
    row, column = np.divmod(rng.choice(len(weights), _DRAWS, p=weights / weights.sum()), len(betas))
    return shares[row, 0], betas[column]


def _summary(draws: np.ndarray, window: tuple[int, int]) -> Estimate:
    tail = (1 - CONFIDENCE) / 2
    levels = [tail, 0.16, 0.5, 0.84, 1 - tail]
    low, below, value, above, high = np.quantile(draws, levels, method="nearest").tolist()
    return Estimate(value, (above - below) / 2 if above < math.inf else above, low, high, window)
