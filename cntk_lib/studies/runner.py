"""Run a study, or estimate what running it would take."""

import copy
import os
import timeit
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cntk_lib.core import memory
from cntk_lib.core.inputs import Device, as_device, whole
from cntk_lib.core.tiles import progress
from cntk_lib.curve import Curve
from cntk_lib.jobs.cluster import run_on_cluster
from cntk_lib.jobs.local import run_here
from cntk_lib.jobs.store import Store
from cntk_lib.jobs.task import Piece, Task, everything
from cntk_lib.studies import provenance, registry
from cntk_lib.studies.result import Result

Folder = str | os.PathLike[str] | None


def run(
    name: str,
    scale: str | None = None,
    seed: int = 0,
    device: Device = None,
    *,
    store: Folder = None,
    scheduler: str | None = None,
    **changes: Any,
) -> Result:
    """Run a study at ``scale``: by default the one that ``CNTK_SCALE`` names, or else "quick".

    Finished tasks are kept in the folder ``store``, if one is given, and a later run takes them
    from there. With ``scheduler``, the address of a Dask scheduler, the tasks run on its workers.
    Other keywords replace parameters of the scale, as in ``run(name, repeats=10)``.
    """
    scale, parameters, tasks = _plan(name, scale, seed, changes)
    shelf, wanted = Store(store), set(tasks)
    to_do = set(everything(tasks, skip=shelf.has))
    values: dict[Task, Any] = {}
    times: dict[Task, np.ndarray] = {}
    if not scheduler:
        device = as_device(device)
        needed = int(max((task.memory for task in to_do), default=0))
        memory.require(needed, device, f"{name} at {scale} scale", "Lower its sizes.")

    with progress(sum(task.stored for task in to_do), name, "tasks") as bar:

        def finished(task: Task, piece: Piece) -> None:
            bar.update(task.stored and task in to_do and task not in times)
            times[task] = piece.times
            if task in wanted:
                values[task] = piece.value

        if scheduler:
            run_on_cluster(tasks, shelf, device, finished, scheduler)
            machine: dict[str, Any] = {"hardware": "a Dask cluster"}
        else:
            run_here(tasks, shelf, device, finished)
            used = as_device(device)
            machine = {
                "hardware": provenance.hardware(used),
                "peak_bytes": provenance.peak_bytes(used),
            }

    # Inputs that an earlier run used up were not read this time, but they took time all the same.
    for task in everything(tasks):
        if task not in times and (piece := shelf.load(task)) is not None:
            times[task] = piece.times
    seconds, cpu_seconds = sum(times.values(), np.zeros(2)).tolist()
    settings = "".join(f" --set {key}={_compact(value)}" for key, value in changes.items())
    origin = {
        "command": f"cntk-lib run {name} --scale {scale} --seed {seed}{settings}",
        "commit": provenance.commit(),
        "torch": torch.__version__,
        "cpu_seconds": cpu_seconds,
        **machine,
    }
    curves = _stacked([values[task] for task in tasks])
    return Result(name, scale, parameters, seed, curves, seconds, origin)


@dataclass(frozen=True)
class Forecast:
    """What is left of a run: its tasks, and roughly their seconds and peak bytes."""

    tasks: int
    finished: int
    seconds: float
    memory: float


def forecast(
    name: str,
    scale: str | None = None,
    seed: int = 0,
    device: Device = None,
    *,
    store: Folder = None,
    **changes: Any,
) -> Forecast:
    """Estimate `run` from its operation counts and the speed of a matrix product on the device."""
    tasks, device = _plan(name, scale, seed, changes)[2], as_device(device)
    to_do = everything(tasks, skip=Store(store).has)
    side = 1024 if device.type == "cpu" else 4096
    matrix = torch.ones(side, side, dtype=torch.float64, device=device)
    seconds = min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1, repeat=5))
    total = sum(task.stored for task in everything(tasks))
    return Forecast(
        tasks=total,
        finished=total - sum(task.stored for task in to_do),
        seconds=sum(task.flops for task in to_do) * seconds / (2 * side**3),
        memory=max((task.memory for task in to_do), default=0),
    )


def _plan(
    name: str, scale: str | None, seed: int, changes: dict[str, Any]
) -> tuple[str, dict[str, Any], list[Task]]:
    study = registry.find(name)
    source = "scale" if scale else "CNTK_SCALE"
    scale = scale or os.environ.get("CNTK_SCALE") or "quick"
    if scale not in study.scales:
        raise ValueError(f"{source} must be {' or '.join(study.scales)}, not {scale!r}")
    if unknown := changes.keys() - study.scales[scale].keys():
        known = ", ".join(study.scales[scale])
        raise ValueError(f"{name} has no parameter {min(unknown)!r}; it has {known}")
    parameters = copy.deepcopy(study.scales[scale] | changes)
    if not (tasks := study.plan(**parameters, seed=whole(seed, "seed", 0))):
        raise ValueError(f"{name} has nothing to do with {changes}")
    return scale, parameters, tasks


def _compact(value: Any) -> str:
    """A parameter as ``--set`` reads it."""
    return ",".join(map(str, value)) if np.ndim(value) else str(value)


def _stacked(repeats: list[dict[str, Curve]]) -> dict[str, Curve]:
    by_name: dict[str, list[Curve]] = {}
    for curves in repeats:
        for name, curve in curves.items():
            by_name.setdefault(name, []).append(curve)
    return {
        name: Curve(rows[0].sizes, np.concatenate([row.errors for row in rows]))
        for name, rows in by_name.items()
    }
