"""`Layer`: what a layer must say about itself, in terms of a signal and three operations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from cntk_lib.maths.recursion import Nonlinearity


@dataclass(frozen=True)
class Signal:
    """What flows into a layer. A size is zero until the points or the width are known."""

    channels: int = 0
    space: tuple[int, ...] = ()
    #: The "points" themselves, which a layer may read either way; or "pixels", or "vectors".
    form: Literal["points", "pixels", "vectors"] = "points"
    #: Whether the channels are Gaussian at infinite width, as an activation needs them to be.
    gaussian: bool = False
    #: The promise that no two values of a channel are anticorrelated. Fused code relies on it.
    acute: bool = False

    def as_pixels(self, window: Sequence[int] = (), must_fit: bool = True) -> "Signal":
        """The signal as a layer with this window reads it. No window means all the pixels."""
        if self.form == "vectors":
            raise ValueError("needs pixels, but an earlier layer has left only vectors")
        space = self.space if self.channels or self.form == "pixels" else (0,) * len(window)
        if self.form == "pixels" and window and len(space) != len(window):
            raise ValueError(f"is {len(window)}-D, but earlier layers are {len(space)}-D")
        if self.channels and (len(space) != len(window) if window else not space):
            wanted = ["...", "length", "height, width"][len(window)]
            raise ValueError(f"needs points of shape (channels, {wanted})")
        if must_fit and any(0 < n < side for side, n in zip(window, space, strict=False)):
            raise ValueError(f"is larger than its input, of {space} pixels")
        return replace(self, space=space, form="pixels")

    def flattened(self) -> "Signal":
        if self.form == "vectors":
            return self
        return Signal(self.channels * math.prod(self.space), (), "vectors", acute=self.acute)


@dataclass(frozen=True)
class Affine:
    """Σ ← weight_std² · (Σ's mean over ``window``) + bias_std², and Θ likewise without the bias.

    If it is ``trained``, Θ then gains Σ. No window means a dense layer, or one pixel.
    """

    weight_std: float = 1.0
    bias_std: float = 0.0
    window: tuple[int, ...] = ()
    padding: str = "circular"
    trained: bool = True


@dataclass(frozen=True)
class Act:
    """Σ ← E[φ(u) φ(v)] and Θ ← E[φ′(u) φ′(v)] · Θ."""

    moments: Nonlinearity


@dataclass(frozen=True)
class Pool:
    """The mean over all pairs of pixels of two windows; or, to ``flatten``, over like pixels."""

    window: tuple[int, ...]
    flatten: bool = False


Operation = Affine | Act | Pool


class Layer:
    """One line of a network's description. A new layer is a frozen dataclass of this.

    It writes `lower`, and either `apply` or, if it has parameters, `module`. It writes `out` too
    if it changes anything that a `Signal` records.
    """

    #: Whether it may open a network whose kernel no permutation of the coordinates changes.
    isotropic = False

    def out(self, signal: Signal, width: int) -> Signal:
        """The signal after it. To refuse, raise a ``ValueError`` that goes on from its name."""
        return signal

    def lower(self, signal: Signal) -> list[Operation]:
        """What it does to the kernels."""
        raise NotImplementedError(f"{type(self).__name__} must define lower(signal)")

    def apply(self, x: Tensor) -> Tensor:
        """What it does to a batch, if it has no parameters."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(x), or module")

    def module(
        self, signal: Signal, width: int, rng: np.random.Generator, dtype: torch.dtype
    ) -> nn.Module:
        """The finite layer."""
        return Fixed(self)

    def _settle(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


class Fixed(nn.Module):
    """A finite layer without parameters."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer.apply(x)

    def extra_repr(self) -> str:
        return repr(self.layer)
