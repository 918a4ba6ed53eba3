"""The talk's risk prediction: KARE and its rivals against the test error, on the parity of digits.

On centred digits, "kare: Laplace 10" is KARE against the index of the ridge, at bandwidth 10. On
translated digits, "kare: chosen convolutional Laplace" is KARE against the number of training
points, at the ridge that KARE chose.
"""

from collections.abc import Callable, Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from torch import Tensor

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, positive, whole
from cntk_lib.curve import Curve
from cntk_lib.data.mnist import PADDING, translated_mnist
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.isotropic import Gaussian, Laplace
from cntk_lib.learn.curves import check_split, split
from cntk_lib.learn.risk import RidgePath
from cntk_lib.learn.selection import CRITERIA
from cntk_lib.studies import tasks
from cntk_lib.studies.pool import KERNELS, both_kernels, entry_flops
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, each_repeat, scales

FAMILIES: dict[str, Callable[[float], Kernel]] = {"Laplace": Laplace, "Gaussian": Gaussian}
TITLES = {
    "risk": "risk",
    "kare": "KARE",
    "leave_one_out": "leave-one-out",
    "log_likelihood": "log-likelihood per label",
}


def plan(
    pool: int,
    size: int,
    test_size: int,
    ridges: list[float],
    laplace_bandwidths: list[float],
    gaussian_bandwidths: list[float],
    translated_sizes: list[int],
    translated_test_size: int,
    translated_bandwidth: float,
    repeats: int,
    seed: int,
) -> list[Task]:
    sizes, ridges = as_sizes(translated_sizes), [positive(r, "each of ridges") for r in ridges]
    check_split(whole(pool, "pool"), whole(size, "size"), test_size)
    check_split(pool, sizes[-1], translated_test_size)
    centred, y = translated_mnist(pool, max_shift=0, seed=seed)
    centred = centred[:, PADDING:-PADDING, PADDING:-PADDING].double()
    moved, _ = translated_mnist(pool, seed=seed)

    def cost(kernel: Kernel, x: Tensor, sizes: list[int], test_size: int) -> tuple[float, float]:
        flops = sum(8 * p**3 + 2 * entry_flops(kernel, x) * p * (p / 2 + test_size) for p in sizes)
        return flops, 8 * sizes[-1] * (5 * sizes[-1] + test_size) + 2 * x.nbytes

    jobs = []
    setting = {"x": tasks.data(centred), "sizes": [size], "test_size": test_size}
    for family, bandwidths in zip(FAMILIES, (laplace_bandwidths, gaussian_bandwidths), strict=True):
        for bandwidth in bandwidths:
            kernel = FAMILIES[family](bandwidth)
            named = {"name": f"{family} {bandwidth:g}", "kernel": kernel, **setting}
            jobs.append(Task(along_ridges, named, *cost(kernel, centred, [size], test_size)))
    setting = {"x": tasks.data(moved), "sizes": sizes, "test_size": translated_test_size}
    for name, kernel in both_kernels(translated_bandwidth).items():
        named = {"name": f"chosen {name}", "kernel": kernel, **setting}
        jobs.append(Task(along_sizes, named, *cost(kernel, moved, sizes, translated_test_size)))
    return each_repeat(jobs, repeats, y=tasks.data(y), ridges=ridges, seed=seed)


def scores(
    kernel: Kernel,
    x: Tensor,
    y: Tensor,
    sizes: list[int],
    test_size: int,
    ridges: list[float],
    seed: int,
    repeat: int,
    device: torch.device,
) -> Iterator[dict[str, Tensor]]:
    """For each size, the test error and the three criteria at each ridge, to six decimals."""
    train, test = split(y, seed, repeat, sizes[-1], test_size)
    for size in sizes:
        path = RidgePath(kernel, x[train[:size]], y[train[:size]], device)
        found = {"risk": (path.predict(x[test], ridges) - y[test]).square().mean(1)}
        found |= {name: getattr(path, name)(ridges) for name in CRITERIA}
        yield {name: values.round(decimals=6).cpu() for name, values in found.items()}


def along_ridges(name: str, ridges: list[float], **setting: Any) -> dict[str, Curve]:
    (found,) = scores(ridges=ridges, **setting)
    indices = list(range(1, len(ridges) + 1))
    return {f"{score}: {name}": Curve(indices, values) for score, values in found.items()}


def along_sizes(name: str, sizes: list[int], **setting: Any) -> dict[str, Curve]:
    paths = list(scores(sizes=sizes, **setting))
    return {
        f"{score}: {name}": Curve(sizes, [float(at[score][at["kare"].argmin()]) for at in paths])
        for score in ("risk", "kare", "leave_one_out")
    }


