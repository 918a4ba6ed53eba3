"""Thesis Fig. 4.1 and Table 4.1: Laplace kernels learning Gaussian fields on the cube.

A curve's name gives its teacher, then its student: L is the Laplace kernel, and C its average
over shifts.
"""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.groups import Shifts
from cntk_lib.kernels.isotropic import Laplace
from cntk_lib.studies.curves import field_bytes, field_curve
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, each_repeat, scales

PAIRS = ("LL", "CL", "CC")
KERNELS = {"L": Laplace(), "C": Laplace().averaged(Shifts())}


def plan(dims: list[int], sizes: list[int], repeats: int, test_size: int, seed: int) -> list[Task]:
    sizes, test_size = as_sizes(sizes), whole(test_size, "test_size")
    p = sizes[-1]
    flops, memory = p**3 + 8 * p * p * test_size + 2000 * p * p, field_bytes(p, test_size)
    jobs = [Task(measure, {"dim": whole(dim, "each of dims")}, flops, memory) for dim in dims]
    return each_repeat(jobs, repeats, sizes=sizes, test_size=test_size, seed=seed)


def measure(dim: int, **setting: Any) -> dict[str, Curve]:
    return {
        f"{pair} d={dim}": field_curve(KERNELS[pair[0]], KERNELS[pair[1]], dim=dim, **setting)
        for pair in PAIRS
    }


def curves(result: Result, dim: int) -> list[Curve]:
    """LL, CL and CC in one dimension."""
    return [result.curves[f"{pair} d={dim}"] for pair in PAIRS]


def report(result: Result) -> str:
    lines = []
    for dim in result.parameters["dims"]:
        ll, cl, cc = curves(result, dim)
        last_decade = ll.sizes[-1] / 10
        lines += [
            f"d = {dim}",
            f"  LL/CL  {ll.ratio(cl, last_decade)}; theory {dim:.3f}",
            f"  CL/CC  {cl.ratio(cc, last_decade)}; theory {dim ** (1 / dim):.3f}",
        ]
        for pair, curve in zip(PAIRS, (ll, cl, cc), strict=True):
            lines.append(f"  β {pair}   {curve.exponent(last_decade)}; theory {1 / dim:.3f}")
    return "\n".join(lines)


def draw(result: Result) -> Figure:
    dims = result.parameters["dims"]
    figure, axes = plt.subplots(1, len(dims), figsize=(3.8 * len(dims), 3.8), squeeze=False)
    styles = [
        {"color": plot.COLOURS["Laplace"], "marker": "s", "markerfacecolor": "white"},
        {"color": plot.COLOURS["Laplace"]},
        {"color": plot.COLOURS["convolutional Laplace"]},
    ]
    for ax, dim in zip(axes[0], dims, strict=True):
        measured = curves(result, dim)
        ll = measured[0]
        # One height is taken from the data; the slope and both ratios are the theory's.
        for pair, curve, style, gain in zip(
            PAIRS, measured, styles, (1, dim, dim ** (1 + 1 / dim)), strict=True
        ):
            curve.plot(ax, label=pair, linestyle="none", **style)
            label = "theory" if pair == "LL" else None
            plot.power_law(ax, ll.sizes, ll.mean[-1] / gain, 1 / dim, label=label)
        ax.set(title=f"$d = {dim}$", ylabel="mean squared error")
        ax.sharey(axes[0, 0])
    axes[0, 0].legend()
    return figure


SUMMARY = "Laplace kernels on Gaussian fields (thesis Fig. 4.1 and Table 4.1)"
SCALES = scales(
    dims=[3, 6],
    sizes=ByScale(quick=doublings(16, 4096), full=[round(10 ** (k / 4)) for k in range(4, 17)]),
    repeats=ByScale(quick=4, full=100),
    test_size=1000,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
