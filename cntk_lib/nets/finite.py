"""The finite layer with weights."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cntk_lib.core import memory
from cntk_lib.maths.stages import taps
from cntk_lib.nets.layer import Affine

# On patches this small, a matrix product is several times faster than torch's convolution.
_SMALL_PATCH = 16


class Weights(nn.Module):
    """An `Affine` operation. Its parameters are standard normal; the scales sit outside."""

    def __init__(
        self, layer: Affine, channels: int, width: int, rng: np.random.Generator, dtype: torch.dtype
    ) -> None:
        super().__init__()
        fan_in = channels * math.prod(layer.window)
        needed, what = width * fan_in * (dtype.itemsize + 8), f"A layer of width {width:,}"
        memory.require(needed, torch.device("cpu"), what, "Use a smaller width.")
        inputs = (fan_in,) if fan_in <= _SMALL_PATCH else (channels, *layer.window)
        weight, bias = (
            nn.Parameter(torch.from_numpy(rng.standard_normal(shape)).to(dtype))
            for shape in ((width, *inputs), width)
        )
        self.layer, self.weight, self.bias = layer, weight, bias if layer.bias_std else None

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        before = self.layer.weight_std / math.sqrt(math.prod(self.weight.shape[1:]))
        # One factor scales the bias too, so the input makes up the difference. Without a bias,
        # scale whichever side is smaller.
        after = self.layer.bias_std or (before if len(self.weight) < self.weight.shape[1] else 1)
        out = self._product(x if before == after else x * (before / after))
        return out if after == 1 else out * after

    def _product(self, x: Tensor) -> Tensor:
        if not self.layer.window:
            return functional.linear(x.flatten(1), self.weight, self.bias)
        windows = [taps(side) for side in reversed(self.layer.window)]
        margins = [abs(window[end]) for window in windows for end in (0, -1)]
        x = functional.pad(x, margins, "constant" if self.layer.padding == "same" else "circular")
        if self.weight.ndim == 2:
            for axis, window in enumerate(reversed(windows)):
                x = x.unfold(2 + axis, len(window), 1)
            patches = x.movedim(1, 1 + len(windows)).flatten(1 + len(windows))
            return functional.linear(patches, self.weight, self.bias).movedim(-1, 1)
        convolve = functional.conv1d if len(windows) == 1 else functional.conv2d
        return convolve(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.layer!r}, weight {tuple(self.weight.shape)}"
