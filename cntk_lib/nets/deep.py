"""Run a network's stages over the tiles of a Gram matrix."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cntk_lib.backends import choose
from cntk_lib.backends.llvm import stencil_cpu
from cntk_lib.backends.torch import stencil
from cntk_lib.backends.torch.distances import Cloud
from cntk_lib.backends.torch.stencil import Job, Pooled
from cntk_lib.core import memory
from cntk_lib.core.inputs import refuse_overflow
from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import NoRoutine, Tiling, spans
from cntk_lib.kernels.isotropic import ReluNTK
from cntk_lib.maths import formulas, stages
from cntk_lib.maths.formulas import Profile, root
from cntk_lib.maths.recursion import Pair, reciprocal
from cntk_lib.maths.stages import Maps
from cntk_lib.nets import ranges
from cntk_lib.nets.plan import Plan

# Pooling gives E[uv], not E(u − v)², so a gap this small is rounding, and the points are equal.
_ROUNDING = 8 * torch.finfo(torch.float64).eps
_POOLED_BYTES = 96  # for each pair of pooled pixels, with temporaries
_UPDATES_PER_TILE = 2**30  # about a second, so that Ctrl-C and progress stay prompt
_AGAINST_OVERFLOW = "lower weight_std, use fewer layers, or rescale the points"


@dataclass(frozen=True)
class _Points:
    """Images (n, channels, height, width), or else the directions that a first Dense sees."""

    images: Tensor | None
    directions: Tensor | None
    deviations: list[Tensor]  # (n, height, width) at the input of each stage

    def __getitem__(self, rows: slice) -> "_Points":
        images = None if self.images is None else self.images[rows]
        return _Points(images, None, [each[rows] for each in self.deviations])


class Deep:
    """The kernel of any network, between the points x and y, or on its diagonal if y is None."""

    def __init__(self, plan: Plan, ntk: bool, x: Tensor, y: Tensor | None, policy: Policy) -> None:
        self.plan, self.x, self.y, self.policy = plan, x, y, policy
        activations = {step.activation for stage in plan.stages for step in stage.steps}
        self.job = Job(ntk, not all(each.homogeneous for each in activations), paired=y is None)
        # In float32 the rounding of a pooled E[uv] would be a visible angle.
        single = len(plan.stages) == 1 and all(each.fusible for each in activations)
        self.dtype = x.dtype if single else torch.float64

        pooled = _POOLED_BYTES * max(math.prod(stage.pooled) for stage in plan.stages) ** 2
        instead = "Use smaller images, or larger pooling windows."
        memory.require(pooled, x.device, "The kernel between one pair's pooled pixels", instead)
        # A block of k × k pairs has the maps of 2k points. They share the budget.
        maps = sum(stage.bytes_of_maps for stage in plan.stages)
        budget = policy.budget(x.device)
        side = (math.isqrt(maps**2 + pooled * budget) - maps) // pooled
        self.most_points = max(1, side, budget // (16 * maps))
        self.most_pairs = max(1, (budget - 2 * self.most_points * maps) // pooled)
        updates = sum(stage.sites * len(stage.steps) for stage in plan.stages)
        work, inputs = (updates * len(x), [x]) if y is None else (updates * len(x) * len(y), [x, y])
        self.lanes = (
            choose.fused(lambda: self._lanes(pooled + 2 * maps), work, policy, *inputs) or 0
        )
        if self.lanes:
            # A vector for each thread, as far as there is ample room for them.
            counts = range(min(torch.get_num_threads(), self.lanes), 1, -1)
            ample = (n for n in counts if policy.allows(4 * n * self.lanes * pooled, x.device))
            self.most_points = max(self.most_points, self.lanes)
            self.most_pairs = max(self.most_pairs, self.lanes * next(ample, 1))
            side = min(math.isqrt(_UPDATES_PER_TILE // updates), 1024)
            self.tile = self._whole_vectors(side) ** 2
        else:
            sites = max(stage.sites for stage in plan.stages)
            size = sites * self.job.bytes_per_site(self.dtype.itemsize)
            self.tile = self.most_pairs = min(self.most_pairs, policy.batch(size, x.device))

    def _lanes(self, bytes_each: int) -> int:
        """How many pairs the fused code takes at once."""
        if self.x.device.type != "cpu":
            raise NoRoutine("deep networks have that only on the CPU")
        lanes = stencil_cpu.lanes(self.plan.stages, self.dtype)
        if not self.policy.allows(lanes * bytes_each, self.x.device):
            raise NoRoutine(
                f"that needs memory={math.ceil(lanes * bytes_each / self.policy.share):,}"
            )
        return lanes

    def _whole_vectors(self, count: int) -> int:
        return max(self.lanes, count - count % self.lanes) if self.lanes else count

    def tiling(self) -> Tiling:
        assert self.y is not None
        left = self._prepare(self.x, "x")
        right = left if self.y is self.x else self._prepare(self.y, "y")
        angles = []
        if left.directions is not None and right.directions is not None:
            x = Cloud(left.directions)
            y = x if right is left else Cloud(right.directions)
            # Near the antipode π − θ would be all rounding, so measure it as the angle to −y.
            others = [y, Cloud(-y.points)] if self.job.two_sided else [y]
            profile = Profile(formulas.bare_angle, angular=True)
            angles = [choose.tiling(profile, x, each, self.policy) for each in others]

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            x, y = left[rows], right[cols]
            between = [out.new_empty(out.shape, dtype=self.dtype) for _ in angles]
            for tiling, block in zip(angles, between, strict=True):
                tiling.cover(block, rows, cols)
            if out.shape[1] < min(len(out), self.lanes):  # the lanes need the longer side
                self._blocks(out.T, y, x, [block.T for block in between])
            else:
                self._blocks(out, x, y, between)
            refuse_overflow(out, "the kernel", _AGAINST_OVERFLOW, rows.start)

        return Tiling(fill, min(self.tile, self.most_pairs) if angles else self.tile)

    def _blocks(self, out: Tensor, x: _Points, y: _Points, angles: list[Tensor]) -> None:
        """Fill a tile in blocks whose maps and pooled kernels fit in the budget."""
        height = min(len(out), self.most_points, math.isqrt(self.most_pairs))
        width = self._whole_vectors(min(self.most_points, self.most_pairs // height))
        for rows in spans(len(out), min(self.most_points, self.most_pairs // width)):
            left = self._all_maps(x[rows])
            for cols in spans(out.shape[1], width):
                between = [each[rows, cols] for each in angles]
                out[rows, cols] = self._entries(left, self._all_maps(y[cols]), between)

    def diagonal(self) -> Tensor:
        points, out = self._prepare(self.x, "x"), self.x.new_empty(len(self.x), 1)
        for rows in spans(len(out), self._most_diagonal_entries()):
            maps = self._all_maps(points[rows])
            zeros = out.new_zeros(out[rows].shape, dtype=self.dtype)
            angles = [zeros, zeros + math.pi][: 1 + self.job.two_sided]
            out[rows] = self._entries(maps, maps, angles if points.images is None else [])
        return refuse_overflow(out[:, 0], "the kernel", _AGAINST_OVERFLOW)

    def _most_diagonal_entries(self) -> int:
        return self._whole_vectors(min(self.most_points, self.most_pairs, self.tile))

    def _prepare(self, x: Tensor, name: str) -> _Points:
        """Each point's variance at the input of every stage, which needs its kernel with itself."""
        first, count = self.plan.first, len(self.plan.stages)
        for layer in self.plan.opening:
            x = layer.apply(x.double())
        if not first.window:
            scaled = x.flatten(1).to(self.dtype) * (first.weight_std / math.sqrt(x[0].numel()))
            cloud = ReluNTK(first.bias_std).embed(scaled, self.policy)
            assert cloud.weights is not None
            points = _Points(None, cloud.points, [cloud.weights.double()[:, None, None]])
        else:
            points = _Points(x if x.ndim == 4 else x[:, :, None], None, [])
        job, parts = replace(self.job, ntk=False, paired=True), []
        for rows in spans(len(x), self._most_diagonal_entries() if count > 1 else self.most_points):
            some, units, entry = points[rows], [], None
            if some.images is not None:
                some.deviations.append(stages.pixel_deviations(some.images.double()))
            for k, stage in enumerate(self.plan.stages):
                maps = self._maps(k, some)
                units.append(maps.units)
                if k + 1 < count:
                    pooled = self._run(k, job, maps, maps, entry)
                    std = root(pooled.nngp[:, 0].diagonal(dim1=1, dim2=2).clamp(min=0))
                    some.deviations.append((std * maps.units[:, -1:]).unflatten(1, stage.pooled))
                    entry = _standardised(pooled, job, std, std)
            ranges.check(self.plan, units, self.x.dtype, name, rows.start)
            parts.append(some.deviations)
        return replace(points, deviations=[torch.cat(each) for each in zip(*parts, strict=True)])

    def _maps(self, k: int, points: _Points) -> Maps:
        images = None if k or points.images is None else points.images.double()
        return stages.maps(self.plan.stages[k], points.deviations[k], images, self.dtype)

    def _all_maps(self, points: _Points) -> list[Maps]:
        return [self._maps(k, points) for k in range(len(self.plan.stages))]

    def _run(self, k: int, job: Job, x: Maps, y: Maps, entry: Pair | None) -> Pooled:
        if self.lanes:
            return stencil_cpu.run(self.plan.stages[k], job, x, y, entry, self.lanes)
        return stencil.run(self.plan.stages[k], job, x, y, entry, self.policy)

    def _entries(self, x: list[Maps], y: list[Maps], angles: list[Tensor]) -> Tensor:
        """``angles`` are those from x to y and perhaps to −y, if the first layer is dense."""
        job, chords = self.job, [2 * (each[:, :, None, None] / 2).sin() for each in angles]
        entry = Pair(*(chord.square() for chord in chords)) if angles else None
        pooled = self._run(0, job, x[0], y[0], entry)
        for k in range(1, len(x)):
            entry = _standardised(
                pooled, job, *(_pooled_std(*each[k - 1 : k + 1]) for each in (x, y))
            )
            pooled = self._run(k, job, x[k], y[k], entry)

        # Through the linear readout, Σ ← w²Σ + b² and Θ ← w²Θ + Σ.
        gain, nngp_bias, ntk_bias = 1.0, 0.0, 0.0
        for step in self.plan.readout:
            square = step.weight_std * step.weight_std
            gain, nngp_bias = gain * step.weight_std, square * nngp_bias + step.bias_std**2
            ntk_bias = square * ntk_bias + step.trained * nngp_bias
        values = pooled.nngp
        if pooled.ntk is not None:
            values = torch.add(pooled.ntk, values, alpha=sum(s.trained for s in self.plan.readout))
        a, b = ((gain * maps[-1].units[:, -1:]).to(self.dtype) for maps in (x, y))
        values = values[:, :, 0, 0] * (a * (b if job.paired else b.T))
        return values + (ntk_bias if job.ntk else nngp_bias)


def _pooled_std(before: Maps, after: Maps) -> Tensor:
    """The deviations (n, cells) between two stages, in the units of the pooled kernel."""
    unit = before.units[:, -1:]
    return after.deviations.flatten(1) / unit.masked_fill(unit == 0, 1)


def _standardised(pooled: Pooled, job: Job, x_std: Tensor, y_std: Tensor) -> Pair:
    x, y = (reciprocal(std, torch.float64) for std in (x_std, y_std))
    inverse = x[:, None, :, None] * y[:, None].unsqueeze(1 if job.paired else 0)

    def gap(sign: int) -> Tensor:
        squares = torch.addcmul(inverse.new_full((), 2), pooled.nngp, inverse, value=2 * sign)
        return squares.clamp_(max=4).masked_fill_(squares < _ROUNDING, 0)

    far = gap(1) if job.two_sided else None
    return Pair(gap(-1), far, None if pooled.ntk is None else pooled.ntk * inverse)
