"""`Study`: what a recipe must provide, and helpers for its scales and its plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.figure import Figure

from cntk_lib.core.inputs import whole
from cntk_lib.jobs.task import Task
from cntk_lib.studies.result import Result


@dataclass(frozen=True)
class Study:
    """``plan(**scales[scale], seed=…)`` lists the tasks; the rest shows their result.

    Each task gives named curves. Curves of one name are repeats, and are stacked in that order.
    """

    summary: str
    scales: dict[str, dict[str, Any]]
    plan: Callable[..., list[Task]]
    report: Callable[[Result], str]
    draw: Callable[[Result], Figure]


@dataclass(frozen=True)
class ByScale:
    """A parameter that differs between the two scales."""

    quick: Any
    full: Any


def scales(**parameters: Any) -> dict[str, dict[str, Any]]:
    """Both scales, from one table of parameters.

    >>> scales(dim=3, repeats=ByScale(quick=4, full=100))
    {'quick': {'dim': 3, 'repeats': 4}, 'full': {'dim': 3, 'repeats': 100}}
    """
    both = {k: v if isinstance(v, ByScale) else ByScale(v, v) for k, v in parameters.items()}
    return {scale: {k: getattr(v, scale) for k, v in both.items()} for scale in ("quick", "full")}


def doublings(first: int, last: int) -> list[int]:
    """``first``, twice that, and so on up to ``last``.

    >>> doublings(3, 24)
    [3, 6, 12, 24]
    """
    return [first * 2**k for k in range((last // first).bit_length())]


def each_repeat(jobs: list[Task], repeats: int, **shared: Any) -> list[Task]:
    """All the jobs once for each repeat, with ``repeat`` and ``shared`` among their arguments."""
    return [
        replace(job, arguments={**job.arguments, **shared, "repeat": repeat})
        for repeat in range(whole(repeats, "repeats"))
        for job in jobs
    ]
