"""Kernels that see a point one patch at a time, with and without shared weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from cntk_lib.backends import choose
from cntk_lib.backends.torch.distances import Cloud
from cntk_lib.core.inputs import ArrayLike, as_points, misfit, whole
from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import Tiling, spans
from cntk_lib.kernels.base import Kernel, Sides, as_kernel
from cntk_lib.kernels.groups import Group, Shifts
from cntk_lib.kernels.isotropic import Isotropic

_COPIES = 4  # of a patch, alive at once while a kernel prepares it
# Differences beat a matrix product up to here, since blank and faint patches are close pairs.
_MOST_DIRECT_COORDINATES = 128
_TERMS_TOGETHER = 256  # a long sum is taken in parts, which keeps float32's rounding error small
_EVALUATIONS_PER_TILE = 2**30  # about a second, so that Ctrl-C and progress stay prompt


@dataclass
class Patched(Kernel):
    """A kernel made from ``base`` on patches, which it sees in the shape (*channels, *size).

    Along each axis a patch starts at pixels 0, stride, 2·stride, …, and wraps around the edge.
    """

    base: Kernel
    size: Sides
    stride: Sides = 1

    def __post_init__(self) -> None:
        as_kernel(self.base, "base")
        self.sides = _per_axis(self.size, "size", 1)
        self.steps = _per_axis(self.stride, "stride", len(self.sides))
        if len(self.steps) != len(self.sides):
            raise ValueError(
                "stride must be one whole number, or one for each axis of size, "
                f"but size is {self.size!r} and stride is {self.stride!r}"
            )

    def patches(self, x: ArrayLike) -> Tensor:
        """The patches of the points x (n, ...), as (n, patches, *channels, *size).

        >>> from cntk_lib import Laplace
        >>> Laplace().local(2).patches([[1, 2, 3]]).tolist()
        [[[1.0, 2.0], [2.0, 3.0], [3.0, 1.0]]]
        """
        x = as_points(x, "x")
        return self._cut(x, self.pixels(x))

    def pixels(self, x: Tensor) -> Tensor:
        """(patches, *size): the pixels of each patch, counted over the flattened space."""
        shape = tuple(x.shape[1:])
        space = shape[-len(self.sides) :]
        if len(space) < len(self.sides) or any(map(int.__gt__, self.sides, space)):
            raise misfit(f"patches of size {self.size!r} must fit in the last axes", shape)
        table = torch.zeros((1, 1), dtype=torch.int64, device="cpu")
        for length, side, step in zip(space, self.sides, self.steps, strict=True):
            pixels = torch.arange(length, device="cpu")
            along = (pixels[::step, None] + pixels[:side]) % length
            table = (length * table[:, None, :, None] + along[:, None]).flatten(2).flatten(0, 1)
        return table.view(-1, *self.sides).to(x.device)

    def _cut(self, x: Tensor, pixels: Tensor) -> Tensor:
        """These patches of each point, as (n, patches, *channels, *size)."""
        axis = x.ndim - len(self.sides)
        flat = x.reshape(-1, math.prod(x.shape[axis:]))
        taken = flat.gather(1, pixels.view(1, -1).expand(len(flat), -1))
        return taken.view(*x.shape[:axis], *pixels.shape).movedim(axis, 1)

    def _patch_bytes(self, x: Tensor) -> int:
        """The working memory of one patch."""
        channels = math.prod(x.shape[1 : x.ndim - len(self.sides)])
        return _COPIES * (channels * math.prod(self.sides) + 1) * x.element_size()

    def _terms(self, x: Tensor, y: Tensor, policy: Policy) -> Iterator[Tiling]:
        """Tilings that add up to Σ_i k(x_i, y_i), for points (n, patches, *channels, *size)."""
        base = self.base
        small = x[0, 0].numel() <= _MOST_DIRECT_COORDINATES
        if isinstance(base, Isotropic) and base.invariant and small:
            clouds = _embedded(base, x, policy), _embedded(base, y, policy)
            if fused := choose.patch_tiling(base.as_profile(), *clouds, policy):
                yield fused
                return
        yield from (base.tiling(x[:, i], y[:, i], policy) for i in range(x.shape[1]))

    def _permutes_patches(self, group: Group) -> bool:
        """Whether the group's elements just take each patch to each other one."""
        return group == Shifts(len(self.sides)) and set(self.steps) == {1}


