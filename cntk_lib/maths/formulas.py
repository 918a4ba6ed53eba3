"""The built-in kernels' formulas, each written once.

They use only arithmetic and ``.exp()``, which torch tensors, the CPU compiler's vectors and
Triton's blocks all have, so every path runs these very functions.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Values = Any  # a Tensor, a simd.Vector or a Triton block


def root(squares: Values) -> Values:
    """The square root, with slope zero at zero so that gradients stay finite at a cusp."""
    if not getattr(squares, "requires_grad", False):
        return squares.sqrt()
    zero = squares == 0
    return squares.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def laplace(distance: Values) -> Values:
    return (-distance).exp()


def gaussian(distance: Values) -> Values:
    return (-0.5 * distance * distance).exp()


def matern_3_2(distance: Values) -> Values:
    scaled = distance * 3.0**0.5
    return (1.0 + scaled) * (-scaled).exp()


def matern_5_2(distance: Values) -> Values:
    scaled = distance * 5.0**0.5
    return (1.0 + scaled + scaled * scaled * (1.0 / 3.0)) * (-scaled).exp()


def relu_ntk(angle: Values, sine: Values, cosine: Values) -> Values:
    return sine * (0.5 / math.pi) + (1.0 - angle * (1.0 / math.pi)) * cosine


def relu_nngp(angle: Values, sine: Values, cosine: Values) -> Values:
    return (sine + (math.pi - angle) * cosine) * (0.5 / math.pi)


def bare_angle(angle: Values, sine: Values, cosine: Values) -> Values:
    """Not a kernel: the start of a deep network's recursion."""
    return angle


FUSIBLE = (laplace, gaussian, matern_3_2, matern_5_2, relu_ntk, relu_nngp, bare_angle)


@dataclass(frozen=True)
class Profile:
    """A kernel as a function of how far apart two points are.

    ``formula`` takes ``scale`` times their distance. For an ``angular`` profile the points are
    unit vectors, and it takes the angle between them, with its sine and cosine.
    """

    formula: Callable[..., Values]
    scale: float = 1.0
    angular: bool = False
