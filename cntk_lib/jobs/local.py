"""Run tasks one after another in this process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cntk_lib.core.inputs import Device
from cntk_lib.jobs.store import Store
from cntk_lib.jobs.task import Piece, Task, Value, everything, is_task_list, perform

Finished = Callable[[Task, Piece], None]


def run_here(tasks: list[Task], store: Store, device: Device, finished: Finished) -> None:
    """Call ``finished`` for each of the tasks, and for each input that had to be read or run."""
    kept: dict[Task, Value] = {}  # inputs that the next task may share
    spent = np.zeros(2)

    def piece_of(task: Task) -> Piece:
        if (piece := store.load(task)) is None:
            arguments = {name: resolved(each) for name, each in task.arguments.items()}
            before = spent.copy()
            piece = perform(task.function, arguments, device)
            piece.times[:] -= spent - before  # lazy inputs ran meanwhile, on their own clocks
            spent[:] += piece.times
            store.save(task, piece)
        finished(task, piece)
        return piece

    def resolved(argument: Any) -> Any:
        if is_task_list(argument):
            return (piece_of(each).value for each in argument)
        if not isinstance(argument, Task):
            return argument
        if argument not in kept:
            kept[argument] = piece_of(argument).value
        return kept[argument]

    for task in tasks:
        for unused in kept.keys() - set(everything([task])):
            del kept[unused]
        piece_of(task)
