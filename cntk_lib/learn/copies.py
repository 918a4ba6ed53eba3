"""Find the rows that are copies of one another, so that no split puts them on both sides.

Rows can be equal, or close, by chance: in discrete data, and in dense data. So a pair counts as
copies only if chance does not explain it.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from cntk_lib.core.inputs import ArrayLike, as_points

_CHANCE = 0.05
_MANY = 40  # fewer pairs than this must each be that much less likely
_MOST_COPIES = 8  # more equal rows than this, and than a fiftieth of all, are a common value
_VERSIONS = 4  # of one row, each rounded in its own way
_COARSEST = 0.05  # of a column's range: a larger difference is not rounding
_SEARCHED = 6  # a tree is quick in so many dimensions, and copies stay close in any projection
_WIDE = 100  # beside more columns than this, labels add nothing
_DIGITS = 15


def groups(x: ArrayLike, y: ArrayLike = None) -> np.ndarray:
    """A number for each row of x (n, ...), equal for copies, whether exact or rounded.

    Groups are numbered by their first rows, so without copies this is 0, 1, …, n − 1. Give x
    unscaled if you can, since the digits help. Numeric labels y reveal further copies, among
    points that are too dense or too discrete to tell by themselves.

    >>> x = np.random.default_rng(0).random((50, 3))
    >>> groups(np.vstack([x, x[7], x[9].round(3)]))[-4:].tolist()
    [48, 49, 7, 9]
    """
    tables = [_flat(x, "x")]
    if y is not None and tables[0].shape[1] <= _WIDE:
        tables.append(np.hstack([tables[0], _flat(y, "y")]))
    if (n := len(tables[0])) < 2:
        return np.arange(n)
    links = np.hstack([_links(table) for table in tables])
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(n, n))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _flat(values: ArrayLike, name: str) -> np.ndarray:
    points: Tensor = as_points(values, name).detach().cpu()
    return points.flatten(1).double().numpy()


def _links(table: np.ndarray) -> np.ndarray:
    """Pairs of rows that are copies, as (2, pairs)."""
    rows = np.ascontiguousarray(table + 0.0)  # −0 becomes 0
    _, first, kind, counts = np.unique(
        rows.view(f"V{rows[0].nbytes}")[:, 0], True, return_inverse=True, return_counts=True
    )
    copied = _beyond_coincidence(table, first, counts)
    exact = np.flatnonzero(copied[kind])
    # A value that recurs by itself is no row's rounded copy.
    candidates = first[copied | (counts == 1)]
    return np.hstack([[exact, first[kind[exact]]], candidates[_rounded(table[candidates])]])


def _beyond_coincidence(table: np.ndarray, first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which distinct rows recur, though columns drawn independently would rarely give them."""
    n = len(table)
    suspect = (counts > 1) & (counts <= max(_MOST_COPIES, n / 50))
    if np.gcd.reduce(counts) > 1:  # the whole table was listed again
        return suspect
    expected, own = np.full(suspect.sum(), float(n)), counts[suspect]
    for column in table.T:
        if (expected < _CHANCE).all():
            break
        levels, level, frequency = np.unique(column, return_inverse=True, return_counts=True)
        if len(levels) > 1:
            # A row's own copies show its value to be common only if the column has few to spare.
            filled = (len(levels) - 1) * np.diff(levels).min() / np.ptp(levels)
            expected *= (frequency[level[first[suspect]]] - own * (1 - filled)) / n
    suspect[suspect] = expected < _CHANCE
    return suspect


def _rounded(table: np.ndarray) -> np.ndarray:
    """Pairs of distinct rows that differ only by rounding, as (2, pairs).

    In d dimensions, the distance to a near neighbour over that to a further one falls below t with
    the chance tᵈ. Each digit that rounding would have dropped makes that ten times less. Benjamini
    and Hochberg's rule then keeps the pairs that stand out among so many.
    """
    if (n := len(table)) <= 2 * _VERSIONS:
        return np.empty((2, 0), int)
    extent = np.ptp(table, axis=0)
    points = (table - table.min(0)) / np.where(extent > 0, extent, 1)
    searched = points
    if points.shape[1] > _SEARCHED:
        searched = points @ np.random.default_rng(0).normal(size=(points.shape[1], _SEARCHED))
    distances, nearest = KDTree(searched).query(searched, 2 * _VERSIONS + 1)
    neighbours = nearest.T[1 : _VERSIONS + 1]
    # Twice the neighbours lie 2^(1/d) times as far. To be safe, d counts as 1 or as 2.
    on_lines = np.mean(distances[:, -1] > 2**0.5 * distances[:, _VERSIONS]) > 1 / 2
    gaps = np.array([np.linalg.norm(points - points[each], axis=1) for each in neighbours])
    ratios = gaps / gaps.max(0).clip(min=np.finfo(float).tiny)
    rank, row = np.nonzero(ratios < 0.24)  # a regular grid has none below 1/4
    other = neighbours[rank, row]
    small = np.abs(points[row] - points[other]).max(1, initial=0) < _COARSEST
    row, other, ratio = row[small], other[small], ratios[rank, row][small]
    dimension = (table[row] != table[other]).sum(1).clip(max=1 if on_lines else 2)
    chance = ratio**dimension * 0.1 ** _digits_lost(table[row], table[other])
    ordered, ranks = np.sort(chance), np.arange(1, len(chance) + 1)
    # By that rule alone, one clean table in twenty would be told of a copy or two.
    allowed = _CHANCE * ranks * np.minimum(ranks / _MANY, 1)
    passed = ordered <= allowed / ((_VERSIONS - 1) * n)
    return np.array([row, other])[:, chance <= ordered[passed].max(initial=-1)]


def _digits_lost(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each pair of rows, the digits that rounding one to the other drops; 0 if it cannot."""
    places = np.full((2, *a.shape), _DIGITS)
    with np.errstate(over="ignore", invalid="ignore"):
        for place in reversed(range(_DIGITS)):
            places[np.round([a, b], place) == [a, b]] = place
    fewer, more = places.min(0), places.max(0)
    fits = (np.abs(a - b) <= 0.5001 * 0.1**fewer).all(1)
    # Zeros and short numbers are common in their own right, so one column proves only so much.
    lost = np.minimum(more - fewer, 3) * (a != 0) * (b != 0)
    return np.where(fits, lost.sum(1), 0)
