"""`Averaged`: the mean of any kernel over a group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import Tiling, spans
from cntk_lib.kernels.base import DIAGONAL_BLOCK, Kernel, as_kernel
from cntk_lib.kernels.groups import Group, Shifts
from cntk_lib.kernels.isotropic import Isotropic


@dataclass
class Averaged(Kernel):
    """The mean of k(gx, hy) over a group, by evaluating k on the moved points.

    For an invariant k, k(gx, hy) = k(x, g⁻¹hy), so one sum over the maps g⁻¹h gives the same. An
    `Isotropic` k takes all the shifts in a group at once, from one cross-correlation for each pair.
    """

    base: Kernel
    group: Group

    def __post_init__(self) -> None:
        as_kernel(self.base, "base")
        if not isinstance(self.group, Group):
            raise TypeError(f"group must be a group, such as Shifts(), not {self.group!r}")

    def over(self, group: Group) -> Kernel:
        return self if group == self.group and group.closed else Averaged(self, group)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        if isinstance(self.base, Isotropic) and (space := self._only_shifts(x)):
            return self.base.tiling(x, y, policy, space)
        base, moves, left_order, order, shares = self._terms(x.shape[1:])
        # Half of the budget is for moved copies and their Gram matrix, half for the base kernel.
        inner = policy.within(len(x) * len(y) * left_order * order)
        copies = min(1024, max(1, inner.budget(x.device) // (8 * x[0].nbytes)))

        def batches(points: Tensor, count: int) -> Iterator[tuple[slice, slice, Tensor]]:
            for some in spans(len(points), max(1, copies // count)):
                for elements in spans(count, copies):
                    # With the elements outermost, summing over them adds whole rows.
                    yield some, elements, moves.moved(points[some], elements).transpose(0, 1)

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            total = x.new_zeros(out.shape, dtype=torch.float64)
            for i, _, left in batches(x[rows], left_order):
                for j, h, right in batches(y[cols], order):
                    block = base.gram(left.flatten(0, 1), right.flatten(0, 1), inner)
                    block = block.view(*left.shape[:2], *right.shape[:2])
                    if shares is not None:
                        block = block * (order * shares[h, None]).to(block)
                    total[i, j] += block.sum((0, 2))
            out.copy_(total / (left_order * order))

        return Tiling(fill, max(1, copies**2 // (left_order * order)))

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        if isinstance(self.base, Isotropic) and (space := self._only_shifts(x)):
            return self.base.diagonal(x, policy, space)
        side = max(1, DIAGONAL_BLOCK**2 // self.group.order(x.shape[1:]))
        return self.diagonal_in_blocks(x, policy, min(side, DIAGONAL_BLOCK))

    def _only_shifts(self, x: Tensor) -> tuple[int, ...]:
        """The shifted axes, if one sum over their shifts is the whole mean."""
        if type(self.group) is Shifts and self.base.invariant:
            return self.group.space(x.shape[1:])
        return ()

    def _terms(self, shape: Sequence[int]) -> tuple[Kernel, Group, int, int, Tensor | None]:
        """A kernel, maps, how many of them move x and y, and the weights of y's if unequal."""
        apart, moves = self.group.split(shape)
        base = self.base if apart is None else self.base.averaged(apart)
        if self.base.invariant and (apart is None or self.group.closed):
            moves, shares = moves.differences(shape)
            return base, moves, 1, moves.order(shape), shares
        return base, moves, moves.order(shape), moves.order(shape), None