class Local(Patched):
    """The mean of k(x_i, y_i) over the patches i. See `Kernel.local`.

    >>> from cntk_lib import kernel
    >>> linear = kernel(lambda x, y: x @ y.T)
    >>> linear.local(size=2, stride=2)([[1, 2, 3, 4]], [[1, 1, 0, 0]]).item()
    1.5
    """

    def over(self, group: Group) -> Kernel:
        if self._permutes_patches(group):
            return Convolutional(self.base, self.size)
        return super().over(group)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        pixels, each = self.pixels(x), self._patch_bytes(x)
        inner = policy.within(len(x) * len(y) * len(pixels))

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            total = x.new_zeros(out.shape, dtype=torch.float64)
            for part in spans(out.shape[1], inner.batch(each, x.device)):
                left, right = x[rows], y[cols][part]
                together = inner.batch(each * (len(left) + len(right)), x.device)
                for some in pixels.split(min(together, _TERMS_TOGETHER)):
                    for term in self._terms(self._cut(left, some), self._cut(right, some), inner):
                        total[:, part] += term.block(x, slice(0, len(left)), slice(0, len(right)))
            out.copy_(total.div_(len(pixels)))

        pairs = min(inner.batch(16, x.device), inner.batch(each, x.device) ** 2)
        return Tiling(fill, max(1, min(pairs, _EVALUATIONS_PER_TILE // len(pixels))))

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        pixels = self.pixels(x)
        parts = x.split(policy.batch(len(pixels) * self._patch_bytes(x), x.device))
        values = [self.base.diagonal(self._cut(p, pixels).flatten(0, 1), policy) for p in parts]
        return torch.cat([part.view(-1, len(pixels)).mean(1) for part in values])


class Convolutional(Patched):
    """The mean of k(x_i, y_j) over all pairs of patches i and j. See `Kernel.convolutional`.

    The patches of a plain background are evaluated once, so sparse images cost much less.

    >>> from cntk_lib import kernel
    >>> linear = kernel(lambda x, y: x @ y.T)
    >>> linear.convolutional(size=2, stride=2)([[1, 2, 3, 4]], [[1, 1, 0, 0]]).item()
    2.5
    """

    def over(self, group: Group) -> Kernel:
        return self if self._permutes_patches(group) else super().over(group)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        pixels = self.pixels(x)
        count = len(pixels)
        inner = policy.within(len(x) * len(y) * count**2)
        patches = inner.batch(self._patch_bytes(x), x.device)
        entries = inner.batch(4 * x.element_size(), x.device)
        height = min(math.isqrt(entries), _TERMS_TOGETHER)

        def bags(points: Tensor) -> Iterator["_Bag"]:
            for rows in spans(len(points), max(1, patches // count)):
                for some in pixels.split(patches):
                    yield _Bag.of(self._cut(points[rows], some), rows)

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            total = x.new_zeros(out.shape, dtype=torch.float64)
            for left in bags(x[rows]):
                for right in bags(y[cols]):
                    (base,) = self._terms(left.patches[:, None], right.patches[:, None], inner)
                    for j in spans(len(right.patches), entries // height):
                        # Rows are pooled as they come, and the far fewer columns once.
                        by_row = total.new_zeros(
                            (left.points.stop - left.points.start, j.stop - j.start)
                        )
                        for i in spans(len(left.patches), height):
                            left.add(by_row, base.block(x, i, j), i)
                        right.add(total[left.points, right.points].T, by_row.T.contiguous(), j)
            out.copy_(total.div_(count**2))

        return Tiling(
            fill, max(1, min(inner.batch(16, x.device), _EVALUATIONS_PER_TILE // count**2))
        )

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        return self.diagonal_in_blocks(x, policy, max(1, _TERMS_TOGETHER // len(self.pixels(x))))


@dataclass(frozen=True)
class _Bag:
    """The patches of some points in one list, with the owner and the number of copies of each."""

    points: slice
    patches: Tensor
    owners: Tensor
    copies: Tensor

    @staticmethod
    def of(patches: Tensor, points: slice) -> "_Bag":
        """Patches equal to a point's first, its background, are merged with that one."""
        kept = (patches != patches[:, :1]).flatten(2).any(2)
        if patches.requires_grad:  # each patch needs its own gradient
            kept[:] = True
        kept[:, 0] = True
        copies = kept.to(patches.dtype)
        copies[:, 0] += (~kept).sum(1)
        owners, places = kept.nonzero().T
        return _Bag(points, patches[owners, places], owners, copies[owners, places])

    def add(self, sums: Tensor, block: Tensor, some: slice) -> None:
        """Add the block's rows, one for each of ``some`` patches, to their owners' sums."""
        owners = self.owners[some]
        first, stop = int(owners[0]), int(owners[-1]) + 1
        pooling = torch.sparse_coo_tensor(
            torch.stack([owners - first, torch.arange(len(block), device=block.device)]),
            self.copies[some].to(block.dtype),
            (stop - first, len(block)),
            check_invariants=False,
            is_coalesced=True,
        )
        sums[first:stop].add_(torch.sparse.mm(pooling, block))


def _per_axis(value: Sides, name: str, axes: int) -> tuple[int, ...]:
    if not isinstance(value, tuple | list) or not value:
        return (whole(value, name),) * axes  # type: ignore[arg-type]
    return tuple(whole(each, f"each of {name}") for each in value)


def _embedded(base: Isotropic, patches: Tensor, policy: Policy) -> Cloud:
    cloud = base.embed(patches.flatten(0, 1).flatten(1), policy)
    weights = None if cloud.weights is None else cloud.weights.view(patches.shape[:2])
    return Cloud(cloud.points.unflatten(0, patches.shape[:2]), weights)
