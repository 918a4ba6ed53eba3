"""Maps that permute coordinates and flip their signs, as rows of a table.

A row lists what its map makes of the point (1, 2, …, d), flattened. So [2, −1] stands for
(x₁, x₂) → (x₂, −x₁).
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from cntk_lib.maths.shifts import shifted_each

MOST_ROWS = 50_000  # enough for all the permutations of 8 coordinates
_MOST_ENTRIES = 2**23
_ALWAYS_LISTED = 64  # rows, however long: the turns and reflections of a large image


def identity(shape: Sequence[int]) -> np.ndarray:
    """The point (1, 2, …, d), in this shape."""
    return np.arange(1, math.prod(shape) + 1, dtype=np.int32).reshape(tuple(shape))


def compose(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The rows of x → g(h(x)), for each row g of ``after`` and the one row h, ``before``."""
    return np.concatenate([[0], before, -before[::-1]], dtype=np.int32)[after]


def apply(table: np.ndarray, x: Tensor) -> Tensor:
    """The points (n, ...) under each row, as (n, rows, ...)."""
    rows = torch.from_numpy(table).to(x.device)
    moved = x.flatten(1)[:, rows.abs().long() - 1]
    return (moved * rows.sign() if table.min() < 0 else moved).view(len(x), len(rows), *x.shape[1:])


def shifted(table: np.ndarray, space: tuple[int, ...], shifts: np.ndarray) -> np.ndarray:
    """Row k, followed by the shift number ``shifts[k]`` of the last axes, ``space``."""
    if not space:
        return table
    images = torch.from_numpy(table).reshape(len(table), -1, *space)
    return shifted_each(images, torch.from_numpy(shifts)).flatten(1).numpy()


def require(rows: int, size: int, name: object) -> None:
    """Refuse a table of this many rows, for points of ``size`` coordinates, if it is too long."""
    if rows > (most := max(_ALWAYS_LISTED, min(MOST_ROWS, _MOST_ENTRIES // size))):
        raise ValueError(
            f"{name} is too large to enumerate: on points of {size:,} coordinates it has more "
            f"than {most:,} elements. Use a subgroup, or apply the kernel to features that the "
            "group leaves unchanged, such as sorted or absolute values."
        )


def closure(
    generators: Iterable[np.ndarray], size: int, space: tuple[int, ...], name: object
) -> np.ndarray:
    """The table of the group that these rows generate, with the identity first.

    With a ``space``, the group must contain all its shifts. Of the elements that differ by a
    final shift only one is then listed, so the shifts cost nothing however many they are.
    """
    found = {identity([size]).tobytes(): None}  # a set that keeps its order

    def listed() -> np.ndarray:
        return np.frombuffer(bytearray().join(found), np.int32).reshape(-1, size)

    def add(table: np.ndarray) -> np.ndarray:
        # The one to list is that which brings the first coordinate to the first pixel.
        table = shifted(table, space, np.abs(table).argmin(1) % math.prod(space))
        new = []
        for index, row in enumerate(table):
            if (key := row.tobytes()) not in found:
                found[key] = None
                new.append(index)
        require(len(found), size, name)
        return table[new]

    points = identity([size]).reshape(-1, *space)
    steps = [np.roll(points, -1, 1 + axis).ravel() for axis in range(len(space))]
    for generator in generators:
        row = np.array(generator, dtype=np.int32).ravel()
        if not len(add(row[None])):
            continue  # the earlier generators already make it
        steps.append(row)
        frontier = listed()
        while len(frontier):
            frontier = np.concatenate([add(compose(frontier, step)) for step in steps])
    return listed()
