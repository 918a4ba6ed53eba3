"""Thesis Figs. 4.4a and 4.5: learning curves of translated digits, estimated from a spectrum.

Each kernel gets three curves. "measured" is regression itself, "tail" is the labels' power beyond
the first p modes of a sample (thesis eq. 4.3), and "predicted" is `predict_curve` on the same
spectrum. The last two describe the sample's own points, p of which are training points with no
error, so they reach zero at the size of the sample. `on_unseen_points` undoes that.
"""

from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.base import kernel as as_function_kernel
from cntk_lib.learn.curves import regression_errors, split
from cntk_lib.studies.curves import row
from cntk_lib.studies.pool import KERNELS, regression_flops, repeated_tasks
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, scales
from cntk_lib.theory import data_spectrum, predict_curve

FIT_FRACTIONS = (1 / 64, 1 / 7)  # of the sample: exponents are compared well below its size


def spectral_errors(
    gram: Tensor, y: Tensor, seed: int, repeat: int, sizes: list[int], test_size: int, sample: int
) -> tuple[list[float], list[float]]:
    """The tail and the prediction at each size, from one repeat's first ``sample`` points."""
    train, _ = split(y, seed, repeat, sample, test_size)
    # A kernel whose points are row numbers, in the matrix's own type so that its rounding is known.
    table = as_function_kernel(lambda rows, cols: gram[rows.long(), cols.long().T])
    spectrum = data_spectrum(table, train.to(gram.dtype), y[train], gram.device)
    return spectrum.power_beyond(sizes).tolist(), predict_curve(spectrum, sizes).mean.tolist()


def checked_flops(
    pool: int, sample: int, spectra: int, p: int, repeats: int, test_size: int
) -> float:
    """The mean cost of `measure` up to p training points. Refuses parameters that do not fit."""
    if whole(sample, "sample") <= p:
        raise ValueError(f"sample ({sample}) must be more than the largest of sizes ({p})")
    if sample + whole(test_size, "test_size") > whole(pool, "pool"):
        raise ValueError(f"sample ({sample}) plus test_size exceeds pool ({pool})")
    if whole(spectra, "spectra") > whole(repeats, "repeats"):
        raise ValueError(f"spectra ({spectra}) must be at most repeats ({repeats})")
    return regression_flops(p) + 10 * sample**3 * spectra / repeats


def plan(sample: int, spectra: int, sizes: list[int], **setting: Any) -> list[Task]:
    pool, repeats, test_size = setting["pool"], setting["repeats"], setting["test_size"]
    flops = checked_flops(pool, sample, spectra, as_sizes(sizes)[-1], repeats, test_size)
    tasks = repeated_tasks(measure, flops, sizes=sizes, sample=sample, spectra=spectra, **setting)
    eigh_bytes = 4 * 8 * sample**2  # the matrix, its eigenvectors and LAPACK's workspace
    return [replace(task, memory=task.memory + eigh_bytes) for task in tasks]


def measure(
    name: str, sample: int, spectra: int, sizes: list[int], device: torch.device, **setting: Any
) -> dict[str, Curve]:
    """One repeat. Only the first ``spectra`` repeats pay for an eigendecomposition."""
    curves = {f"{name}: measured": row(sizes, *regression_errors(sizes=sizes, **setting))}
    if setting["repeat"] < spectra:
        tail, predicted = spectral_errors(sizes=sizes, sample=sample, **setting)
        curves |= {f"{name}: tail": row(sizes, tail), f"{name}: predicted": row(sizes, predicted)}
    return curves


def on_unseen_points(curve: Curve, sample: int) -> Curve:
    """An error averaged over a whole sample, as an average over the points not trained on."""
    return Curve(curve.sizes, curve.errors / (1 - curve.sizes / sample))


def report(result: Result) -> str:
    sample, lines = result.parameters["sample"], []
    for name, curve in result.curves.items():
        if name.endswith("predicted"):
            name, curve = f"{name} on unseen points", on_unseen_points(curve, sample)
        beta = curve.exponent(*(sample * fraction for fraction in FIT_FRACTIONS))
        last = beta.window[1]
        error = curve.mean[curve.sizes == last][0]
        lines.append(f"{name}: error {error:.4f} at p = {last}; β = {beta}")
    return "\n".join(lines)


def draw_curves(result: Result, ax: Axes) -> None:
    """Thesis Fig. 4.4a, beside the measured and the predicted curves."""
    for name in KERNELS:
        measured, tail, predicted = (
            result.curves[f"{name}: {kind}"] for kind in ("measured", "tail", "predicted")
        )
        unseen = on_unseen_points(predicted, result.parameters["sample"])
        colour = plot.COLOURS[name]
        ax.plot(tail.sizes, tail.mean, "--", color=colour)
        ax.plot(unseen.sizes, unseen.mean, color=colour)
        measured.plot(ax, color=colour, marker="o", linestyle="none", label=f"{name}, measured")
    ax.plot([], "--", color=plot.COLOURS["theory"], label="power beyond mode $p$")
    ax.plot([], color=plot.COLOURS["theory"], label="full prediction")
    ax.set(ylabel="mean squared error")
    ax.legend(loc="lower left")


def draw_power(result: Result, ax: Axes) -> None:
    """Thesis Fig. 4.5. The labels are ±1, so their whole power is 1."""
    sample = result.parameters["sample"]
    for name in KERNELS:
        tail = result.curves[f"{name}: tail"]
        captured = Curve(tail.sizes, 1 - tail.errors)
        captured.plot(ax, color=plot.COLOURS[name], label=name)
    modes = np.geomspace(1, sample, 200)
    ax.plot(modes, modes / sample, ":", color=plot.COLOURS["theory"], label="random labels")
    ax.set(yscale="linear", ylim=(0, 1), xlabel="modes $p$", ylabel="power in the first $p$ modes")
    ax.legend(loc="upper left", fontsize="x-small")


def draw(result: Result) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.6))
    draw_curves(result, left)
    draw_power(result, right)
    return figure


SUMMARY = "Learning curves of translated MNIST from its spectrum (thesis Figs. 4.4a and 4.5)"
SCALES = scales(
    pool=ByScale(quick=3000, full=12000),
    sample=ByScale(quick=2000, full=5000),
    spectra=ByScale(quick=3, full=8),
    sizes=ByScale(
        quick=[*doublings(1, 1024), 1448, 1800],
        full=[1, 2, 4, 6, *(round(10 ** (k / 5)) for k in range(5, 19)), 4500],
    ),
    repeats=ByScale(quick=12, full=100),
    test_size=1000,
    bandwidth=10.0,
    max_shift=4,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
