"""A network as stages of stencils, and all that a stage needs to know about single images.

Between two poolings, the kernel at pixels (p, p + a) depends only on pairs of pixels with the same
offset a. So each offset is its own small stencil problem. Every grid is a torus: zero padding is
a blank border on it, a line is a grid of one row, and a dense layer is a grid of one pixel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cntk_lib.maths.formulas import root
from cntk_lib.maths.recursion import IDENTITY, Nonlinearity, reciprocal

Size = tuple[int, int]


@dataclass(frozen=True)
class Step:
    """A convolution and its activation. One that is not ``trained`` adds nothing to the NTK."""

    name: str
    window: Size = (1, 1)
    weight_std: float = 1.0
    bias_std: float = 0.0
    trained: bool = True
    activation: Nonlinearity = IDENTITY
    acute: bool = False  # no correlation is negative at the activation


@dataclass(frozen=True)
class Stage:
    """Steps on a grid, then the mean over each ``pool`` of pixels."""

    space: Size
    border: Size
    steps: tuple[Step, ...]
    pool: Size
    flatten: bool = False  # then each pixel meets only itself
    reach: Size = (0, 0)  # no larger offset affects the output

    @property
    def grid(self) -> Size:
        return self.space[0] + self.border[0], self.space[1] + self.border[1]

    @property
    def pooled(self) -> Size:
        return self.space[0] // self.pool[0], self.space[1] // self.pool[1]

    @property
    def terms(self) -> int:
        """How many pairs of pixels each pooled entry is the mean of."""
        return math.prod(self.pool) ** (1 if self.flatten else 2)

    @property
    def spans(self) -> Size:
        """How many offsets there are along each axis, counting up from −reach."""
        rows, cols = (min(2 * r + 1, n) for r, n in zip(self.reach, self.grid, strict=True))
        return rows, cols

    @property
    def sites(self) -> int:
        """The pairs of pixels that one pair of images has in each step."""
        return math.prod(self.grid) * math.prod(self.spans)

    @property
    def bytes_of_maps(self) -> int:
        """For one image, with temporaries and the copies that fused code reads."""
        arrays = 8 + sum(9 + 3 * step.activation.features for step in self.steps)
        return 8 * arrays * math.prod(self.grid)

    def shifts(self, device: torch.device) -> Tensor:
        """The offsets, as positions in the flattened grid."""
        rows, cols = (
            (torch.arange(span, device=device) - reach) % length
            for span, reach, length in zip(self.spans, self.reach, self.grid, strict=True)
        )
        return (rows[:, None] * self.grid[1] + cols).flatten()

    def cells(self, pool: Size, device: torch.device) -> Tensor:
        """The pool that each pixel of the flattened grid is in, or else is nearest to."""
        rows, cols = (
            (torch.arange(length, device=device) // side).clamp(max=pixels // side - 1)
            for length, pixels, side in zip(self.grid, self.space, pool, strict=True)
        )
        return (rows[:, None] * (self.space[1] // pool[1]) + cols).flatten()


def taps(window: int) -> range:
    """The pixels that a filter covers, relative to its output."""
    return range(-((window - 1) // 2), window // 2 + 1)


def box_sum(values: Tensor, window: Size) -> Tensor:
    """The sum over a filter's window, on a torus made of the last two axes."""
    for axis, side in zip((-2, -1), window, strict=True):
        total = values
        for tap in filter(None, taps(side)):
            total = total + values.roll(-tap, axis)
        values = total
    return values


class StepMaps(NamedTuple):
    """Standard deviations at each pixel (n, *grid), in units that make each image's about 1."""

    inputs: Tensor  # of the step's inputs, times their weights
    bias: Tensor  # (n, 1, 1)
    outputs: Tensor  # of their sums
    inverse: Tensor  # 1 / outputs, or zero at a blank pixel
    features: list[Tensor]  # for the activation


@dataclass(frozen=True)
class Maps:
    """What a stage needs to know about each of n images."""

    deviations: Tensor  # (n, *space) in float64: of the stage's inputs
    steps: list[StepMaps]
    pooling: Tensor  # (n, *grid): the deviations that are pooled, in the last of ``units``
    units: Tensor  # (n, steps + 1) in float64; zero for an image that is blank there
    pixels: Tensor | None  # (n, channels, *grid), scaled like the first step's inputs


def maps(stage: Stage, deviations: Tensor, pixels: Tensor | None, dtype: torch.dtype) -> Maps:
    """From the float64 deviations (n, *space) of the stage's inputs, or the images themselves.

    Each image has its own unit in each step. So nothing in the stencils overflows or underflows,
    and images that differ only in scale are treated as accurately as equal ones.
    """
    std, units = _on_grid(deviations, stage, stage.space), []
    steps: list[StepMaps] = []
    for step in stage.steps:
        gain = step.weight_std / math.sqrt(math.prod(step.window))
        unit = (gain * _largest(std)).clamp(min=step.bias_std)
        divisor = unit.masked_fill(unit == 0, 1)
        if pixels is not None and not steps:
            pixels = pixels * (gain / math.sqrt(pixels.shape[1])) / divisor[:, None]
            pixels = _on_grid(pixels, stage, stage.space).to(dtype)
        inputs, bias = gain * std / divisor, torch.full_like(unit, step.bias_std) / divisor
        outputs = root(box_sum(inputs.square(), step.window) + bias.square())
        std, features = step.activation.describe(outputs * unit)
        std = _on_grid(std, stage, stage.space)
        inputs, bias, outputs, inverse = (
            each.to(dtype) for each in (inputs, bias, outputs, reciprocal(outputs, dtype))
        )
        steps.append(StepMaps(inputs, bias, outputs, inverse, [f.to(dtype) for f in features]))
        units.append(unit)
    # Pixels that do not fill a pool are left out.
    std = _on_grid(std, stage, [n * side for n, side in zip(stage.pooled, stage.pool, strict=True)])
    unit = _largest(std)
    pooling = (std / unit.masked_fill(unit == 0, 1)).to(dtype)
    return Maps(deviations, steps, pooling, torch.cat([*units, unit], 1)[:, :, 0], pixels)


def pixel_deviations(pixels: Tensor) -> Tensor:
    """The root mean square over the channels of (n, channels, *space)."""
    largest = pixels.detach().abs().amax((1, 2, 3), keepdim=True)
    return root((pixels / largest.masked_fill(largest == 0, 1)).square().mean(1)) * largest[:, 0]


def _largest(std: Tensor) -> Tensor:
    return std.detach().amax((1, 2), keepdim=True)


def _on_grid(values: Tensor, stage: Stage, kept: Sequence[int]) -> Tensor:
    """The first ``kept`` rows and columns, with zeros over the rest of the grid."""
    (height, width), (rows, cols) = stage.grid, kept
    if (rows, cols) == (height, width):
        return values
    return torch.nn.functional.pad(values[..., :rows, :cols], (0, width - cols, 0, height - rows))