def bandwidths(result: Result, family: str) -> list[float]:
    return result.parameters[f"{family.lower()}_bandwidths"]


def grid(result: Result, family: str, score: str) -> np.ndarray:
    """One score as (repeats, bandwidths, ridges)."""
    names = (f"{score}: {family} {bandwidth:g}" for bandwidth in bandwidths(result, family))
    return np.stack([result.curves[name].errors for name in names], axis=1)


def choices(result: Result, families: list[str], criterion: str) -> np.ndarray:
    """For each repeat, the flat index of the best setting in these families' grids."""
    losses = CRITERIA.get(criterion, 1) * _side_by_side(result, families, criterion)
    return losses.argmin(1)


def regret(result: Result, families: list[str], criterion: str) -> np.ndarray:
    """For each repeat, the risk of the criterion's choice over the least on the grids, less 1."""
    risks = _side_by_side(result, families, "risk")
    return risks[np.arange(len(risks)), choices(result, families, criterion)] / risks.min(1) - 1


def _side_by_side(result: Result, families: list[str], score: str) -> np.ndarray:
    joined = np.concatenate([grid(result, family, score) for family in families], axis=1)
    return joined.reshape(len(joined), -1)


def report(result: Result) -> str:
    lines = [f"Risk above the best on the grid at p = {result.parameters['size']}, mean (worst):"]
    for families in (["Laplace"], ["Gaussian"], list(FAMILIES)):
        excess = {TITLES[name]: regret(result, families, name) for name in CRITERIA}
        cells = (f"{title} {e.mean():.1%} ({e.max():.1%})" for title, e in excess.items())
        lines.append(f"  {' and '.join(families)}: {'; '.join(cells)}")
    for name in KERNELS:
        risk, kare = (result.curves[f"{score}: chosen {name}"] for score in ("risk", "kare"))
        lines.append(
            f"{name} on {risk.sizes[-1]} translated digits: "
            f"risk {risk.mean[-1]:.3f}, KARE {kare.mean[-1]:.3f}"
        )
    return "\n".join(lines)


def draw(result: Result, family: str = "Laplace") -> Figure:
    """The talk's four panels, as means over the repeats, with each repeat's choice."""
    figure, axes = plt.subplots(2, 2, figsize=(7.4, 5.6), sharex=True, sharey=True)
    ridges, widths = np.array(result.parameters["ridges"]), np.array(bandwidths(result, family))
    means = {score: grid(result, family, score).mean(0) for score in TITLES}
    errors = LogNorm(min(means[score].min() for score in ("risk", "kare", "leave_one_out")), 1)
    for ax, (score, title) in zip(axes.flat, TITLES.items(), strict=True):
        likelihood = score == "log_likelihood"
        image = ax.pcolormesh(
            np.log10(ridges),
            np.log2(widths),
            means[score],
            norm=Normalize() if likelihood else errors,
            cmap="cividis_r" if likelihood else "cividis",
        )
        bar = figure.colorbar(image)
        if not likelihood:
            bar.set_ticks([t for t in (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1) if errors(t) >= 0])
            bar.ax.yaxis.set_major_formatter("{x:g}")
            bar.minorticks_off()
        rows, columns = np.divmod(choices(result, [family], score), len(ridges))
        chosen = np.log10(ridges[columns]), np.log2(widths[rows])
        ax.plot(*chosen, "o", color="white", markeredgecolor=plot.COLOURS["theory"], markersize=6)
        ax.set_yticks(np.log2(widths), [f"{width:g}" for width in widths])
        ax.xaxis.set_major_formatter("$10^{{{x:g}}}$")
        ax.set(title=title, xlabel="ridge $r$", ylabel=f"{family} bandwidth")
        ax.grid(False)
        ax.label_outer()
    return figure


SUMMARY = "Risk predicted from the training digits alone (the talk's KARE)"
SCALES = scales(
    size=ByScale(quick=500, full=2000),
    test_size=ByScale(quick=1000, full=3000),
    translated_sizes=ByScale(quick=[64, 128, 256], full=[64, 128, 256, 512, 1024, 2000]),
    translated_test_size=ByScale(quick=500, full=1000),
    repeats=ByScale(quick=4, full=5),
    pool=5000,
    ridges=[10 ** (k / 2) for k in range(-18, -1)],
    laplace_bandwidths=[1.25, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0],
    gaussian_bandwidths=[2.5, 3.5, 5.0, 7.0, 10.0, 14.0, 20.0],
    translated_bandwidth=10.0,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
