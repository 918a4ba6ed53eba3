"""Turn labels, real values or classes, into the numbers that regression learns."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cntk_lib.core.inputs import ArrayLike, as_tensor
from cntk_lib.core.warn import warn

MOST_CLASSES = 1000
_FEW_VALUES = 20  # up to so many whole numbers are taken for classes
TASKS = ("regression", "classification")


def check_range(extent: float, what: str) -> None:
    """Refuse values whose squared differences would overflow or vanish."""
    if extent and not 1e-100 < extent < 1e100:
        raise ValueError(f"{what} range over {extent:.1e}: rescale them to within 1e-100 and 1e100")


def has_text(values: np.ndarray) -> bool:
    return values.dtype.kind in "OSU" and any(isinstance(each, str) for each in values.flat)


def task_of(y: ArrayLike) -> str:
    """The one rule: labels are classes if they are text, or a few whole numbers that recur."""
    labels = _checked(y)
    if labels.dtype.kind != "f":
        return "classification"
    distinct = np.unique(labels)
    few = len(distinct) <= max(2, min(_FEW_VALUES, len(labels) // 5))
    return TASKS[bool(labels.ndim == 1 and few and not (distinct % 1).any())]


def as_numbers(y: ArrayLike, task: str | None = None) -> ArrayLike:
    """Labels for a formula, which uses numbers just as they are given. Classes become `Targets`.

    Numbers that `task_of` takes for three or more classes get a warning, unless ``task`` says
    which they are. Two values are the same problem either way.
    """
    _check_task(task)
    labels = _checked(y)
    if task == "classification" or labels.dtype.kind != "f":
        return Targets.of(y, task).values
    if task is None and task_of(labels) == "classification" and len(np.unique(labels)) > 2:
        warn(
            f"y holds only {len(np.unique(labels))} whole numbers, which are used as quantities. "
            "If they name classes, as assess would take them to, give task='classification'; "
            "if not, task='regression'."
        )
    return y


def _check_task(task: str | None) -> None:
    if task not in (None, *TASKS):
        raise ValueError(f"task must be {' or '.join(TASKS)}, not {task!r}")


def _checked(y: ArrayLike) -> np.ndarray:
    """Text, or finite float64 numbers. A single column becomes flat."""
    if has_text(labels := np.asarray(() if isinstance(y, Tensor) else y)):
        if gaps := [row for row, t in enumerate(labels.flat) if not isinstance(t, str)]:
            raise ValueError(f"y is text, except in row {gaps[0]}")
    else:
        labels = as_tensor(y, "y").detach().cpu().double().numpy()
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


@dataclass(frozen=True)
class Targets:
    """``values`` (n, outputs), and for classes the number of points in each.

    Real labels lose their mean, since regression has no intercept. Two classes become ±1. More
    become one output each, which is 1 for that class and 0 for the others, less its mean.
    """

    values: Tensor
    classes: dict[str, int] | None

    @staticmethod
    def of(y: ArrayLike, task: str | None = None) -> "Targets":
        """By default `task_of` decides whether the labels are classes."""
        _check_task(task)
        labels = _checked(y)
        if (textual := labels.dtype.kind != "f") and task == "regression":
            raise ValueError("the labels are text, so the task cannot be regression")
        if len(labels) == 0 or (labels == labels[0]).all():
            raise ValueError("the labels do not differ, so there is nothing to learn")
        distinct, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if (task or task_of(labels)) == "regression":
            values = labels.reshape(len(labels), -1)
            check_range(float(np.ptp(values, axis=0).max()), "the labels")
            return Targets(as_tensor(values - values.mean(0), "y"), None)
        if labels.ndim > 1:
            raise ValueError(f"classes must have shape (n,), not {labels.shape}")
        if len(distinct) > MOST_CLASSES or counts.max() == 1:
            raise ValueError(
                f"{len(labels):,} labels take {len(distinct):,} values, such as "
                f"{str(labels[0])[:40]!r}: classes must recur, and number at most {MOST_CLASSES:,}"
            )
        members = np.eye(len(distinct))[codes]
        values = members[:, 1:] * 2 - 1 if len(distinct) == 2 else members - members.mean(0)
        names = [str(name) if textual else f"{name:.15g}" for name in distinct]
        return Targets(as_tensor(values, "y"), dict(zip(names, counts.tolist(), strict=True)))

    def misclassified(self, predictions: Tensor, truth: Tensor) -> float:
        """The fraction of rows in which these two sets of values name different classes."""
        if truth.shape[1] == 1:
            return float((predictions * truth <= 0).double().mean())
        shares = truth.new_tensor([*(self.classes or {}).values()]) / len(self.values)
        return float(
            ((predictions + shares).argmax(1) != (truth + shares).argmax(1)).double().mean()
        )
