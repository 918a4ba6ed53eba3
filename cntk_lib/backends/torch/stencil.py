"""The torch path through one stage, a few offsets at a time. It is differentiable."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import spans
from cntk_lib.maths import recursion
from cntk_lib.maths.recursion import Pair
from cntk_lib.maths.shifts import shift_indices
from cntk_lib.maths.stages import Maps, Stage, StepMaps, box_sum


@dataclass(frozen=True)
class Job:
    """What to compute."""

    ntk: bool
    two_sided: bool  # carry `Pair.far`: some activation is not homogeneous
    paired: bool  # only the pairs (x_i, y_i), so that m = 1

    def bytes_per_site(self, element_size: int) -> int:
        return (32 if self.two_sided else 12) * element_size


class Pooled(NamedTuple):
    """Σ and Θ between pooled pixels, (n, m, cells, cells), in the last units of the maps."""

    nngp: Tensor
    ntk: Tensor | None


@dataclass(frozen=True)
class _Sites:
    """Lays maps out as (n, m, offsets, *grid): x at each pixel p, and y at p + offset."""

    moved: Tensor  # (offsets, pixels): where p + offset is
    aligned: bool  # the only offset is zero
    paired: bool

    def x(self, values: Tensor) -> Tensor:
        return values[:, None, None]

    def y(self, values: Tensor) -> Tensor:
        if self.aligned or values[0].numel() == 1:
            values = values[:, None]
        else:
            values = values.flatten(1)[:, self.moved].unflatten(2, values.shape[1:])
        return values.unsqueeze(1 if self.paired else 0)

    def features(self, x: StepMaps, y: StepMaps) -> tuple[recursion.Features, recursion.Features]:
        return lambda k: self.x(x.features[k]), lambda k: self.y(y.features[k])


def run(stage: Stage, job: Job, x: Maps, y: Maps, entry: Pair | None, policy: Policy) -> Pooled:
    """``entry`` holds standardised moments (n, m, pixels, pixels), unless the maps have pixels."""
    like = x.pooling
    pairs, cells = (len(like), 1 if job.paired else len(y.pooling)), math.prod(stage.pooled)
    totals = [like.new_zeros((*pairs, cells * cells)) for _ in range(1 + job.ntk)]
    shifts, cell = stage.shifts(like.device), stage.cells(stage.pool, like.device)
    size = math.prod(pairs) * like[0].numel() * job.bytes_per_site(like.element_size())
    for part in spans(len(shifts), policy.batch(size, like.device)):
        moved = shift_indices(stage.grid, shifts[part])
        at = _Sites(moved, len(shifts) == 1, job.paired)
        unit = _through_steps(stage, job, at, x, y, entry)
        weights = at.x(x.pooling) * at.y(y.pooling)
        for k, field in enumerate((unit.cosine, unit.ntk)[: len(totals)]):
            if field is None:  # no layer has been trained yet
                continue
            terms = (weights * field).flatten(2)
            if cells == 1:
                totals[k] = totals[k] + terms.sum(2, keepdim=True)
            else:
                totals[k].index_add_(2, (cell * cells + cell[moved]).flatten(), terms)
    nngp, *ntk = (total.unflatten(2, (cells, cells)) / stage.terms for total in totals)
    return Pooled(nngp, ntk[0] if ntk else None)


def _through_steps(
    stage: Stage, job: Job, at: _Sites, x: Maps, y: Maps, entry: Pair | None
) -> Pair:
    unit = None
    if entry is not None:
        pixel = stage.cells((1, 1), at.moved.device)
        unit = entry.map(lambda field: field[:, :, pixel, pixel[at.moved]].unflatten(3, stage.grid))
    for step, left, right in zip(stage.steps, x.steps, y.steps, strict=True):
        if unit is not None:
            pair = recursion.rescaled(unit, at.x(left.inputs), at.y(right.inputs))
        else:
            assert x.pixels is not None
            assert y.pixels is not None
            channels = zip(x.pixels.unbind(1), y.pixels.unbind(1), strict=True)
            terms = (recursion.of_inputs(at.x(u), at.y(v), job.two_sided) for u, v in channels)
            pair = functools.reduce(recursion.added, terms)
        pair = pair.map(functools.partial(box_sum, window=step.window))
        if step.bias_std:
            bias = recursion.of_inputs(at.x(left.bias), at.y(right.bias), job.two_sided)
            pair = recursion.added(pair, bias)
        inverse = at.x(left.inverse) * at.y(right.inverse)
        unit = recursion.standardised(pair, at.x(left.outputs), at.y(right.outputs), inverse)
        del pair, inverse
        if job.ntk and step.trained:
            unit = recursion.trained(unit)
        unit = step.activation.act(unit, *at.features(left, right))
    assert unit is not None
    return unit
