"""Ways to put columns in different units on one footing, each learnt from training rows."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cntk_lib.learn.relevance import relevance

SCALINGS = ("none", "standard", "log", "weighted", "log-weighted")
_KNEES = (16, 4, 1, 0.25)  # in units of a column's median distance from its short end
_SKEWED = 0.75
_FAR_OUT = 1e5  # so many spreads from zero, float32 keeps two digits of a difference
_MOST_NUMBERS = 2**22  # the knees are found on about so many


@dataclass(frozen=True, eq=False)
class Scaling:
    """(bent(x) − centre)·factor, where bent(x) is x, or asinh((x − origin)/knee) if knee > 0.

    - "none" leaves the points as they are.
    - "standard" gives each column mean 0 and deviation 1. A column of two values, such as a
      category, gets a gap of 1 instead, so that a rare one is not magnified.
    - "log" first draws in the long tail of each skewed column.
    - "weighted" and "log-weighted" then stretch each column by its `relevance` to the labels.

    Images (n, channels, height, width) get one mean and deviation for each channel, and other
    points with several axes one in all. So do flat points, if ``symmetric``: a kernel that
    shifts or permutes coordinates needs them all to be treated alike.

    >>> x = torch.tensor([[0.0, 100.0], [1.0, 200.0], [1.0, 300.0]]).double()
    >>> Scaling.fit("standard", x)(x).round(decimals=1)[0].tolist()
    [-0.7, -1.2]
    """

    name: str
    centre: Tensor
    factor: Tensor
    origin: Tensor
    knee: Tensor

    @staticmethod
    @torch.no_grad()
    def fit(name: str, x: Tensor, y: Tensor | None = None, symmetric: bool = False) -> "Scaling":
        """Learn from the points x (n, ...) and, for the weighted scalings, their labels y."""
        if name not in SCALINGS:
            raise ValueError(f"scaling must be one of {', '.join(SCALINGS)}, not {name!r}")
        x = x.double()
        zero = x.new_zeros(())
        scaling = Scaling(name, zero, zero + 1, zero, zero)
        if name == "none":
            return scaling
        if x.ndim > 2 or symmetric:
            if name != "standard":
                raise ValueError(
                    f"the scaling {name!r} treats each column apart, so it does not suit images "
                    "or a kernel with a symmetry: use 'none' or 'standard'"
                )
            axes = [axis for axis in range(x.ndim) if axis != 1 or x.ndim < 4]
            spread, centre = torch.std_mean(x, axes, correction=0, keepdim=True)
            return replace(scaling, centre=centre[0], factor=1 / spread[0].where(spread[0] > 0, 1))
        low, high = x.aminmax(dim=0)
        paired = ((x == low) | (x == high)).all(0)
        if name.startswith("log"):
            origin, knee = _bends(x[:: 1 + x.numel() // _MOST_NUMBERS], low, high)
            scaling = replace(scaling, origin=origin, knee=knee.where(~paired, 0))
        spread, centre = torch.std_mean(scaling(x), 0, correction=0)
        # A column that never varied has no unit, and is ignored.
        factor = (1 / (high - low).where(paired, spread)).where(high > low, 0)
        scaling = replace(scaling, centre=centre, factor=factor)
        if not name.endswith("weighted"):
            return scaling
        if y is None:
            raise ValueError(f"the scaling {name!r} is learnt from labels, and there are none")
        weights = relevance(scaling(x), y.to(x.device).reshape(len(y), -1))
        return replace(scaling, factor=factor * weights)

    def __call__(self, x: Tensor) -> Tensor:
        """The scaled points, with the type and device of x."""
        if self.name == "none":
            return x
        centre, factor, origin, knee = (
            each.to(x.device) for each in (self.centre, self.factor, self.origin, self.knee)
        )
        bent = x.double()
        if knee.any():
            bent = ((bent - origin) / knee.where(knee > 0, 1)).asinh().where(knee > 0, bent)
        return ((bent - centre) * factor).to(x.dtype)

    def to(self, device: torch.device) -> "Scaling":
        parts = (self.centre, self.factor, self.origin, self.knee)
        return Scaling(self.name, *(each.to(device) for each in parts))


def float32_notes(x: Tensor) -> list[str]:
    """What to tell a user who computes on the points x (n, ...) in single precision."""
    spread, mean = torch.std_mean(x, 0, correction=0)
    if not (mean.abs() > _FAR_OUT * spread)[spread > 0].any():
        return []
    return [
        "float32 rounds away much of a coordinate that lies far from zero; "
        "the scaling 'standard' prevents that"
    ]


def _bends(x: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's short end, and the knee that leaves it least skewed, or 0 if it is not."""
    skew = _skew(x)
    origin, knee = low.where(skew > 0, high), torch.zeros_like(low)
    away = (x - origin).abs()
    unit = away.where(away > 0, torch.nan).nanmedian(0).values.nan_to_num(1.0)
    least = skew.abs().where(skew.abs() > _SKEWED, 0)
    for multiple in _KNEES:
        left = _skew((away / (multiple * unit)).asinh()).abs()
        knee, least = (multiple * unit).where(left < least, knee), left.minimum(least)
    return origin, knee


def _skew(x: Tensor) -> Tensor:
    spread, mean = torch.std_mean(x, 0, correction=0)
    return ((x - mean) / spread).pow(3).mean(0).nan_to_num(0.0, 0.0, 0.0)
