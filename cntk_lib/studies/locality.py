"""Laplace kernels on patches, learning Gaussian fields on the cube.

Three experiments: a local student with its own teacher, over filter sizes and dimensions; students
with and without shared weights, on a teacher that shares them; and students whose filter is of
the wrong size.
"""

from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve, Estimate
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.isotropic import Laplace
from cntk_lib.kernels.patches import Convolutional, Local, Patched
from cntk_lib.studies.curves import field_bytes, field_curve
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, each_repeat, scales

BASE = Laplace()
#: The teacher's filter size and the dimension, when the student's filter is wrong.
TEACHER_FILTER, WRONG_DIM = 2, 12
_MARKERS = "os^Dv"


def plan(
    dims: list[int],
    filters: list[int],
    shared_dims: list[int],
    shared_filters: list[int],
    student_filters: list[int],
    sizes: list[int],
    shared_sizes: list[int],
    repeats: int,
    test_size: int,
    seed: int,
) -> list[Task]:
    sizes, shared_sizes = as_sizes(sizes), as_sizes(shared_sizes)
    test_size = whole(test_size, "test_size")
    cases: list[tuple[Patched, Patched, int, list[int]]] = [
        (Local(BASE, s), Local(BASE, s), dim, sizes) for s in filters for dim in dims
    ]
    for dim, s, stride in layouts(shared_dims, shared_filters):
        teacher = Convolutional(BASE, s, stride)
        cases += [(teacher, k, dim, shared_sizes) for k in (Local(BASE, s, stride), teacher)]
    cases += [
        (Local(BASE, TEACHER_FILTER), Local(BASE, s), WRONG_DIM, sizes) for s in student_filters
    ]

    def job(teacher: Patched, student: Patched, dim: int, sizes: list[int]) -> Task:
        point, p = torch.zeros(1, whole(dim, "each of dims")), sizes[-1]
        terms = sum(
            len(kernel.pixels(point)) ** (2 if isinstance(kernel, Convolutional) else 1)
            for kernel in ([teacher] if teacher == student else [teacher, student])
        )
        flops = p**3 / 3 + 4 * p * p * test_size + 50 * terms * p * (p + 2 * test_size)
        arguments = {"teacher": teacher, "student": student, "dim": dim, "sizes": sizes}
        return Task(measure, arguments, flops, field_bytes(p, test_size))

    distinct = {_name(*case[:3]): case for case in cases}.values()
    return each_repeat([job(*case) for case in distinct], repeats, test_size=test_size, seed=seed)


def layouts(dims: list[int], filters: list[int]) -> list[tuple[int, int, int]]:
    """Each dimension, filter size and stride: patches that overlap, and patches that do not."""
    return [(dim, s, stride) for s in filters for dim in dims for stride in sorted({1, s})]


def measure(teacher: Patched, student: Patched, dim: int, **setting: Any) -> dict[str, Curve]:
    return {_name(teacher, student, dim): field_curve(teacher, student, dim=dim, **setting)}


def _name(teacher: Patched, student: Patched, dim: int) -> str:
    first, second = (
        f"{type(k).__name__.lower()}({k.size}, {k.stride})" for k in (teacher, student)
    )
    return f"teacher {first}, student {second}, d={dim}"


def local(result: Result, dim: int, size: int, teacher_size: int | None = None) -> Curve:
    """The curve of a local student on a local teacher, by default of the same filter size."""
    return result.curves[_name(Local(BASE, teacher_size or size), Local(BASE, size), dim)]


def sharing(result: Result, dim: int, size: int, stride: int = 1) -> tuple[Curve, Curve]:
    """The curves of a local and of a convolutional student, on a convolutional teacher."""
    teacher, student = Convolutional(BASE, size, stride), Local(BASE, size, stride)
    return result.curves[_name(teacher, student, dim)], result.curves[_name(teacher, teacher, dim)]


def exponent(curve: Curve) -> Estimate:
    """β over the last decade."""
    return curve.exponent(curve.sizes[-1] / 10)


def gain(result: Result, dim: int, size: int, stride: int = 1) -> Estimate:
    """The factor by which sharing weights lowers the error, at the largest size."""
    without, shared = sharing(result, dim, size, stride)
    return without.ratio(shared, shared.sizes[-1])


