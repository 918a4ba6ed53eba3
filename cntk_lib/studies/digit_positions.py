"""What the shift average gains on MNIST, against the positions that the digits take.

A layout is a square grid of side × side positions, ``spacing`` pixels apart. `translated_mnist`
gives the layout 9×9 with spacing 1. For each layout the study measures the plain kernel's curve,
and counts neighbours. The averaged kernel cannot see the layout, so it has one curve for all.
"""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole, whole_between
from cntk_lib.curve import Curve, Estimate
from cntk_lib.data import generator, translated_mnist
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.groups import Shifts
from cntk_lib.kernels.isotropic import Laplace
from cntk_lib.learn.curves import check_split, learning_curve
from cntk_lib.learn.dimension import Neighbours
from cntk_lib.maths.shifts import shifted_each
from cntk_lib.studies import tasks
from cntk_lib.studies.pool import regression_flops
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, scales

Layout = tuple[int, int]  # side and spacing
CENTRED: Layout = 1, 1
AVERAGED = "averaged"
_WIDTH = 36


def label(layout: Layout) -> str:
    side, spacing = layout
    return f"{side}×{side}" + (f", {spacing} apart" if spacing > 1 else "")


def layouts(result: Result) -> list[Layout]:
    return list(zip(result.parameters["sides"], result.parameters["spacings"], strict=True))


def placed(x: Tensor, layout: Layout, seed: int = 0) -> Tensor:
    """Each of the centred images (n, 36, 36), moved to a random position of the layout."""
    side, spacing = layout
    steps = generator(seed, side, spacing).integers(side, size=(len(x), 2)) - side // 2
    shifts = torch.from_numpy(steps * spacing % _WIDTH @ [_WIDTH, 1]).to(x.device)
    return shifted_each(x[:, None], shifts)[:, 0]


def plan(
    pool: int,
    sides: list[int],
    spacings: list[int],
    sizes: list[int],
    ranks: list[int],
    probes: int,
    seed: int,
    **setting: Any,
) -> list[Task]:
    sizes, ranks = as_sizes(sizes), as_sizes(ranks)
    check_split(whole(pool, "pool"), sizes[-1], setting["test_size"])
    whole_between(ranks[-1], "each of ranks", 1, pool - 1)
    chosen = list(zip(sides, spacings, strict=False))
    if len(sides) != len(spacings) or CENTRED not in chosen or len(set(chosen)) < len(chosen):
        raise ValueError(
            "sides and spacings must pair up into different layouts, 1 and 1 among them"
        )
    for side, spacing in chosen:
        whole_between(side, "each of sides", 1, math.ceil(_WIDTH / whole(spacing, "spacings")))
    x, y = (tasks.data(part) for part in translated_mnist(pool, max_shift=0, seed=seed))
    radii = Task(_radii, {"x": x, "ranks": ranks, "probes": probes, "seed": seed})
    solving = whole(setting["repeats"], "repeats") * regression_flops(sizes[-1])
    curves, counts = [], []
    for layout in [*chosen, None]:
        shared, entry = {"x": x, "layout": layout, "seed": seed}, _WIDTH**2 * (1 if layout else 28)
        arguments = {"y": y, "sizes": sizes, **shared, **setting}
        curves.append(Task(measure, arguments, solving + entry * pool**2 / 2, 24 * pool**2))
        arguments = {"radii": radii, "ranks": ranks, **shared}
        counts.append(Task(count, arguments, 8 * entry * probes * pool, 40 * probes * pool))
    return curves + counts


def measure(
    x: Tensor, layout: Layout | None, bandwidth: float, seed: int, **setting: Any
) -> dict[str, Curve]:
    """The plain kernel's curve on a layout, or with none the averaged kernel's."""
    if layout is None:
        kernel = Laplace(bandwidth).averaged(Shifts(dims=2))
        return {AVERAGED: learning_curve(kernel, x, seed=seed, **setting)}
    moved = placed(x, layout, seed)
    return {label(layout): learning_curve(Laplace(bandwidth), moved, seed=seed, **setting)}


def _radii(x: Tensor, ranks: list[int], probes: int, seed: int, device: torch.device) -> Tensor:
    """(probes, ranks): just beyond the distance from a centred digit to its k-th neighbour."""
    distances = Neighbours(x, None, probes, seed, device).distances
    return torch.from_numpy(distances[:, np.array(ranks) - 1] * (1 + 1e-6))


def count(
    x: Tensor,
    layout: Layout | None,
    radii: Tensor,
    ranks: list[int],
    seed: int,
    device: torch.device,
) -> dict[str, Curve]:
    """How many digits lie within each probe's radii: on a layout, or with none up to shifts."""
    points, shifts = (placed(x, layout, seed), None) if layout else (x, Shifts(dims=2))
    distances = Neighbours(points, shifts, len(radii), seed, device).distances
    inside = (distances[:, :, None] <= radii.cpu().numpy()[:, None]).sum(1)
    return {f"{label(layout) if layout else AVERAGED}: neighbours": Curve(ranks, inside)}


