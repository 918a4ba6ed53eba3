"""`assess`: how fast a kernel learns a data set, and how much more data an error would take."""

import contextlib
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from matplotlib.axes import Axes

from cntk_lib import plot
from cntk_lib.core import memory
from cntk_lib.core.inputs import (
    ArrayLike,
    Device,
    as_device,
    as_sizes,
    non_negative,
    positive,
    whole,
)
from cntk_lib.curve import Curve, Estimate
from cntk_lib.data import generator
from cntk_lib.kernels.base import Kernel, as_kernel
from cntk_lib.learn.forecast import Forecast, fitted_sizes, forecast
from cntk_lib.learn.pool import Pool
from cntk_lib.learn.procedure import Outcome, Procedure
from cntk_lib.learn.scaling import float32_notes
from cntk_lib.learn.search import symmetric
from cntk_lib.theory import Spectrum, data_spectrum, predict_curve

FEWEST_POINTS = 10
_LARGEST_DEFAULT_SIZE = 4096
_SPECTRUM_SAMPLE = 2000


@dataclass(frozen=True)
class Assessment:
    """What `assess` found.

    ``curve`` is the mean squared test error, and ``baseline`` that of always answering the mean.
    ``predicted`` comes from the spectrum, at the sizes that it can reach. For classes,
    ``misclassified`` is the fraction of wrong answers. A size counts rows, copies included.

    The intervals allow for the luck of the data set itself, which all splits share. So unlike the
    curves' standard errors, they do not vanish with more repeats.
    """

    curve: Curve
    predicted: Curve | None
    misclassified: Curve | None
    baseline: float
    classes: dict[str, int] | None
    test_size: int
    #: What a typical split used. Only a kernel that was given by name has a bandwidth here.
    scaling: str = "none"
    bandwidth: float | None = None
    #: One for each size.
    ridges: list[float] = field(default_factory=list)
    #: What was done with which column, and with copies.
    notes: list[str] = field(default_factory=list)

    @property
    def start(self) -> int:
        """The smallest size that the fits use."""
        return int(fitted_sizes(self.curve.sizes)[0])

    def exponent(self, misclassified: bool = False) -> Estimate:
        """β in error ∝ p^−β, over the largest sizes."""
        return self._curve(misclassified).exponent(self.start)

    def size_for(self, error: float, misclassified: bool = False) -> Forecast:
        """The training points at which the error reaches this value, or infinity for never.

        Unlike `Curve.size_for`, this allows for a floor, such as noise in the labels sets. The
        result is an `Estimate` with two more fields: the ``chance`` that the error is ever reached,
        and an `Estimate` of the ``floor``.
        """
        curve, error = self._curve(misclassified), positive(error, "error")
        reached = np.flatnonzero(curve.mean <= error)
        if not len(reached):
            if not misclassified and curve.mean[-1] >= self.baseline:
                raise ValueError(
                    "the kernel does no better than always answering the mean; "
                    "try another kernel, or other columns"
                )
            return forecast(curve, error)
        if reached[0] == 0:
            raise ValueError(f"the error is below {error:g} already at p = {curve.sizes[0]}")
        pair = slice(reached[0] - 1, reached[0] + 1)
        found = forecast(curve, error, stop=2 * curve.sizes[reached[0]])
        logs = np.log([curve.mean[pair], curve.sizes[pair]])
        value = math.exp(np.interp(-math.log(error), -logs[0], logs[1]))
        return replace(found, value=value, low=min(found.low, value), high=max(found.high, value))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the measured curve, its fit and the predicted curve."""
        ax = self.curve.plot(ax, marker="o", linestyle="none", label="measured")
        with contextlib.suppress(ValueError):  # one size, or an error of zero
            beta, fitted = self.exponent(), self.curve.sizes >= self.start
            logs = np.log(self.curve.sizes[fitted] / self.curve.sizes[-1])
            last = np.exp(np.mean(np.log(self.curve.mean[fitted]) + beta.value * logs))
            plot.power_law(ax, beta.window, last, beta.value, label=f"fit, β = {beta:.2f}")
        if self.predicted:
            self.predicted.plot(ax, label="predicted from the spectrum")
        ax.axhline(self.baseline, color="0.5", linestyle=":", label="always the mean")
        ax.set(ylabel="mean squared error")
        ax.legend()
        return ax

    def _curve(self, misclassified: bool) -> Curve:
        if not misclassified:
            return self.curve
        if self.misclassified is None:
            raise ValueError("the labels are not classes, so none is misclassified")
        return self.misclassified


@torch.no_grad()
@memory.guarded()
def assess(
    kernel: Kernel | str,
    x: ArrayLike,
    y: ArrayLike,
    sizes: Iterable[int] | None = None,
    test_size: int | None = None,
    repeats: int = 8,
    seed: int = 0,
    ridge: float | None = None,
    task: str | None = None,
    device: Device = None,
    *,
    scaling: str | None = None,
    bandwidth: float | None = None,
    keep: Iterable[str] = (),
    dtype: torch.dtype | None = None,
) -> Assessment:
    """The learning curve of a well-tuned fit, beside the curve that the spectrum predicts.

    The data x are an array, a sparse matrix or a data frame, read as by `KernelRegressor`. Labels
    are real values, or classes: text, or up to 20 whole numbers. ``task``, "regression" or
    "classification", overrules that. The kernel is an object, or a name such as "laplace". It is
    computed in ``dtype``, by default float64 unless x is a float32 array or tensor.

    What is not given is chosen by leave-one-out, without the test rows: the ``scaling`` and a
    named kernel's ``bandwidth`` once in each split, on up to 400 training points, and the ``ridge``
    on each training set, or its first 600 points. Images, and kernels that tell the coordinates
    apart, are scaled only on request; unscaled, their bandwidth is the `median_distance` of x.
    Copies of a row, exact or rounded, stay on one side of every split. Without copies, ``ridge=0``
    and ``scaling="none"`` give the `learning_curve` of the labels less their mean.

    By default a fifth of the points, and at most 1000, are for testing, and the sizes rise by
    factors of √2 to all the rest, or to 4096. The spectrum is that of at most 2000 points, and
    predicts up to half as many.

    >>> x = np.random.default_rng(0).random((200, 2))
    >>> found = assess("laplace", x * [1, 1000], np.sin(3 * x).sum(1), repeats=4)
    >>> found.curve.sizes[-3:].tolist(), found.size_for(found.curve.mean[-1] / 2).value > 160
    ([80, 113, 160], True)
    """
    kernel = kernel if isinstance(kernel, str) else as_kernel(kernel, "kernel")
    ridge = None if ridge is None else non_negative(ridge, "ridge")
    repeats, sizes = whole(repeats, "repeats"), None if sizes is None else as_sizes(sizes)
    if dtype is None:
        dtype = torch.float32 if "float32" in str(getattr(x, "dtype", "")) else torch.float64
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}")
    pool = Pool.of(x, y, task, keep, as_device(device), signal=symmetric(kernel))
    if pool.distinct < FEWEST_POINTS:
        raise ValueError(
            f"a learning curve needs at least {FEWEST_POINTS} points that are not copies, "
            f"not {pool.distinct}"
        )
    n = len(pool.x)
    if test_size is None:
        test_size = max(1, min(1000, n // 5, n - sizes[-1] if sizes else n))
    test_size = whole(test_size, "test_size")
    if sizes is None:
        largest = max(2, min(n - test_size, _LARGEST_DEFAULT_SIZE))
        steps = int(2 * math.log2(largest / min(8, largest / 4)))
        sizes = as_sizes(max(1, round(largest / 2 ** (k / 2))) for k in range(steps + 1))
    procedure = Procedure(pool, kernel, bandwidth, ridge, scaling, dtype)
    outcomes = procedure.run(sizes, test_size, repeats, seed)
    # If one point's error has variance v, test sets differ by v(1/m − 1/n), and pools by v/n.
    shared, classes = test_size / (n - test_size), pool.targets.classes
    wrong, typical = [each.misclassified for each in outcomes], _typical(outcomes)
    notes = list(pool.notes)
    if copies := n - pool.distinct:
        notes.append(
            f"{copies:,} of the points repeat others, exactly or after rounding, "
            "and were kept with them on one side of every split"
        )
    if dtype == torch.float32 and any(each.setting.scaling.name == "none" for each in outcomes):
        notes += float32_notes(pool.x)
    return Assessment(
        curve=Curve(sizes, [each.errors for each in outcomes], shared),
        predicted=_predicted(procedure, typical, sizes, seed),
        misclassified=Curve(sizes, wrong, shared) if classes else None,
        baseline=float(pool.y.var(0, correction=0).mean()),
        classes=classes,
        test_size=test_size,
        scaling=typical.setting.scaling.name,
        bandwidth=typical.setting.bandwidth,
        ridges=typical.ridges,
        notes=notes,
    )


def _typical(outcomes: list[Outcome]) -> Outcome:
    """A split with the commonest scaling and a middling bandwidth, at its like's median ridges."""
    usual = statistics.mode(each.setting.scaling.name for each in outcomes)
    alike = [each for each in outcomes if each.setting.scaling.name == usual]
    typical = sorted(alike, key=lambda each: each.setting.bandwidth or 0)[len(alike) // 2]
    # The search moves a bandwidth by factors of 2 or more, and the ridge moves with it.
    width = typical.setting.bandwidth or 1
    ridges = [each.ridges for each in alike if 0.7 < (each.setting.bandwidth or 1) / width < 1.4]
    return replace(typical, ridges=np.median(ridges, axis=0).tolist())


def _predicted(procedure: Procedure, typical: Outcome, sizes: list[int], seed: int) -> Curve | None:
    """From the spectrum of the distinct points, in the setting of this split."""
    pool = procedure.pool
    setting, first = typical.setting, np.unique(pool.group, return_index=True)[1]
    rows = pool.indices(first[generator(seed).permutation(len(first))[:_SPECTRUM_SAMPLE]])
    x = setting.scaling(pool.encoded(typical.split.train, rows)[1]).to(procedure.dtype)
    y = pool.y[rows] - (pool.y[rows].mean(0) if procedure.ridge is None else 0)
    spectrum = data_spectrum(setting.kernel, x, y, x.device)
    errors = {}
    for size, count, ridge in zip(sizes, typical.split.counts, typical.ridges, strict=True):
        with contextlib.suppress(ValueError):  # infinite, at the rank of a degenerate kernel
            if (seen := count / len(rows)) <= 0.5:
                # On unseen points, a ridge acts as that much more on the sample's own diagonal.
                lifted = Spectrum(spectrum.values + seen * ridge, power=spectrum.power)
                # The theory's average includes the training points, which then have no error.
                errors[size] = predict_curve(lifted, [count]).mean[0] / (1 - seen)
    return Curve([*errors], [*errors.values()]) if errors else None
