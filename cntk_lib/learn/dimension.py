"""The intrinsic dimension of a data set, from the distances between neighbours."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from cntk_lib.backends.torch import correlation
from cntk_lib.core import memory
from cntk_lib.core.inputs import ArrayLike, Device, as_device, as_points, as_sizes, whole
from cntk_lib.core.policy import current
from cntk_lib.core.tiles import progress, rectangle_tiles, spans
from cntk_lib.curve import Curve, Estimate, _estimate
from cntk_lib.data import generator
from cntk_lib.kernels.groups import Shifts, with_channels
from cntk_lib.maths.shifts import shifted_each

_REMEASURED = 64  # this many of each probe's nearest points get their distance from differences


class Neighbours:
    """On a surface of dimension d, the nearest of p points is at a distance ∝ p^(−1/d).

    ``distances``, (probes, n − 1), holds the rising distances from some random rows of x (n, ...)
    to all the other rows; with fewer rows than ``probes``, every row is one. Given ``shifts``,
    the distance between two points is the least over all shifts of one of them.

    Both estimates describe the data at the scale of these distances. They come out too low when
    most points are near an edge, as they are in more than a few dimensions.

    >>> from cntk_lib import data
    >>> sheet = data.uniform_cube(2000, dim=2) @ data.uniform_cube(2, dim=50, seed=1)
    >>> near = Neighbours(sheet)
    >>> round(near.dimension(100, 1000).value), round(near.likeliest_dimension().value)
    (2, 2)
    """

    @torch.no_grad()
    def __init__(
        self,
        x: ArrayLike,
        shifts: Shifts | None = None,
        probes: int = 500,
        seed: int = 0,
        device: Device = None,
    ) -> None:
        if shifts is not None and not isinstance(shifts, Shifts):
            raise TypeError(f"shifts must be None or such as Shifts(dims=2), not {shifts!r}")
        x = as_points(x, "x", as_device(device))
        if len(x) < 3:
            raise ValueError(f"x must have at least 3 rows, not {len(x)}")
        self.rows = generator(seed).permutation(len(x))[: whole(probes, "probes", 2)]
        memory.require(
            40 * len(self.rows) * len(x) + 32 * x.numel(),
            x.device,
            f"The distances from {len(self.rows):,} probes to {len(x):,} points",
            "Use fewer probes.",
        )
        points = with_channels(x, shifts.space(x.shape[1:]) if shifts else ())
        rows = torch.from_numpy(self.rows).to(x.device)
        self.distances = _sorted_distances(points, rows).cpu().numpy()

    def curve(self, sizes: Iterable[int]) -> Curve:
        """The mean distance to the nearest of p other points, with one row for each probe.

        The mean is over all ways to choose the p points, and is exact.
        """
        sizes, others = as_sizes(sizes), self.distances.shape[1]
        if sizes[-1] > others:
            raise ValueError(f"the size {sizes[-1]} is more than the {others} other rows of x")
        left = np.arange(others, 0, -1)[:, None]
        # Row k of `missed` is the chance that none of the k + 1 nearest points is chosen.
        missed = (1 - np.array(sizes) / left).clip(min=0).cumprod(0)
        return Curve(sizes, self.distances @ -np.diff(missed, axis=0, prepend=1))

    def dimension(self, start: int, stop: int) -> Estimate:
        """d from the slope of `curve` between two sizes. The interval is over the probes."""
        if whole(stop, "stop") <= whole(start, "start"):
            raise ValueError(f"stop ({stop}) must be more than start ({start})")
        curve = self.curve([start, stop])
        self._refuse_repeats()
        return self._inverse(curve.exponent())

    def likeliest_dimension(self, neighbours: int = 10) -> Estimate:
        """d by maximum likelihood, from the distances r₁ … r_k to the k nearest ``neighbours``.

        1/d is the mean of log(r_k/r_j) over j < k. This is Levina and Bickel's estimator, with
        1/d averaged over the probes. It looks at the scale of the nearest of about n/k points.
        """
        others = self.distances.shape[1]
        if whole(neighbours, "neighbours", 2) > others:
            raise ValueError(f"neighbours ({neighbours}) is more than the {others} other rows of x")
        self._refuse_repeats()
        logs = np.log(self.distances[:, :neighbours])
        slopes = (logs[:, -1:] - logs[:, :-1]).mean(1)
        stderr = slopes.std(ddof=1) / math.sqrt(len(slopes))
        window = others // neighbours, others
        return self._inverse(_estimate(slopes.mean(), stderr, len(slopes) - 1, window))

    def _refuse_repeats(self) -> None:
        if len(repeated := self.rows[self.distances[:, 0] == 0]):
            raise ValueError(
                f"row {repeated.min()} of x is at distance zero from another: "
                "remove repeated points, and with shifts the shifted copies too"
            )

    def _inverse(self, slope: Estimate) -> Estimate:
        if slope.value < 1e-12:
            raise ValueError("x has no dimension at this scale: all neighbours are equally far")
        value = 1 / slope.value
        return _estimate(value, float(slope.stderr) * value**2, len(self.rows) - 1, slope.window)


def _sorted_distances(points: Tensor, rows: Tensor) -> Tensor:
    """For points (n, channels, *space), the least distances over shifts from each of ``rows``."""
    space, policy = points.shape[2:], current()
    # Without shifts float64 costs little, and tells close points apart.
    points = points if space else points.double()
    centred = points - points.mean((0, *range(2, points.ndim)), keepdim=True)
    transformed, squares = correlation.transform(centred), centred.double().square().flatten(1)
    squares, probes = squares.sum(1), transformed[rows]
    squared = squares[rows, None] + squares
    pairs = policy.batch(8 * points.element_size() * math.prod(space), points.device)
    with progress(squared.numel(), "Neighbours", "pairs") as bar:
        for i, j in rectangle_tiles(len(rows), len(points), pairs):
            inner = correlation.correlate(probes[i], transformed[j], space, paired=False)
            squared[i, j] -= 2 * inner.amax(2)
            bar.update(squared[i, j].numel())
    squared[torch.arange(len(rows), device=rows.device), rows] = math.inf
    squared, order = squared.sort(1)
    distances = squared[:, :-1].clamp(min=0).sqrt()

    # Inner products lose the digits of a small distance, and those are the ones that count.
    count = min(_REMEASURED, len(points) - 1)
    first, second = rows.repeat_interleave(count), order[:, :count].flatten()
    exact = distances.new_empty(len(first))
    numbers = 8 * points[0].numel() + correlation.copy_size(points)
    for part in spans(len(first), policy.batch(8 * numbers, points.device)):
        a, b = first[part], second[part]
        inner = correlation.correlate(transformed[a], transformed[b], space, paired=True)
        moved = shifted_each(points[b], inner[:, 0].argmax(1))
        exact[part] = (points[a] - moved).double().flatten(1).norm(dim=1)
    distances[:, :count] = exact.view(-1, count)
    return distances.sort(1).values