def exponent(result: Result) -> Estimate:
    """β of the plain kernel on centred digits, over the last six doublings."""
    curve = result.curves[label(CENTRED)]
    return curve.exponent(curve.sizes[-1] / 64)


def gain(result: Result, layout: Layout) -> Estimate:
    """The plain kernel's error over the averaged kernel's, at the largest size."""
    curve = result.curves[label(layout)]
    return curve.ratio(result.curves[AVERAGED], curve.sizes[-1])


def worth(worse: Curve, better: Curve) -> tuple[float, float]:
    """How many times fewer points ``better`` needs to reach the last error of ``worse``.

    The second number is the standard error, from leaving out one repeat at a time.
    """
    if worse.mean[-1] > better.mean[0]:
        raise ValueError("the two curves never have the same error: add smaller sizes")

    def factor(left_out: slice | int) -> float:
        goal, errors = (np.delete(c.errors, left_out, 0).mean(0) for c in (worse, better))
        needed = np.interp(-np.log(goal[-1]), -np.log(errors), np.log(better.sizes))
        return float(worse.sizes[-1] / np.exp(needed))

    if (repeats := len(worse.errors)) == 1:
        return factor(slice(0)), math.inf
    return factor(slice(0)), math.sqrt((repeats - 1) * np.var([factor(r) for r in range(repeats)]))


def neighbour_ratio(result: Result, more: str, fewer: str, rank: int) -> Estimate:
    """The ratio of two counts of neighbours, within the radius that holds ``rank`` centred ones."""
    first, second = (result.curves[f"{name}: neighbours"] for name in (more, fewer))
    return first.ratio(second, rank, rank)


def report(result: Result) -> str:
    beta, centred = exponent(result), result.curves[label(CENTRED)]
    lines = [f"centred digits: β = {beta}"]
    for layout in layouts(result):
        cost, _ = worth(result.curves[label(layout)], centred)
        lines.append(
            f"{label(layout)}: gain {gain(result, layout):.2f}; "
            f"positions^β = {layout[0] ** (2 * beta.value):.2f}; "
            f"needs {cost:.1f} times more data than centred digits"
        )
    return "\n".join(lines)


def draw(result: Result) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.7))
    windows = [layout for layout in layouts(result) if layout[1] == 1]
    shades = plt.get_cmap("Blues")(np.linspace(1, 0.4, len(windows)))
    for layout, shade in zip(windows, shades, strict=True):
        result.curves[label(layout)].plot(left, color=shade, label=label(layout), markersize=3)
    colour = plot.COLOURS["convolutional Laplace"]
    result.curves[AVERAGED].plot(left, color=colour, label=AVERAGED, markersize=3)
    left.set(ylabel="mean squared error")
    left.legend(loc="lower left", fontsize=8, labelspacing=0.25)

    positions = np.array([side**2 for side, _ in windows])
    gains = [gain(result, layout) for layout in windows]
    values, errors = [g.value for g in gains], [g.stderr for g in gains]
    right.errorbar(positions, values, errors, fmt="o", color=colour, label="measured")
    beta = exponent(result).value
    plot.power_law(right, positions, positions.max() ** beta, -beta, label=r"$m^\beta$")
    thesis = _WIDTH ** (2 / _WIDTH**2)
    right.axhline(thesis, color=plot.COLOURS["theory"], linestyle=":", label="$d^{1/d}$")
    plot.log_axes(right)
    right.set(xlabel="positions $m$", ylabel="gain: plain error / averaged error")
    right.legend(loc="upper left")
    return figure


SUMMARY = "The gain of the shift average on MNIST, against the positions that the digits take"
SCALES = scales(
    pool=ByScale(quick=3000, full=5000),
    sides=ByScale(quick=[1, 3, 5, 9, 13, 3, 3, 2], full=[1, 3, 5, 7, 9, 13, 19, 36, 3, 3, 2]),
    spacings=ByScale(quick=[1, 1, 1, 1, 1, 2, 12, 18], full=[1, 1, 1, 1, 1, 1, 1, 1, 2, 12, 18]),
    sizes=ByScale(
        quick=[2000 >> k for k in range(8, -1, -1)], full=[4000 >> k for k in range(9, -1, -1)]
    ),
    repeats=ByScale(quick=4, full=6),
    ranks=ByScale(quick=[8, 30, 120], full=[12, 50, 200]),
    probes=ByScale(quick=80, full=200),
    test_size=1000,
    bandwidth=10.0,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
