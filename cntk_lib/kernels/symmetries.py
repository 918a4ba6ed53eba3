"""Symmetries besides the cyclic shifts: permutations, signs, mirrors, turns and small shifts."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cntk_lib.core.inputs import misfit, whole
from cntk_lib.kernels.groups import Generated, Group, Shifts, last_axes
from cntk_lib.maths import tables


@dataclass(frozen=True)
class Permutations(Generated):
    """(gx)_i = x_g[i], for every permutation g that the ``generators`` make in any combination.

    Each generator lists 0 … n − 1 in some order. It rearranges the last axes that together have
    n entries, counted row by row. Axes before these are channels, which move together.

    >>> Permutations([[1, 0, 2]]).orbit([[7, 8, 9]]).tolist()
    [[[7.0, 8.0, 9.0], [8.0, 7.0, 9.0]]]
    >>> Permutations([[1, 2, 0], [1, 0, 2]]).order((3,))
    6
    """

    generators: Sequence[Sequence[int]]

    def __post_init__(self) -> None:
        try:
            rows = np.asarray(self.generators)
        except ValueError:
            raise ValueError("generators must all have the same length") from None
        if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "iu":
            raise ValueError(
                "generators must be a list of lists of whole numbers, such as [[1, 0, 2]], "
                f"not {self.generators!r}"
            )
        if (wrong := (np.sort(rows) != np.arange(rows.shape[1])).any(1)).any():
            raise ValueError(
                f"each of generators must list 0 to {rows.shape[1] - 1} once, "
                f"but row {wrong.argmax()} does not"
            )
        object.__setattr__(self, "generators", tuple(map(tuple, rows.tolist())))

    def __repr__(self) -> str:
        rows = np.array2string(np.array(self.generators), separator=", ", threshold=40)
        return f"Permutations({' '.join(rows.split())})"

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        length = len(self.generators[0])
        if length not in np.cumprod(shape[::-1]):
            raise misfit(f"the generators permute {length} entries", shape)
        point = tables.identity(shape).reshape(-1, length)
        return [point[:, list(generator)] for generator in self.generators]


@dataclass(frozen=True)
class SignFlips(Generated):
    """x_i → ±x_i, with a sign for each coordinate: 2^d elements. With ``together``, x → ±x.

    >>> SignFlips().order((3,)), SignFlips(together=True).orbit([[1, 2]]).tolist()
    (8, [[[1.0, 2.0], [-1.0, -2.0]]])
    """

    together: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.together, bool):
            raise ValueError(f"together must be True or False, not {self.together!r}")

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        point = tables.identity(shape).ravel()
        if self.together:
            return [-point]
        tables.require(2 ** len(point), len(point), self)
        return [np.where(point == flipped, -point, point) for flipped in point]


@dataclass(frozen=True)
class Reflections(Generated):
    """Each of the last ``dims`` axes, reversed or not: 2^dims elements.

    On images, ``dims=1`` swaps left and right, and ``dims=2`` also top and bottom.

    >>> Reflections().orbit([[0, 1, 2]]).tolist()
    [[[0.0, 1.0, 2.0], [2.0, 1.0, 0.0]]]
    """

    dims: int = 1

    def __post_init__(self) -> None:
        whole(self.dims, "dims")

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        last_axes(shape, self.dims, f"{self} reverses")
        return [np.flip(tables.identity(shape), axis) for axis in range(-self.dims, 0)]


@dataclass(frozen=True)
class QuarterTurns(Generated):
    """The four turns of a square image by multiples of 90°. Earlier axes are channels.

    >>> QuarterTurns().orbit([[[1, 2], [3, 4]]])[0, 1].tolist()
    [[2.0, 4.0], [1.0, 3.0]]
    """

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        height, width = last_axes(shape, 2, f"{self} turns")
        if height != width:
            raise misfit(f"{self} needs square images", shape)
        return [np.rot90(tables.identity(shape), axes=(-2, -1))]


@dataclass(frozen=True)
class ShiftWindow(Group):
    """The cyclic shifts by at most ``reach`` pixels along each of the last ``dims`` axes.

    This is not a group, since two small shifts can add up to a large one. So the average is the
    double sum over k(t_a x, t_b y): a kernel that small shifts change only a little. Regression
    with it is not the same as regression on shifted copies.

    In a product, the window's shifts follow the group of all the other factors, so the average
    is exactly invariant under those. Next to `Shifts` of the same axes a window adds nothing.

    >>> ShiftWindow(reach=1).orbit([[0, 1, 2, 3]]).tolist()
    [[[0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 3.0, 0.0], [3.0, 0.0, 1.0, 2.0]]]
    """

    reach: int
    dims: int = 1

    closed = False

    def __post_init__(self) -> None:
        whole(self.reach, "reach", 0)
        whole(self.dims, "dims")

    def order(self, shape: Sequence[int]) -> int:
        return math.prod(int(inside.sum()) for inside in self._inside(shape))

    def act(self, x: Tensor, elements: slice) -> Tensor:
        return Shifts(self.dims).move(x, torch.from_numpy(self._numbers(x.shape[1:])[elements]))

    def differences(self, shape: Sequence[int]) -> tuple[Group, Tensor]:
        # The double sum has only (4·reach + 1)^dims different terms, with triangular weights.
        wider = ShiftWindow(2 * self.reach, self.dims)
        overlaps = [
            np.array([(inside & np.roll(inside, a)).sum() for a in range(len(inside))])
            for inside in self._inside(shape)
        ]
        counts = functools.reduce(np.kron, overlaps)[wider._numbers(shape)]
        return wider, torch.from_numpy(counts / counts.sum())

    def __mul__(self, other: Group) -> Group:
        if not isinstance(other, Group):
            return NotImplemented
        shifts = other.shifts()
        return other if shifts and shifts.dims >= self.dims else Windowed(self, other)

    __rmul__ = __mul__

    def _inside(self, shape: Sequence[int]) -> list[np.ndarray]:
        """For each axis, which of its shifts are within reach."""
        offsets = map(np.arange, last_axes(shape, self.dims, f"{self} shifts"))
        return [np.minimum(a, len(a) - a) <= self.reach for a in offsets]

    def _numbers(self, shape: Sequence[int]) -> np.ndarray:
        """The elements, as `Shifts` numbers them."""
        return np.flatnonzero(functools.reduce(np.kron, self._inside(shape)))


@dataclass(frozen=True, repr=False)
class Windowed(Group):
    """x → t_a(g(x)), for each shift t_a of a window and each of the ``other`` maps g."""

    window: ShiftWindow
    other: Group

    closed = False

    def __repr__(self) -> str:
        return f"{self.window!r} * {self.other!r}"

    def order(self, shape: Sequence[int]) -> int:
        return self.window.order(shape) * self.other.order(shape)

    def act(self, x: Tensor, elements: slice) -> Tensor:
        count = self.window.order(x.shape[1:])
        first, last = elements.start // count, (elements.stop - 1) // count
        moved = self.other.moved(x, slice(first, last + 1))
        copies = self.window.act(moved.flatten(0, 1), slice(0, count))
        copies = copies.reshape(len(x), moved.shape[1] * count, *x.shape[1:])
        return copies[:, elements.start - first * count : elements.stop - first * count]

    def split(self, shape: Sequence[int]) -> tuple[Group, Group]:
        return self.window, self.other

    def __mul__(self, other: Group) -> Group:
        return self.window * (self.other * other) if isinstance(other, Group) else NotImplemented

    __rmul__ = __mul__
