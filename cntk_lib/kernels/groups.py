"""Finite groups that act on points: the shifts, groups from generators, and products."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cntk_lib.core import memory
from cntk_lib.core.inputs import ArrayLike, as_points, misfit, whole
from cntk_lib.core.portable import mapped
from cntk_lib.maths import tables
from cntk_lib.maths.shifts import shifted_copies


class Group(ABC):
    """A finite group of maps that permute the coordinates of a point or flip their signs.

    ``a * b`` is the smallest group that contains both. To make your own, subclass this and write
    `order` and `act`. Its maps may be any rotations or reflections if it is used alone, and with
    kernels that none of them changes, such as `Laplace` and `ReluNTK`.

    >>> from cntk_lib import QuarterTurns, Reflections
    >>> (Shifts(dims=2) * QuarterTurns() * Reflections(dims=2)).order((36, 36))
    10368
    """

    #: Whether two maps in a row always make another of the maps. A `ShiftWindow`'s do not.
    closed = True

    @abstractmethod
    def order(self, shape: Sequence[int]) -> int:
        """The number of elements, on points of this shape."""

    @abstractmethod
    def act(self, x: Tensor, elements: slice) -> Tensor:
        """The points (n, ...) under a range of the elements, as (n, elements, ...).

        Element 0 is the identity.
        """

    def orbit(self, x: ArrayLike) -> Tensor:
        """The points (n, ...) under every element, as (n, order, ...)."""
        x = as_points(x, "x")
        order = self.order(x.shape[1:])
        what = f"{order:,} copies of {len(x):,} points"
        memory.require(2 * order * x.nbytes, x.device, what, "Use fewer points at a time.")
        return self.moved(x, slice(0, order))

    def moved(self, x: Tensor, elements: slice) -> Tensor:
        """`act`, even if that was written for the CPU alone."""
        return mapped(lambda points: self.act(points, elements), x)

    def __mul__(self, other: "Group") -> "Group":
        if isinstance(other, Group) and self.closed and other.closed:
            return Product(self, other)
        return NotImplemented

    def table(self, shape: Sequence[int]) -> np.ndarray:
        """(order, d): what each element makes of the point (1, 2, …, d) of this shape."""
        order, point = self.order(shape), tables.identity(shape)
        tables.require(order, point.size, self)
        moved = self.act(torch.from_numpy(point)[None].double(), slice(0, order))
        rows = moved.reshape(order, -1).numpy()
        if np.abs(np.sort(np.abs(rows)) - point.ravel()).max() > 1e-6:
            raise ValueError(f"{self} must only permute coordinates and flip their signs")
        return rows.round().astype(np.int32)

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        """Enough rows of `table` to generate the others."""
        return self.table(shape)

    def shifts(self) -> "Shifts | None":
        """The largest `Shifts` that is one of its factors."""
        return None

    def split(self, shape: Sequence[int]) -> "tuple[Group | None, Group]":
        """Maps a, if it pays to average over them apart, and b: each element is one a(b(x))."""
        return None, self

    def differences(self, shape: Sequence[int]) -> "tuple[Group, Tensor | None]":
        """The maps g⁻¹h, with the share of pairs (g, h) that gives each, unless all are equal."""
        return self, None


@dataclass(frozen=True)
class Shifts(Group):
    """(t_a x)_i = x_(i + a): all cyclic shifts of the last ``dims`` axes (thesis eq. 3.9).

    Use ``dims=1`` for vectors and ``dims=2`` for images. Axes before these are channels, which
    move together.

    >>> Shifts().orbit([[0, 1, 2]]).tolist()
    [[[0.0, 1.0, 2.0], [1.0, 2.0, 0.0], [2.0, 0.0, 1.0]]]
    """

    dims: int = 1

    def __post_init__(self) -> None:
        whole(self.dims, "dims")

    def space(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The shifted axes of a point of this shape."""
        return last_axes(shape, self.dims, f"{self} shifts")

    def order(self, shape: Sequence[int]) -> int:
        return math.prod(self.space(shape))

    def act(self, x: Tensor, elements: slice) -> Tensor:
        return self.move(x, torch.arange(elements.start, elements.stop, device=x.device))

    def move(self, x: Tensor, numbers: Tensor) -> Tensor:
        """Like `act`, for any list of elements."""
        points = with_channels(x, self.space(x.shape[1:]))
        copies = shifted_copies(points, numbers.to(x.device))
        return copies.reshape(len(x), len(numbers), *x.shape[1:])

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        axes = range(-len(self.space(shape)), 0)
        return [np.roll(tables.identity(shape), -1, axis) for axis in axes]

    def shifts(self) -> "Shifts":
        return self


class Generated(Group):
    """A group that is listed from its `generating_rows`, once for each shape of points."""

    @abstractmethod
    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]: ...

    def order(self, shape: Sequence[int]) -> int:
        return len(self._rows(shape)) * math.prod(self._space(shape))

    def act(self, x: Tensor, elements: slice) -> Tensor:
        rows, space = self._rows(x.shape[1:]), self._space(x.shape[1:])
        which, shift = np.divmod(np.arange(elements.start, elements.stop), math.prod(space))
        return tables.apply(tables.shifted(rows[which], space, shift), x)

    def split(self, shape: Sequence[int]) -> tuple[Group | None, Group]:
        return self.shifts(), _Listed(self._rows(shape))

    def _space(self, shape: Sequence[int]) -> tuple[int, ...]:
        return shifts.space(shape) if (shifts := self.shifts()) else ()

    @functools.cached_property
    def _tables(self) -> dict[tuple[int, ...], np.ndarray]:
        return {}

    def _rows(self, shape: Sequence[int]) -> np.ndarray:
        """The table, less the elements that are another one followed by a shift."""
        shape = tuple(shape)
        if shape not in self._tables:
            rows, space = self.generating_rows(shape), self._space(shape)
            self._tables[shape] = tables.closure(rows, math.prod(shape), space, self)
        return self._tables[shape]


@dataclass(frozen=True, repr=False)
class Product(Generated):
    """The group that two groups generate together. They need not commute, and may overlap."""

    first: Group
    second: Group

    def __repr__(self) -> str:
        return f"{self.first!r} * {self.second!r}"

    def generating_rows(self, shape: Sequence[int]) -> Iterable[np.ndarray]:
        return [*self.first.generating_rows(shape), *self.second.generating_rows(shape)]

    def shifts(self) -> Shifts | None:
        found = filter(None, [self.first.shifts(), self.second.shifts()])
        return max(found, key=lambda shifts: shifts.dims, default=None)


@dataclass(frozen=True, eq=False)
class _Listed(Group):
    """The rows of a table: all that is left of a group once its shifts are split off."""

    rows: np.ndarray

    def order(self, shape: Sequence[int]) -> int:
        return len(self.rows)

    def act(self, x: Tensor, elements: slice) -> Tensor:
        return tables.apply(self.rows[elements], x)


def last_axes(shape: Sequence[int], dims: int, doing: str) -> tuple[int, ...]:
    if len(shape) < dims:
        raise misfit(f"{doing} the last {dims} axes of each point", shape)
    return tuple(shape[-dims:])


def with_channels(x: Tensor, space: tuple[int, ...]) -> Tensor:
    """The points as (n, channels, *space)."""
    return x.reshape(len(x), math.prod(x.shape[1:]) // math.prod(space), *space)
