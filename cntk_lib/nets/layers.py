"""The layers that a `Network` is described with. They hold no weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cntk_lib.core.inputs import non_negative, positive, whole
from cntk_lib.maths import recursion
from cntk_lib.nets.finite import Weights
from cntk_lib.nets.layer import Act, Affine, Layer, Operation, Pool, Signal
from cntk_lib.nets.quadrature import Quadrature


def _as_window(window: Any, name: str) -> tuple[int, ...]:
    if not isinstance(window, Sequence) or len(window) not in (1, 2):
        raise ValueError(
            f"{name} must be like (3,) for signals or (3, 3) for images, not {window!r}"
        )
    return tuple(whole(side, f"each side of {name}") for side in window)


class _Weighted(Layer):
    weight_std: float
    bias_std: float

    def __post_init__(self) -> None:
        self._settle(
            weight_std=positive(self.weight_std, "weight_std"),
            bias_std=non_negative(self.bias_std, "bias_std"),
        )

    def module(
        self, signal: Signal, width: int, rng: np.random.Generator, dtype: torch.dtype
    ) -> nn.Module:
        (affine,) = self.lower(signal)
        assert isinstance(affine, Affine)
        channels = (signal if affine.window else signal.flattened()).channels
        return Weights(affine, channels, width, rng, dtype)


@dataclass(frozen=True)
class Dense(_Weighted):
    """weight_std · W a / √fan_in + bias_std · b, with W and b standard normal.

    As a network's first layer it reads each point as one flat vector.

    >>> Dense(weight_std=2)
    Dense(weight_std=2.0, bias_std=0.0)
    """

    weight_std: float = 1.0
    bias_std: float = 0.0

    isotropic = True

    def out(self, signal: Signal, width: int) -> Signal:
        if signal.form == "pixels":
            raise ValueError("needs vectors: put Flatten() or GlobalAvgPool() before it")
        return replace(signal.flattened(), channels=width, gaussian=True)

    def lower(self, signal: Signal) -> list[Operation]:
        return [Affine(self.weight_std, self.bias_std)]


@dataclass(frozen=True)
class Conv(_Weighted):
    """A `Dense` layer applied to the patch around every pixel: fan_in = channels × filter size.

    ``filter_shape`` is (size,) for signals (n, channels, length), and (height, width) for images
    (n, channels, height, width). The stride is 1. ``padding="circular"`` wraps round the edges;
    ``"same"`` pads with zeros, and leaves fan_in as it is. Each channel has one bias. An even
    filter reaches one pixel further forwards than backwards.

    >>> Conv((3, 3), padding="same").filter_shape
    (3, 3)
    """

    filter_shape: tuple[int, ...]
    padding: str = "circular"
    weight_std: float = 1.0
    bias_std: float = 0.0

    def __post_init__(self) -> None:
        if self.padding not in ("circular", "same"):
            raise ValueError(f"padding must be 'circular' or 'same', not {self.padding!r}")
        self._settle(filter_shape=_as_window(self.filter_shape, "filter_shape"))
        super().__post_init__()

    def out(self, signal: Signal, width: int) -> Signal:
        pixels = signal.as_pixels(self.filter_shape, must_fit=self.padding == "circular")
        return replace(pixels, channels=width, gaussian=True)

    def lower(self, signal: Signal) -> list[Operation]:
        return [Affine(self.weight_std, self.bias_std, self.filter_shape, self.padding)]


@dataclass(frozen=True)
class AvgPool(Layer):
    """The mean over each ``window`` of pixels. Windows do not overlap; leftover pixels are dropped.

    >>> AvgPool((2, 2))
    AvgPool(window=(2, 2))
    """

    window: tuple[int, ...]

    def __post_init__(self) -> None:
        self._settle(window=_as_window(self.window, "window"))

    def out(self, signal: Signal, width: int) -> Signal:
        pixels = signal.as_pixels(self.window)
        return replace(pixels, space=tuple(map(int.__floordiv__, pixels.space, self.window)))

    def lower(self, signal: Signal) -> list[Operation]:
        return [Pool(self.window)]

    def apply(self, x: Tensor) -> Tensor:
        pool: Callable = functional.avg_pool1d if len(self.window) == 1 else functional.avg_pool2d
        return pool(x, self.window)


@dataclass(frozen=True)
class GlobalAvgPool(Layer):
    """The mean over all pixels, from (n, channels, ...) to (n, channels)."""

    def out(self, signal: Signal, width: int) -> Signal:
        return replace(signal.as_pixels(), space=(), form="vectors")

    def lower(self, signal: Signal) -> list[Operation]:
        return [Pool(signal.space)]

    def apply(self, x: Tensor) -> Tensor:
        return x.flatten(2).sum(2) / math.prod(x.shape[2:])  # mean's gradient would be a full copy


@dataclass(frozen=True)
class Flatten(Layer):
    """All channels of all pixels as one vector, so that each pixel gets its own weights."""

    isotropic = True

    def out(self, signal: Signal, width: int) -> Signal:
        return signal.flattened()

    def lower(self, signal: Signal) -> list[Operation]:
        return [Pool(signal.space, flatten=True)] if signal.space else []

    def apply(self, x: Tensor) -> Tensor:
        return x.flatten(1)


class Pointwise(Layer):
    """An activation: ``function`` is the finite network's, and ``moments`` the kernel's."""

    function: Callable[[Tensor], Tensor]
    moments: recursion.Nonlinearity

    def out(self, signal: Signal, width: int) -> Signal:
        if not signal.gaussian:
            raise ValueError(
                "needs Gaussian inputs: it must follow a Dense or Conv layer, "
                "with only pooling in between"
            )
        return replace(signal, gaussian=False, acute=self.moments is recursion.RELU)

    def lower(self, signal: Signal) -> list[Operation]:
        return [Act(self.moments)]

    def apply(self, x: Tensor) -> Tensor:
        return self.function(x)


@dataclass(frozen=True)
class Relu(Pointwise):
    """max(u, 0). It halves the variance, which ``weight_std=2**0.5`` in the next layer restores."""

    function = staticmethod(torch.relu)
    moments = recursion.RELU


@dataclass(frozen=True)
class Erf(Pointwise):
    """erf(u): like tanh, but with a kernel in closed form."""

    function = staticmethod(torch.erf)
    moments = recursion.ERF


@dataclass(frozen=True)
class Activation(Pointwise):
    """Any ``function`` that acts on each entry of a tensor, with its kernel found by quadrature.

    It must be continuous, and smooth except perhaps at zero; autograd supplies its derivative.
    A kink or a large variance makes nearly parallel points slow: about a millisecond each.

    >>> from cntk_lib import Network
    >>> net = Network(Dense(), Activation(torch.sin), Dense())
    >>> round(net.nngp([[1.0]]).item(), 6)  # (1 − exp(−2)) / 2
    0.432332
    """

    function: Callable[[Tensor], Tensor]

    def __post_init__(self) -> None:
        self._settle(moments=Quadrature(self.function))

    def __repr__(self) -> str:
        return f"Activation({getattr(self.function, '__name__', self.function)})"
