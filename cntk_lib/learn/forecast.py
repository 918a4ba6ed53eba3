"""How many points an error takes, if the curve is a power law above a floor.

Past the last size P, with error E, the curve is E·(φ + (1 − φ)(p/P)^−β). A short curve hardly
tells a low floor φ from none, so a best fit would mislead. Instead every pair (φ, β) is weighed by
how well it explains the measured steps, and the interval spans what those curves forecast.

The constants were set on the development cases of ``tests/benchmarks/forecasts.py``.
"""

import math
from dataclasses import dataclass

import numpy as np

from cntk_lib.curve import CONFIDENCE, Curve, Estimate

FIT_SPAN = 8  # curves are fitted from an eighth of the largest size up to it
_DRAWS = 4000
_NO_FLOOR = 0.5  # the prior chance of φ = 0; otherwise any share of the last error is as likely
_BETA, _BETA_SPREAD = 0.7, 0.7  # the prior of log β is normal: β is 0.2 to 2.8, nineteen in twenty
_MISFIT = 0.01  # of one step in log error: real curves are not exact power laws
_DRIFT = 0.45  # of log β beyond the data, for the same reason
_FRESH_START = 0.05  # the chance that a plateau is not noise, but structure yet to be resolved
_FREEDOM = 7  # of a step's Student distribution, whose tails forgive one wild split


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


def fitted_sizes(sizes: np.ndarray) -> np.ndarray:
    """The largest sizes, and at least two if there are two."""
    return sizes[min(int(np.searchsorted(sizes, sizes[-1] / FIT_SPAN)), max(0, len(sizes) - 2)) :]


def forecast(curve: Curve, error: float, stop: float = math.inf) -> Forecast:
    """From the largest sizes of the curve, up to ``stop``. One repeat bounds nothing."""
    sizes = fitted_sizes(curve.sizes[curve.sizes <= stop])
    errors = curve.errors[:, np.isin(curve.sizes, sizes)]
    mean, repeats, window = errors.mean(0), len(errors), (int(sizes[0]), int(sizes[-1]))
    if len(sizes) < 2:
        raise ValueError("a forecast needs at least two sizes")
    if not (mean > 0).all():
        raise ValueError(f"no power law fits: the error at size {sizes[mean <= 0][0]} is zero")
    relative, rng, freedom = errors / mean, np.random.default_rng(0), max(1, repeats - 1)

    steps = np.pad(np.square(np.diff(relative)).sum(0) / freedom, 1, "edge")
    # Neighbouring steps pool their few repeats. A data set's luck moves its whole curve, and
    # about half of that variance cancels in the steps.
    variances = np.convolve(steps, [1 / 3] * 3, "valid") * (1 / repeats + curve.shared / 2)
    share, beta = _likely_shapes(sizes, mean, variances, rng)
    beta = beta * np.exp(_DRIFT * rng.normal(size=_DRAWS))
    fresh = int(_FRESH_START * _DRAWS)
    share[:fresh], beta[:fresh] = 0, _BETA * np.exp(_BETA_SPREAD * rng.normal(size=fresh))
    luck = np.square(relative[:, -1] - 1).sum() / freedom * (1 / repeats + curve.shared)
    level = mean[-1] * np.exp(math.sqrt(luck) * rng.standard_t(freedom, _DRAWS).clip(-50, 50))

    with np.errstate(divide="ignore", over="ignore"):
        needed = sizes[-1] * ((1 - share) / (error / level - share).clip(min=0)) ** (1 / beta)
    size, floor = _summary(needed, window), _summary(share * level, window)
    if repeats == 1:
        size = Estimate(size.value, math.inf, 0.0, math.inf, window)
    return Forecast(**vars(size), chance=float(np.mean(error > share * level)), floor=floor)


def _likely_shapes(
    sizes: np.ndarray, mean: np.ndarray, variances: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of φ and β from their posterior on a grid, given each step's variance in log error."""
    shares = np.linspace(0, 1, 100, endpoint=False)[:, None]
    betas = np.geomspace(0.02, 10, 200)
    prior = np.where(shares > 0, (1 - _NO_FLOOR) / (len(shares) - 1), _NO_FLOOR)
    logs = np.log(prior) - (np.log(betas / _BETA) / _BETA_SPREAD) ** 2 / 2
    falling = (sizes / sizes[-1]) ** -betas[:, None]
    shapes = shares[..., None] + (1 - shares[..., None]) * falling
    misses = np.diff(np.log(shapes / mean)) ** 2 / (variances + _MISFIT**2)
    logs = logs - (_FREEDOM + 1) / 2 * np.log1p(misses / _FREEDOM).sum(-1)
    weights = np.exp(logs - logs.max()).ravel()
    row, column = np.divmod(rng.choice(len(weights), _DRAWS, p=weights / weights.sum()), len(betas))
    return shares[row, 0], betas[column]


def _summary(draws: np.ndarray, window: tuple[int, int]) -> Estimate:
    tail = (1 - CONFIDENCE) / 2
    levels = [tail, 0.16, 0.5, 0.84, 1 - tail]
    low, below, value, above, high = np.quantile(draws, levels, method="nearest").tolist()
    return Estimate(value, (above - below) / 2 if above < math.inf else above, low, high, window)
