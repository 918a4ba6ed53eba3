"""What a symmetry is worth: eight finite groups and the rotations, on the cube in three dimensions.

For a finite group G the teacher is |G| times the averaged Laplace kernel, which makes its fields
as rough as those of the plain one. For the rotations about the third axis it is the Laplace kernel
of the two things that they leave unchanged: the distance from the axis, and the height.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve, Estimate
from cntk_lib.jobs.task import Task, Value
from cntk_lib.kernels.base import Kernel, kernel
from cntk_lib.kernels.groups import Generated, Group, Shifts
from cntk_lib.kernels.isotropic import Laplace
from cntk_lib.kernels.symmetries import Permutations, SignFlips
from cntk_lib.studies.curves import exponent, field_bytes, field_curve, only
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, each_repeat, scales

DIM = 3
FEWEST_DRAWN = 64  # with fewer points, the curves are still far from their power laws


@dataclass(frozen=True)
class Rotation(Generated):
    """The powers of the rotation that takes the point (1, 2, 3) to ``image``."""

    image: tuple[int, int, int]

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        return [np.array(self.image)]


_PERMUTATIONS = Permutations([[1, 2, 0], [1, 0, 2]])
GROUPS: dict[str, Group] = {
    "±x": SignFlips(together=True),
    "shifts": Shifts(),
    "shifts, ±x": Shifts() * SignFlips(together=True),
    "tetrahedron's turns": Shifts() * Rotation((-1, -2, 3)),
    "cube's turns": Shifts() * Rotation((2, -1, 3)),
    "permutations": _PERMUTATIONS,
    "sign flips": SignFlips(),
    "permutations, sign flips": _PERMUTATIONS * SignFlips(),
}
_SHIFTS = plot.COLOURS["convolutional Laplace"]
_COLOURS = "#44AA99", _SHIFTS, "#999933", "#117733", "#882255", "#AA4499", "#DDAA33", "#332288"
#: Open triangles mark the groups that have mirrors.
_MARKERS = [{"marker": "o"}] * 5 + [{"marker": "^", "markerfacecolor": "white"}] * 3
STYLES: dict[str, dict[str, Any]] = {
    name: {"color": colour, **marker}
    for name, colour, marker in zip(GROUPS, _COLOURS, _MARKERS, strict=True)
}


@dataclass(frozen=True)
class Turns(Group):
    """The rotations about the third axis by multiples of 360°/``count``."""

    count: int

    def order(self, shape: Sequence[int]) -> int:
        return self.count

    def act(self, x: Tensor, elements: slice) -> Tensor:
        angles = x.new_tensor(range(self.count))[elements] * (2 * math.pi / self.count)
        cos, sin, (a, b, height) = angles.cos(), angles.sin(), x.T[:, :, None]
        return torch.stack([a * cos - b * sin, a * sin + b * cos, height.expand(-1, len(cos))], 2)


def radius_and_height(x: Tensor) -> Tensor:
    return torch.stack([x[:, :2].norm(dim=1), x[:, 2]], 1)


ROUND = kernel(lambda x, y: Laplace()(radius_and_height(x), radius_and_height(y)))
TURNING: dict[str, Kernel] = {
    "no rotations": Laplace(),
    "4 rotations": Laplace().averaged(Turns(4)),
    "16 rotations": Laplace().averaged(Turns(16)),
    "all rotations": ROUND,
}


def order(name: str) -> int:
    return GROUPS[name].order([DIM])


def plan(
    totals: list[int], largest: int, sizes: list[int], repeats: int, test_size: int, seed: int
) -> list[Task]:
    """A group's sizes are p = total/|G|, up to ``largest``; ``sizes`` serve the rotations."""
    totals, largest = as_sizes(totals), whole(largest, "largest")
    test_size = whole(test_size, "test_size")
    if any(total % 48 for total in totals) or len(totals) < 2 or totals[1] > 2 * largest:
        raise ValueError(
            f"totals must be multiples of 48, two or more of them at most 2·largest, not {totals}"
        )

    def job(function: Callable[..., Value], sizes: list[int], copies: int, **own: str) -> Task:
        p = sizes[-1]
        flops = p**3 + (8 * p + 300 * copies) * p * (test_size + p / 4)
        return Task(function, {"sizes": sizes, **own}, flops, field_bytes(p, test_size))

    jobs = [job(no_symmetry, [n for n in totals if n <= 2 * largest], copies=1)]
    for name in GROUPS:
        own = [n // order(name) for n in totals if n <= order(name) * largest]
        jobs.append(job(finite, own, copies=2 * order(name), name=name))
    jobs.append(job(rotations, as_sizes(sizes), copies=60))
    return each_repeat(jobs, repeats, dim=DIM, test_size=test_size, seed=seed)


def no_symmetry(**setting: Any) -> dict[str, Curve]:
    return {"no symmetry": field_curve(Laplace(), Laplace(), **setting)}


def finite(name: str, **setting: Any) -> dict[str, Curve]:
    averaged, curves = Laplace().averaged(GROUPS[name]), {}
    for kind, student in (("plain", Laplace()), ("averaged", averaged)):
        # The error is linear in the teacher, and a student that is its teacher costs less.
        curve = field_curve(averaged, student, **setting)
        curves[f"{name}: {kind}"] = Curve(curve.sizes, order(name) * curve.errors)
    return curves


def rotations(**setting: Any) -> dict[str, Curve]:
    return {name: field_curve(ROUND, student, **setting) for name, student in TURNING.items()}


def collapsed(result: Result, name: str) -> Curve:
    """The averaged student's curve, against |G|·p."""
    curve = result.curves[f"{name}: averaged"]
    return Curve(curve.sizes * order(name), curve.errors)


def mismatch(result: Result, name: str, total: int) -> Estimate:
    """The averaged student's error at |G|·p = total, over that with no symmetry at p = total."""
    curves = collapsed(result, name), result.curves["no symmetry"]
    ours, plain = (only(curve, curve.sizes == total) for curve in curves)
    return ours.ratio(plain)


def gain(result: Result, name: str) -> Estimate:
    """The plain student's error over the averaged one's, on one teacher, at the largest p."""
    plain, averaged = (result.curves[f"{name}: {kind}"] for kind in ("plain", "averaged"))
    return plain.ratio(averaged, plain.sizes[-1])


def report(result: Result) -> str:
    total = result.curves["no symmetry"].sizes[-1]
    lines = [
        f"{name}: |G| = {order(name)}, β = {exponent(result.curves[f'{name}: averaged']):.3f}, "
        f"gain {gain(result, name):.3f} (theory {order(name) ** (1 / DIM):.3f}), "
        f"{mismatch(result, name, total):.3f} times the plain error at |G|p = {total}"
        for name in GROUPS
    ]
    return "\n".join(lines + [f"{name}: β = {exponent(result.curves[name])}" for name in TURNING])


def draw(result: Result) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 4.3), sharey=True)
    plain = result.curves["no symmetry"]
    for ax, label in ((left, "no symmetry"), (right, None)):
        plain.plot(ax, color=plot.COLOURS["Laplace"], marker="s", label=label, zorder=3)
    for name, style in STYLES.items():
        curve = result.curves[f"{name}: averaged"]
        shown = curve.sizes >= min(FEWEST_DRAWN, curve.sizes[-2])
        only(curve, shown).plot(left, label=f"{name} ({order(name)})", linewidth=0.8, **style)
        only(collapsed(result, name), shown).plot(right, linestyle="none", **style)
    ends = np.array([plain.sizes[-1], max(collapsed(result, name).sizes[-1] for name in GROUPS)])
    plot.power_law(right, ends, plain.mean[-1] * (ends[0] / ends[1]) ** (1 / DIM), 1 / DIM)
    left.set(ylabel="mean squared error")
    right.set(xlabel="points with their copies, $|G|\\,p$", ylabel="")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def draw_rotations(result: Result, ax: Axes) -> None:
    colours = plot.COLOURS["Laplace"], "#44AA99", "#999933", plot.COLOURS["other"]
    for name, colour in zip(TURNING, colours, strict=True):
        result.curves[name].plot(ax, color=colour, linestyle="none", label=name)
    for name, beta in (("no rotations", 1 / DIM), ("all rotations", 1 / (DIM - 1))):
        plot.power_law(ax, result.curves[name].sizes, result.curves[name].mean[-1], beta)
    ax.set(ylabel="mean squared error")


SUMMARY = "Eight finite groups multiply the data, and the rotations change the exponent"
SCALES = scales(
    totals=ByScale(quick=doublings(192, 12288), full=doublings(192, 49152)),
    largest=ByScale(quick=1536, full=3072),
    sizes=ByScale(quick=doublings(8, 1024), full=doublings(8, 2048)),
    repeats=ByScale(quick=3, full=6),
    test_size=1000,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