def report(result: Result) -> str:
    used, lines = result.parameters, ["A local student with its own teacher"]
    for s in used["filters"]:
        for dim in used["dims"]:
            beta = exponent(local(result, dim, s))
            lines.append(f"  s = {s}, d = {dim:<3} β {beta}; theory {1 / s:.3f}")
    lines.append("Shared weights")
    for dim, s, stride in layouts(used["shared_dims"], used["shared_filters"]):
        beta, patches = exponent(sharing(result, dim, s, stride)[1]), -(-dim // stride)
        lines += [
            f"  s = {s}, d = {dim:<3} stride {stride}  β {beta}; theory {1 / s:.3f}",
            f"    gain {gain(result, dim, s, stride)}; theory {patches ** (1 / s):.3f}",
        ]
    lines.append(f"A teacher of filter size {TEACHER_FILTER}, in d = {WRONG_DIM}")
    for s in used["student_filters"]:
        beta = exponent(local(result, WRONG_DIM, s, TEACHER_FILTER))
        lines.append(f"  s = {s:<3} β {beta}; theory {(s >= TEACHER_FILTER) / s:.3f}")
    return "\n".join(lines)


def draw_local(result: Result, ax: Axes, filters: list[int], per_patch: bool = False) -> None:
    """The matched local curves of these filter sizes, against p or p/d, with slopes −1/s."""
    dims, colour = result.parameters["dims"], plot.COLOURS["local"]
    for s in filters:
        for k, dim in enumerate(dims):
            curve = local(result, dim, s)
            sizes = curve.sizes / (dim if per_patch else 1)
            marker, face = _MARKERS[k % len(_MARKERS)], "white" if k % 2 else colour
            style: dict[str, Any] = {"marker": marker, "markerfacecolor": face, "color": colour}
            label = f"$d = {dim}$" if s == filters[0] else None
            ax.errorbar(sizes, curve.mean, curve.stderr, label=label, linewidth=0.6, **style)
            if k == 0:
                plot.power_law(ax, sizes[len(sizes) // 2 :], 0.8 * curve.mean[-1], 1 / s)
                end = sizes[-1], curve.mean[-1]
                ax.annotate(f"$s = {s}$", end, (6, 0), textcoords="offset points", va="center")
    plot.log_axes(ax)
    ax.margins(x=0.05)
    ax.set_xlim(right=4 * ax.get_xlim()[1])
    xlabel = "points for each patch, $p/d$" if per_patch else "training points $p$"
    ax.set(xlabel=xlabel, ylabel="test error")
    ax.legend(loc="lower left")


def draw_wrong(result: Result, ax: Axes) -> None:
    """Students of every filter size, on one teacher."""
    filters = result.parameters["student_filters"]
    for k, s in enumerate(filters):
        right = s == TEACHER_FILTER
        colour = plot.COLOURS["Laplace" if s == WRONG_DIM else "local"]
        style = {"color": colour, "markerfacecolor": colour if right else "white"}
        curve = local(result, WRONG_DIM, s, TEACHER_FILTER)
        marker = _MARKERS[k % len(_MARKERS)]
        curve.plot(ax, marker=marker, linewidth=1.4 if right else 0.6, **style)
        end = curve.sizes[-1], curve.mean[-1]
        ax.annotate(f"$s = {s}$", end, (6, 0), textcoords="offset points", va="center")
    ax.set_xlim(right=3 * ax.get_xlim()[1])


def draw(result: Result) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.8))
    draw_local(result, left, result.parameters["filters"], per_patch=True)
    draw_wrong(result, right)
    left.set_title("the right filter")
    right.set_title(f"teacher's filter {TEACHER_FILTER}, $d = {WRONG_DIM}$")
    return figure


SUMMARY = "Kernels on patches: the exponent 1/s, shared weights, and filters of the wrong size"
SCALES = scales(
    dims=[6, 12, 24],
    filters=[1, 2, 3, 4],
    shared_dims=[6, 12],
    shared_filters=[2, 3],
    student_filters=[1, 2, 3, 4, 6, 12],
    sizes=ByScale(quick=doublings(16, 1024), full=doublings(16, 4096)),
    shared_sizes=ByScale(quick=doublings(16, 512), full=doublings(16, 2048)),
    repeats=ByScale(quick=3, full=4),
    test_size=ByScale(quick=200, full=500),
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
