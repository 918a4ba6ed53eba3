"""Deep networks on a tree of patches, learning targets that live on some level of that tree.

Signals have d = 4, 8, … pixels, and each patch of two is uniform on its circle. Every filter is 2.
A curve is named "teacher → student d=…".

Teacher "level l" is the NTK of l layers, and "random" the NNGP of the whole tree. The students are
NTKs: "deep" has the whole tree, "shallow" its first layer, and "dense" as many dense layers.
"""

import math
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.circles import OnCircles
from cntk_lib.kernels.hierarchical import Hierarchical
from cntk_lib.studies.curves import exponent, field_bytes, field_curve
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, each_repeat, scales
from cntk_lib.theory import Spectrum, circle_spectrum, predict_curve

#: The dimension at which every level is tried, and the curves are predicted.
MAIN = 8
COLOURS = {
    "deep": plot.COLOURS["deep convolutional"],
    "dense": plot.COLOURS["NTK"],
    "shallow": plot.COLOURS["local"],
}
MARKERS = {"level 1": "o", "level 2": "s", "level 3": "^"}


def layers(dim: int) -> int:
    if whole(dim, "each of dims", 4) & (dim - 1):
        raise ValueError(f"each of dims must be a power of two, not {dim}")
    return round(math.log2(dim))


def kernel(name: str, dim: int) -> Kernel:
    """A teacher or a student."""
    depth = layers(dim)
    if name == "dense":
        return Hierarchical([dim] + [1] * (depth - 1)).ntk
    if name == "random":
        return Hierarchical([2] * depth).nngp
    return Hierarchical([2] * _level(name, dim)).ntk


def _level(name: str, dim: int) -> int:
    if name.startswith("level"):
        return int(name.split()[1])
    return 1 if name == "shallow" else layers(dim)


def pairs(dim: int) -> list[tuple[str, str]]:
    """The teachers and students that are tried in one dimension."""
    levels = [f"level {level + 1}" for level in range(layers(dim))]
    if dim != MAIN:
        return [(levels[0], "deep"), (levels[0], "dense"), (levels[-1], "deep"), ("random", "deep")]
    both = [(teacher, student) for student in ("deep", "dense") for teacher in levels]
    return [*both, ("random", "deep"), (levels[0], "shallow")]


def limit(teacher: str, student: str, dim: int) -> float:
    """β = α (1 + 1/n_S) / (1 + n_T), for a cusp of order α in the teacher's n_T angles.

    The student's top nodes have n_S angles. To the dense student every target has them all.

    >>> limit("level 1", "deep", 8), limit("level 1", "dense", 8), limit("random", "deep", 8)
    (0.625, 0.25, 0.75)
    """
    n_teacher, n_student = (2 ** (_level(name, dim) - 1) for name in (teacher, student))
    cusp = 3 if teacher == "random" else 1
    return cusp * (1 + 1 / n_student) / (1 + (n_student if student == "dense" else n_teacher))


def plan(
    dims: list[int], sizes: list[int], repeats: int, test_size: int, degrees: list[int], seed: int
) -> list[Task]:
    sizes, test_size = as_sizes(sizes), whole(test_size, "test_size")
    if len(degrees) != 2 or whole(degrees[0], "degrees") > whole(degrees[1], "degrees"):
        raise ValueError(f"degrees must be two rising numbers, such as [10, 60], not {degrees}")
    p, jobs = sizes[-1], []
    for dim in dims:
        cases = [{"teacher": teacher, "student": student} for teacher, student in pairs(dim)]
        flops, memory = p**3 / 3 + (5 * test_size + 1000 * dim) * p * p, field_bytes(p, test_size)
        jobs += [Task(measure, {"dim": dim, **case}, flops, memory) for case in cases]
    planned = each_repeat(jobs, repeats, sizes=sizes, test_size=test_size, seed=seed)
    if MAIN in dims:
        points = (degrees[0] + 10) ** 3 * (degrees[1] + 10)
        arguments = {"sizes": sizes, "degrees": degrees}
        planned.append(Task(predict, arguments, 2e5 * points, 50 * points))
    return planned


