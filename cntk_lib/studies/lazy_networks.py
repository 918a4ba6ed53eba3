"""Thesis Fig. 4.2: two lazy networks against their kernels, on a shift-invariant Gaussian field.

A curve's name is an architecture, "FC" or "CN" as in the thesis, and then a student. All the
students of one repeat see the same points and the same field, so their ratios have little noise.
"""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from cntk_lib import plot
from cntk_lib.core.inputs import Device, as_sizes, non_negative, positive, whole
from cntk_lib.curve import Curve, Estimate
from cntk_lib.data import generator, sample_fields, uniform_cube
from cntk_lib.data.synthetic import Seed
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.groups import Shifts
from cntk_lib.kernels.isotropic import Laplace, ReluNTK
from cntk_lib.linalg.factors import warn_if_singular
from cntk_lib.linalg.solvers import Cholesky
from cntk_lib.maths.shifts import shift_indices
from cntk_lib.nets.empirical import EmpiricalNTK
from cntk_lib.nets.training import train
from cntk_lib.studies.curves import only
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, each_repeat, scales

ARCHITECTURES = ("FC", "CN")
LARGE = 128  # networks are compared with their kernels from this size up
_POINTS, _FIELD, _WEIGHTS = range(3)  # independent random streams of a repeat
_GRADIENT_MEMORY = 2**30  # one point's gradient at width 20,000 takes 0.4 MB


class ThesisNetwork(nn.Module):
    """Σ_i β_i σ(w_i·x + bias·b_i) / √width, or its mean over shifts: thesis eqs. 3.1 and 3.10.

    `Network` can build both. This layout trains faster when points have few coordinates.
    """

    def __init__(
        self, dim: int, width: int, bias: float, convolutional: bool, seed: Seed = 0
    ) -> None:
        super().__init__()
        self.bias = non_negative(bias, "bias")
        draws = generator(seed).standard_normal((whole(dim, "dim") + 2, whole(width, "width")))
        self.w = nn.Parameter(torch.from_numpy(draws[:-1]))  # its last row holds the b_i
        self.beta = nn.Parameter(torch.from_numpy(draws[-1]))
        shifts = torch.arange(dim if convolutional else 1, device="cpu")
        self.shifted = nn.Buffer(shift_indices([dim], shifts))

    def forward(self, x: Tensor) -> Tensor:
        inputs = nn.functional.pad(x[:, self.shifted].flatten(0, 1), (0, 1), value=self.bias)
        # σ(z) = z·[z > 0], so the sum over neurons is a product with a mask. The value and the
        # gradient are the same, and the backward pass makes no array as large as the mask.
        active = (inputs @ self.w.detach()).relu_().sign_()
        outputs = ((self.w * self.beta) @ active.T * inputs.T).sum(0)
        return outputs.view(len(x), len(self.shifted)).mean(1) / math.sqrt(len(self.beta))


def plan(sizes: list[int], trained_sizes: list[int], repeats: int, **setting: Any) -> list[Task]:
    sizes, trained_sizes = as_sizes(sizes), as_sizes(trained_sizes)
    if not set(trained_sizes) <= set(sizes):
        raise ValueError(f"trained_sizes {trained_sizes} must all be among sizes {sizes}")
    positive(setting["rate"], "rate")
    total = sizes[-1] + whole(setting["test_size"], "test_size")
    # Training takes about as long as if it needed 20 steps for each point.
    steps = sum(min(20 * size, whole(setting["steps"], "steps", 0)) for size in trained_sizes)
    flops = 1e4 * steps * whole(setting["width"], "width") + 4e5 * total * sizes[-1]
    job = Task(measure, setting, flops, _GRADIENT_MEMORY + 32 * total**2)
    return each_repeat([job], repeats, sizes=sizes, trained_sizes=trained_sizes)


