"""How the recipes make their curves, and read them."""

from typing import Any

import numpy as np

from cntk_lib.curve import Curve, Estimate
from cntk_lib.kernels.base import Kernel
from cntk_lib.learn.teacher_student import one_repeat
from cntk_lib.linalg.factors import warn_if_singular


def row(sizes: list[int], errors: list[float], defect: str | None = None) -> Curve:
    """One repeat as a curve, with a warning if its Gram matrix was singular."""
    warn_if_singular([defect])
    return Curve(sizes, errors)


def by_name(sizes: list[int], found: list[dict[str, float]], prefix: str = "") -> dict[str, Curve]:
    """One repeat of several curves, from the named numbers that were found at each size."""
    return {prefix + name: Curve(sizes, [each[name] for each in found]) for name in found[0]}


def field_curve(teacher: Kernel, student: Kernel, sizes: list[int], **setting: Any) -> Curve:
    """`one_repeat` on Gaussian fields. If the kernels are equal, one Gram matrix serves both."""
    teacher = student if teacher == student else teacher
    return row(sizes, *one_repeat(teacher, student, sizes=sizes, **setting))


def field_bytes(p: int, test_size: int) -> int:
    """The memory that `field_curve` needs for p training points."""
    return 8 * p * (4 * p + 6 * test_size)


def only(curve: Curve, kept: np.ndarray) -> Curve:
    """The curve at those of its sizes that the mask keeps."""
    return Curve(curve.sizes[kept], curve.errors[:, kept])


def exponent(curve: Curve) -> Estimate:
    """β over the last three doublings of p."""
    return curve.exponent(curve.sizes[-1] / 8)