def measure(teacher: str, student: str, dim: int, **setting: Any) -> dict[str, Curve]:
    target, model = (OnCircles(kernel(name, dim)) for name in (teacher, student))
    return {f"{teacher} → {student} d={dim}": field_curve(target, model, dim=dim // 2, **setting)}


def cross_spectrum(name: str, degree: int, reach: int) -> Spectrum:
    """The waves with every |k_i| ≤ degree, but for one that may go up to ``reach``.

    A local target has its power on these arms. The patches are alike, so one arm stands for all.
    """
    circles = MAIN // 2
    box = circle_spectrum(kernel(name, MAIN), [reach] + [degree] * (circles - 1))
    counts = box.multiplicities.reshape(reach + 1, -1).copy()
    counts[degree + 1 :] *= circles
    tail = max(0.0, box.trace - counts.ravel() @ box.values)
    return Spectrum(box.values, counts.ravel(), tail_trace=tail)


def predict(sizes: list[int], degrees: list[int], device: torch.device) -> dict[str, Curve]:
    """The shallow student is left out: it learns waves far beyond any such reach."""
    names = ["level 1", "level 2", "deep", "random", "dense"]
    spectra = {name: cross_spectrum(name, *degrees) for name in names}
    spectra["level 3"], curves = spectra["deep"], {}
    for teacher, student in pairs(MAIN):
        if student != "shallow":
            target, model = spectra[teacher], spectra[student]
            tails = {"tail_trace": model.tail_trace, "tail_power": target.tail_trace}
            both = Spectrum(model.values, model.multiplicities, target.values, **tails)
            errors = predict_curve(both, sizes).mean
            curves[f"{teacher} → {student} d={MAIN} predicted"] = Curve(sizes, errors)
    return curves


def curve(result: Result, teacher: str, student: str, dim: int = MAIN) -> Curve:
    return result.curves[f"{teacher} → {student} d={dim}"]


def predicted(result: Result, teacher: str, student: str) -> Curve:
    return result.curves[f"{teacher} → {student} d={MAIN} predicted"]


def report(result: Result) -> str:
    lines = []
    for dim in result.parameters["dims"]:
        lines.append(f"d = {dim}")
        for pair in pairs(dim):
            beta = exponent(curve(result, *pair, dim))
            line = f"  {' → '.join(pair):18} β = {beta}; limit {limit(*pair, dim):.3f}"
            if dim == MAIN and pair[1] != "shallow":
                line += f"; from the spectrum {exponent(predicted(result, *pair)).value:.3f}"
            lines.append(line)
    return "\n".join(lines)


def draw_levels(result: Result, student: str, ax: Axes) -> None:
    """One student's curves for the teachers of each level, and their predictions."""
    for teacher, marker in MARKERS.items():
        style = {"marker": marker, "linestyle": "none", "label": f"teacher of {teacher}"}
        curve(result, teacher, student).plot(ax, color=COLOURS[student], **style)
        theory = predicted(result, teacher, student)
        ax.plot(theory.sizes, theory.mean, color=plot.COLOURS["theory"], linewidth=0.8)
    ax.set(title=f"{student} student, $d = {MAIN}$", ylabel="mean squared error")


def draw_exponents(result: Result, ax: Axes) -> None:
    """β against d, for the smallest and the largest scale of target, with its limits."""
    dims = sorted(result.parameters["dims"])
    series = [
        ("random", "deep", "D", "random deep network"),
        ("level 1", "deep", "o", "local teacher"),
        ("top", "deep", "^", "teacher of the top level"),
        ("level 1", "dense", "x", "local teacher, dense student"),
    ]
    for teacher, student, marker, label in series:
        cases = [(f"level {layers(d)}" if teacher == "top" else teacher, student, d) for d in dims]
        fits = [exponent(curve(result, *case)) for case in cases]
        values, widths = [b.value for b in fits], [b.high - b.value for b in fits]
        colour = plot.COLOURS["other"] if teacher == "random" else COLOURS[student]
        ax.errorbar(dims, values, widths, fmt=marker, color=colour, markersize=6, label=label)
        ax.plot(dims, [limit(*case) for case in cases], "--", color=colour, linewidth=1)
    plot.log_axes(ax)
    ax.set_xticks(dims)
    ax.set_xticks([], minor=True)
    ax.set(xlabel="pixels $d$", ylabel=r"exponent $\beta$")


def draw(result: Result) -> Figure:
    if MAIN not in result.parameters["dims"]:
        figure, ax = plt.subplots()
        draw_exponents(result, ax)
        ax.legend()
        return figure
    figure, axes = plt.subplots(1, 2, figsize=(7.4, 3.8), sharey=True)
    for ax, student in zip(axes, ("deep", "dense"), strict=True):
        draw_levels(result, student, ax)
    axes[1].set_ylabel("")
    axes[1].legend(loc="lower left", reverse=True)
    return figure


SUMMARY = "Deep hierarchical kernels on local and on global targets"
SCALES = scales(
    dims=[4, 8, 16],
    sizes=ByScale(quick=doublings(16, 512), full=doublings(16, 2048)),
    repeats=4,
    test_size=ByScale(quick=300, full=500),
    degrees=ByScale(quick=[8, 50], full=[14, 120]),
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
