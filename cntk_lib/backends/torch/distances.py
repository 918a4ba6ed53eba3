"""The torch path: a profile averaged over shifts, accurate on close pairs and differentiable.

|x − y|² = |x|² + |y|² − 2⟨x, y⟩ is fast, but its rounding error is ε(|x|² + |y|²), and a square
root then turns that into √ε at the cusp. So the points are centred, which makes the norms as
small as they can be, and pairs that are still close are recomputed from their differences.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from cntk_lib.backends.torch import correlation
from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import Tiling, spans
from cntk_lib.maths.formulas import Profile, root
from cntk_lib.maths.shifts import shifted_each

# A pair is close when |x − y|² < CLOSE·(|x|² + |y|²). Any other pair's entry is off by at most a
# few ε/CLOSE, whatever the bandwidth: about 1e-6 in float32 and 1e-12 in float64.
CLOSE = {torch.float32: 2.0**-5, torch.float64: 2.0**-13}
MOST_DIRECT_COORDINATES = 16  # up to here, fused code takes differences and nothing is close
CENTRING_POINTS = 256
_TEMPORARIES = 8  # arrays of a tile's size that are alive at once


@dataclass(frozen=True)
class Cloud:
    """Points (n, channels, *space). Their weights, if any, multiply the kernel's entries."""

    points: Tensor
    weights: Tensor | None = None

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice | Tensor) -> "Cloud":
        return Cloud(self.points[rows], None if self.weights is None else self.weights[rows])

    @property
    def shifts(self) -> int:
        return math.prod(self.points.shape[2:])

    def centre(self) -> Tensor:
        """The mean of each channel: the closest point to the data that no shift moves.

        Only the leading points count, so that all strips K(x[a:b], x[:b]) of a large matrix round
        a point's norm alike. Otherwise the seams between them cost it its positive definiteness.
        """
        leading = self.points[:CENTRING_POINTS].detach()
        axes = (0, *range(2, leading.ndim))
        return leading.mean(axes, keepdim=True, dtype=torch.float64).to(leading.dtype)


def centred(
    points: Tensor, centre: Tensor, profile: Profile, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The points in the profile's units, seen from the centre, and their squared norms."""
    moved = _scaled(torch.sub(points, centre, out=out), profile)
    return moved, squared_norms(moved.flatten(1))


def squared_norms(rows: Tensor) -> Tensor:
    if rows.dtype == torch.float64 and not rows.requires_grad:
        return torch.linalg.vector_norm(rows, dim=1).square_()  # one pass, but a plain running sum
    return rows.square().sum(1)


def _scaled(fresh: Tensor, profile: Profile) -> Tensor:
    # An infinite scale would turn a zero difference into NaN.
    scale = min(profile.scale, torch.finfo(fresh.dtype).max)
    return fresh if scale == 1 else fresh.mul_(scale)


@dataclass(frozen=True)
class _Prepared:
    cloud: Cloud
    transformed: Tensor
    squares: Tensor

    @staticmethod
    def of(cloud: Cloud, centre: Tensor, profile: Profile) -> "_Prepared":
        moved, squares = centred(cloud.points, centre, profile)
        return _Prepared(cloud, correlation.transform(moved), squares)

    def __getitem__(self, rows: slice) -> "_Prepared":
        return _Prepared(self.cloud[rows], self.transformed[rows], self.squares[rows])


def tiling(profile: Profile, x: Cloud, y: Cloud, policy: Policy) -> Tiling:
    centre = y.centre()
    right = _Prepared.of(y, centre, profile)
    left = right if x is y else _Prepared.of(x, centre, profile)
    size, device = x.points.element_size(), x.points.device
    widest = policy.batch(2 * size * correlation.copy_size(y.points) + 1, device)

    def fill(out: Tensor, rows: slice, cols: slice) -> None:
        for part in spans(out.shape[1], widest):
            out[:, part] = _entries(profile, left[rows], right[cols][part], False, policy)

    return Tiling(fill, policy.batch(_TEMPORARIES * size * x.shifts, device))


def listed(profile: Profile, x: Cloud, y: Cloud, i: Tensor, j: Tensor, policy: Policy) -> Tensor:
    """The entries k(x[i[k]], y[j[k]])."""
    numbers = _TEMPORARIES * x.points[0].numel() + 2 * correlation.copy_size(y.points)
    values = x.points.new_empty(len(i))
    for part in spans(len(i), policy.batch(numbers * x.points.element_size(), i.device)):
        left, right = x[i[part]], y[j[part]]
        # Each pair gets its own centre, so that few of its shifts count as close.
        centre = right.points.detach()
        if x.shifts > 1:
            centre = centre.mean(tuple(range(2, centre.ndim)), keepdim=True)
        prepared = [_Prepared.of(cloud, centre, profile) for cloud in (left, right)]
        values[part] = _entries(profile, prepared[0], prepared[1], True, policy)[:, 0]
    return values


def _entries(profile: Profile, x: _Prepared, y: _Prepared, paired: bool, policy: Policy) -> Tensor:
    """The (n, m) block of the kernel, or with ``paired`` its diagonal as (n, 1)."""
    space = x.cloud.points.shape[2:]
    y_axis = 1 if paired else 0
    total = (x.squares[:, None] + y.squares.unsqueeze(y_axis))[:, :, None]
    inner = correlation.correlate(x.transformed, y.transformed, space, paired)
    near = torch.add(total, inner, alpha=-2)
    # An angular kernel has a second cusp at the antipode, where |x + y|² = 4 − |x − y|² is small.
    far = 4 - near if profile.angular else None
    smaller = near if far is None else torch.minimum(near, far)
    # Written so that the NaN of an overflow counts as close too.
    close = ~(smaller.detach() > CLOSE[near.dtype] * total.detach())
    del inner, smaller

    where = close.nonzero()
    points = x.cloud.points
    batch = policy.batch(_TEMPORARIES * 8 * points[0].numel(), points.device)
    if len(where) and near.requires_grad:
        near = near.clone()  # torch.minimum has saved the original
        far = None if far is None else far.clone()
    for part in spans(len(where), batch):
        i, j, shift = where[part].T
        u, v = points[i], shifted_each(y.cloud.points[i if paired else j], shift)
        near[i, j, shift] = _scaled(u - v, profile).square().flatten(1).sum(1)
        if far is not None:
            far[i, j, shift] = (u + v).square().flatten(1).sum(1)

    if far is None:
        values = profile.formula(root(near))
    else:
        cosine, near, far = (far - near) / 4, root(near), root(far)
        values = profile.formula(2 * torch.atan2(near, far), near * far / 2, cosine)
    values = values.mean(2)
    if x.cloud.weights is None or y.cloud.weights is None:
        return values
    return values * x.cloud.weights[:, None] * y.cloud.weights.unsqueeze(y_axis)