def measure(
    dim: int,
    sizes: list[int],
    trained_sizes: list[int],
    repeat: int,
    test_size: int,
    bias: float,
    width: int,
    linearised_width: int,
    rate: float,
    seed: int,
    device: Device,
    **sgd: Any,
) -> dict[str, Curve]:
    """One repeat of every student. ``sgd`` goes to `train`."""
    largest = sizes[-1]
    teacher = Laplace().averaged(Shifts())
    x = uniform_cube(largest + test_size, dim, generator(seed, repeat, _POINTS)).to(device)
    y = sample_fields(teacher, x, seed=generator(seed, repeat, _FIELD))[:, 0]
    curves = {}
    defects = []

    def record(name: str, at: list[int], predictions: list[Tensor]) -> None:
        curves[name] = Curve(at, [float((f - y[largest:]).square().mean()) for f in predictions])

    def regress(name: str, kernel: Kernel, x: Tensor) -> None:
        gram = kernel(x, x[:largest], memory=_GRADIENT_MEMORY)
        solver, cross = Cholesky(gram[:largest]), gram[largest:].double()
        duals = solver.solve(y[:, None], sizes)
        record(name, sizes, [cross[:, : len(a)] @ a[:, 0] for a in duals])
        defects.append(solver.defect)

    for name in ARCHITECTURES:
        shared = name == "CN"
        ntk = ReluNTK(bias).averaged(Shifts()) if shared else ReluNTK(bias)
        narrow, wide = (
            ThesisNetwork(dim, h, bias, shared, generator(seed, repeat, _WEIGHTS))
            for h in (width, linearised_width)
        )
        regress(f"{name} Laplace", teacher if shared else Laplace(), x)
        regress(f"{name} NTK", ntk, x)
        regress(f"{name} linearised", EmpiricalNTK(wide), x.float())
        runs = (
            train(
                narrow,
                x[:size].float(),
                y[:size],
                # The mean of Θ(x, x) bounds the top eigenvalue of Θ/p, and sets the noise of SGD.
                learning_rate=rate / float(ntk.diag(x[:size]).mean()),
                check_every=max(size // 4, 25),
                seed=seed + repeat,
                device=device,
                **sgd,
            )
            for size in trained_sizes
        )
        record(f"{name} trained", trained_sizes, [run.predict(x[largest:]) for run in runs])
    warn_if_singular(defects)
    return curves


def over_ntk(
    result: Result, name: str, start: float = LARGE, stop: float | None = None
) -> Estimate:
    """The error of a student, such as "CN trained", over that of its architecture's NTK."""
    curve, ntk = result.curves[name], result.curves[f"{name.split()[0]} NTK"]
    ntk = only(ntk, np.isin(ntk.sizes, curve.sizes))
    return curve.ratio(ntk, min(start, curve.sizes[-1]), stop)


def report(result: Result) -> str:
    return "\n".join(
        f"{name} {student:10} / NTK  {over_ntk(result, f'{name} {student}')}"
        for name in ARCHITECTURES
        for student in ("trained", "linearised", "Laplace")
    )


def draw(result: Result) -> Figure:
    figure, axes = plt.subplots(1, 2, figsize=(7.6, 4.0), sharey=True)
    settings = result.parameters
    for ax, name, kind in zip(axes, ARCHITECTURES, ("", "convolutional "), strict=True):
        ntk = result.curves[f"{name} NTK"]
        for student, thickness in (("NTK", 3.5), ("Laplace", 1.0)):
            line, label = result.curves[f"{name} {student}"], kind + student
            ax.plot(line.sizes, line.mean, color=plot.COLOURS[label], lw=thickness, label=label)
        for student, width, style in (
            ("trained", "width", {"marker": "o", "zorder": 4}),
            ("linearised", "linearised_width", {"marker": "s", "ms": 7, "mfc": "none"}),
        ):
            curve = result.curves[f"{name} {student}"]
            if student == "linearised":  # only where training ends
                curve = only(curve, curve.sizes >= max(settings["trained_sizes"]))
            label = f"{student}, $h$ = {settings[width]:,}"
            curve.plot(ax, color="black", linestyle="none", linewidth=0.8, label=label, **style)
        slope = 1 / settings["dim"]
        plot.power_law(ax, ntk.sizes, 0.7 * ntk.mean[-1], slope, label="slope $-1/d$")
        ax.set(title=kind.strip() or "fully connected", ylabel="" if kind else "mean squared error")
        ax.set_xticks(ntk.sizes, map(str, ntk.sizes))
        ax.set_xticks([], minor=True)
        ax.legend(loc="upper right" if kind else "lower left")
    return figure


SUMMARY = "Lazy networks trained by SGD, against their kernels (thesis Fig. 4.2)"
SCALES = scales(
    sizes=ByScale(quick=doublings(16, 512), full=doublings(16, 4096)),
    trained_sizes=ByScale(quick=doublings(16, 256), full=doublings(16, 1024)),
    repeats=ByScale(quick=3, full=100),
    test_size=ByScale(quick=400, full=1000),
    width=ByScale(quick=8000, full=20000),
    tolerance=ByScale(quick=1e-3, full=3e-4),
    steps=ByScale(quick=5000, full=50000),
    dim=3,
    bias=0.5,
    linearised_width=20000,
    alpha=100.0,
    batch_size=20,
    rate=0.4,
    momentum=0.98,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
