"""Signals whose patches of two pixels lie on unit circles, described by their angles."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import Tiling
from cntk_lib.kernels.base import Kernel, as_kernel


@dataclass
class OnCircles(Kernel):
    """k(e(t), e(t′)), with e(t) = (cos 2πt₁, sin 2πt₁, cos 2πt₂, sin 2πt₂, …).

    A point of m angles, in turns, stands for a signal of 2m pixels. So the unit cube of
    `teacher_student_curve` becomes m circles, with patches uniform on each, and no walls.

    >>> from cntk_lib import Laplace
    >>> round(OnCircles(Laplace(bandwidth=2.0))([[0.0]], [[0.5]]).item(), 4)
    0.3679
    """

    base: Kernel

    def __post_init__(self) -> None:
        as_kernel(self.base, "base")

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        left = _signals(x)
        return self.base.tiling(left, left if y is x else _signals(y), policy)

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        return self.base.diagonal(_signals(x), policy)


def _signals(turns: Tensor) -> Tensor:
    angles = 2 * math.pi * turns
    return torch.stack([angles.cos(), angles.sin()], dim=-1).flatten(-2)
