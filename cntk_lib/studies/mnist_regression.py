"""Thesis Fig. 4.4b: the parity of translated digits, with and without the shift average."""

from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.figure import Figure
from torch import Tensor

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve
from cntk_lib.jobs.task import Task
from cntk_lib.learn.curves import regression_errors, split
from cntk_lib.linalg.factors import cholesky, pivot_rounding
from cntk_lib.studies.curves import row
from cntk_lib.studies.pool import KERNELS, regression_flops, repeated_tasks
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, scales

FIT_SPAN = 4  # exponents are fitted from a quarter of the largest size up to it
LARGE_POOL = 10_000  # from here on, one inverse pays for itself over the usual number of repeats


def plan(sizes: list[int], **setting: Any) -> list[Task]:
    sizes, n = as_sizes(sizes), whole(setting["pool"], "pool")
    if n < LARGE_POOL or len(sizes) < 2 or n - sizes[-1] > n / 4:
        return repeated_tasks(measure, regression_flops(sizes[-1]), sizes=sizes, **setting)
    # Few digits are left out of the largest training set, and it is cheaper to solve for those.
    flops = regression_flops(sizes[-2]) + regression_flops(n - sizes[-1])
    direct = repeated_tasks(measure, flops, sizes=sizes, **setting)
    grams = {task.arguments["gram"] for task in direct}
    inverses = {gram: Task(_inverse, {"gram": gram}, n**3, 20 * n * n, False) for gram in grams}
    return [
        replace(task, arguments=task.arguments | {"inverse": inverses[task.arguments["gram"]]})
        for task in direct
    ]


def measure(
    name: str, sizes: list[int], device: torch.device, inverse: Tensor | None = None, **setting: Any
) -> dict[str, Curve]:
    if inverse is None or not len(inverse):
        return {name: row(sizes, *regression_errors(sizes=sizes, **setting))}
    errors, defect = regression_errors(sizes=sizes[:-1], **setting)
    y = setting["y"].double()
    train, test = split(y, setting["seed"], setting["repeat"], sizes[-1], setting["test_size"])
    unused = torch.ones_like(y, dtype=torch.bool).index_fill_(0, torch.cat([train, test]), False)
    left_out = torch.cat([test, unused.nonzero()[:, 0]])
    # With M = K⁻¹, the residuals on a set S that is left out are (M_SS)⁻¹(My)_S.
    rows = inverse[left_out]
    residuals = torch.linalg.solve(rows[:, left_out], rows @ y)[: len(test)]
    return {name: row(sizes, [*errors, float(residuals.square().mean())], defect)}


def _inverse(gram: Tensor, device: torch.device) -> Tensor:
    """K⁻¹ in float64; nothing if K is singular."""
    factor = cholesky(gram.double(), pivot_rounding(len(gram), gram.dtype) * gram.diagonal())
    if len(factor) < len(gram):
        return gram.new_empty(0)
    return torch.cholesky_inverse(factor).T  # symmetric, and this way its rows are contiguous


def report(result: Result) -> str:
    plain, averaged = (result.curves[name] for name in KERNELS)
    largest = plain.sizes[-1]
    lines = [
        f"{name}: error {curve.mean[-1]:.4f} at p = {largest}; "
        f"β = {curve.exponent(largest / FIT_SPAN)}"
        for name, curve in zip(KERNELS, (plain, averaged), strict=True)
    ]
    return "\n".join([*lines, f"ratio of the errors: {plain.ratio(averaged, largest)}"])


def draw(result: Result) -> Figure:
    figure, ax = plt.subplots()
    for name in KERNELS:
        curve = result.curves[name]
        beta = curve.exponent(curve.sizes[-1] / FIT_SPAN)
        colour = plot.COLOURS[name]
        curve.plot(ax, color=colour, linestyle="none", label=f"{name}, β = {beta:.2f}")
        plot.power_law(ax, beta.window, curve.mean[-1], beta.value, color=colour)
    ax.set(ylabel="mean squared error")
    ax.legend(loc="lower left")
    return figure


SUMMARY = "Parity of translated MNIST digits by kernel regression (thesis Fig. 4.4b)"
SCALES = scales(
    pool=ByScale(quick=5000, full=12000),
    sizes=ByScale(
        quick=[*doublings(16, 1024), 1448, 2048, 2896, 4000],
        full=[round(10 ** (k / 5)) for k in range(5, 21)],
    ),
    repeats=ByScale(quick=8, full=100),
    test_size=1000,
    bandwidth=10.0,
    max_shift=4,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
