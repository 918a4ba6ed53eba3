"""Lay a stage's maps out for its fused routine, and share the pairs among the threads."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cntk_lib.backends.llvm import jit
from cntk_lib.backends.llvm.stencil_layout import Design, Run
from cntk_lib.backends.llvm.stencil_routine import stage_sums
from cntk_lib.backends.torch.stencil import Job, Pooled
from cntk_lib.core.tiles import NoRoutine, spans
from cntk_lib.maths.recursion import Pair
from cntk_lib.maths.stages import Maps, Stage

_MOST_RUNS = 24  # the time to compile grows with the kinds of step, though not with their repeats
_TASKS_PER_THREAD = 8


def lanes(stages: Sequence[Stage], dtype: torch.dtype) -> int:
    """How many pairs to take at once."""
    if not all(step.activation.fusible for stage in stages for step in stage.steps):
        raise NoRoutine("there is none for an Activation")
    if any(len(_runs(stage)) > _MOST_RUNS for stage in stages):
        raise NoRoutine(f"more than {_MOST_RUNS} kinds of layer would take too long to compile")
    # Without a row of pixels to work on while it waits for a result, the CPU needs more pairs.
    return jit.native_lanes(dtype) * (4 if stages[0].grid == (1, 1) else 1)


def _runs(stage: Stage) -> tuple[Run, ...]:
    kinds = [(step.window, step.trained, step.activation, step.acute) for step in stage.steps]
    runs = [Run(*kind, len(list(same))) for kind, same in itertools.groupby(kinds[:-1])]
    return *runs, Run(*kinds[-1], 1)


def run(stage: Stage, job: Job, x: Maps, y: Maps, entry: Pair | None, lanes: int) -> Pooled:
    """Like `stencil.run`."""
    channels, cells = 0 if x.pixels is None else x.pixels.shape[1], math.prod(stage.pooled)
    design, cpu = (
        Design(job, stage.space, stage.grid, _runs(stage), channels, cells, lanes),
        x.pooling.device,
    )
    left = _numbers(design, x)
    right = _in_lanes((left if y is x else _numbers(design, y))[None], lanes)
    rows, columns, groups = 1 if job.paired else len(left), len(y.pooling), right.shape[1]
    if job.paired:
        left = _in_lanes(left[None], lanes)
    moments = left.new_empty(0)
    if entry is not None:
        kept = itertools.compress(entry, design.fields[:3])
        moments = torch.stack([torch.zeros_like(entry.near) if f is None else f for f in kept], -1)
        moments = _in_lanes(moments.transpose(0, 1) if job.paired else moments, lanes)
    out = left.new_zeros((rows, groups, cells, cells, 1 + job.ntk, lanes), dtype=torch.float64)
    shifts = stage.shifts(cpu)
    sources, cell = stage.cells((1, 1), cpu), stage.cells(stage.pool, cpu)

    def work(tasks: slice) -> int:
        return stage_sums(
            design,
            x=left,
            y=right,
            entry=moments,
            out=out,
            work=left.new_empty(design.work),
            shifts=shifts,
            shift_count=len(shifts),
            sources=sources,
            pixels=math.prod(stage.space),
            cell=cell,
            groups=groups,
            row_count=rows,
            start=tasks.start,
            stop=tasks.stop,
        )

    pieces = _TASKS_PER_THREAD * torch.get_num_threads()
    jit.in_parallel(work, spans(rows * groups, -(-rows * groups // pieces)))
    out = out.div_(stage.terms).movedim(-1, 2).flatten(1, 2)[:, :columns].to(left.dtype)
    nngp, *ntk = (out.transpose(0, 1) if job.paired else out).unbind(-1)
    return Pooled(nngp, ntk[0] if ntk else None)


def _numbers(design: Design, maps: Maps) -> Tensor:
    """Each image's numbers, in the order that the routine reads them."""
    slots = [
        maps.pooling,
        *([maps.steps[0].inputs] if maps.pixels is None else maps.pixels.unbind(1)),
    ]
    following = [*(step.inputs for step in maps.steps[1:]), maps.pooling]
    for step, inputs in zip(maps.steps, following, strict=True):
        filled = [step.outputs, step.inverse, inputs, *step.features]
        slots += filled + [inputs] * (design.slots - len(filled))
    return torch.cat([each.flatten(1) for each in (*slots, *(step.bias for step in maps.steps))], 1)


def _in_lanes(values: Tensor, lanes: int) -> Tensor:
    """(n, m, ...) as (n, groups, ..., lanes), with zeros in the lanes that are left over."""
    n, m, *shape = values.shape
    out = values.new_empty((n, -(-m // lanes), *shape, lanes))
    by_lane, (whole, extra) = out.movedim(-1, 2), divmod(m, lanes)
    by_lane[:, :whole] = values[:, : m - extra].unflatten(1, (whole, lanes))
    if extra:
        by_lane[:, whole, :extra], by_lane[:, whole, extra:] = values[:, m - extra :], 0
    return out
