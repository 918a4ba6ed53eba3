"""How one layer changes the kernel at one pair of pixels: written once, for tensors and vectors.

Let u and v be a channel's values at a pixel of x and a pixel of y. The textbook recursion carries
E[uv], but rounding that by ε moves the angle between equal points by √ε in every layer, and a
chaotic network then amplifies the error. So we carry E(u − v)², which layers also sum, and which
stays accurate as it goes to zero.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cntk_lib.maths.formulas import Values, root

Features = Callable[[int], Values]  # the k-th of the numbers that describe one pixel


class Pair(NamedTuple):
    """E(u − v)², E(u + v)², the tangent kernel and E[uv]. Whatever is not needed is None."""

    near: Values
    far: Values = None
    ntk: Values = None
    product: Values = None

    @property
    def cosine(self) -> Values:
        """E[uv], for u and v of unit variance."""
        return 1.0 - 0.5 * self.near if self.far is None else 0.25 * (self.far - self.near)

    def map(self, function: Callable[[Values], Values]) -> "Pair":
        return Pair(*(None if field is None else function(field) for field in self))


def reciprocal(std: Tensor, dtype: torch.dtype) -> Tensor:
    """1/std, or zero where the product of two such numbers, or its slope, might overflow."""
    return std.masked_fill(std < 16 * math.sqrt(torch.finfo(dtype).tiny), math.inf).reciprocal()


def clamp(values: Values, low: float, high: float) -> Values:
    if isinstance(values, Tensor):
        return values.clamp(low, high)
    return values.maximum(low).minimum(high)


@functools.cache
def _arc_over_sine(bits: int) -> tuple[list[float], list[float]]:
    """θ / sin θ for acute θ, to a few roundings, as a ratio of polynomials in cos θ.

    A ratio needs half the multiplications of one polynomial, and the divider has time to spare.
    """
    degree = {32: 3, 64: 5}[bits]
    cosine = (1 + np.polynomial.chebyshev.chebpts1(64)) / 2
    target = np.arccos(cosine) / np.sqrt((1 - cosine) * (1 + cosine))
    powers = np.vander(cosine, degree + 1)
    system = np.hstack([powers, -target[:, None] * powers[:, :-1]])
    solution = np.linalg.lstsq(system, target, rcond=0)[0]
    solution += np.linalg.lstsq(system, target - system @ solution, rcond=0)[0]
    return solution[: degree + 1].tolist(), [*solution[degree + 1 :].tolist(), 1.0]


def angle(sine: Values, cosine: Values, acute: bool = True) -> Values:
    """The angle with this sine and cosine, between −π/2 and π/2, or up to π if not acute."""
    if isinstance(sine, Tensor):
        return torch.atan2(sine, cosine)
    if acute:
        above, below = (
            functools.reduce(lambda total, term: total * cosine + term, terms)
            for terms in _arc_over_sine(sine.bits)
        )
        return sine * (above / below)
    folded = angle(sine, cosine.maximum(-cosine))
    return (math.pi - folded).where(cosine < 0.0, folded)


def of_inputs(x: Values, y: Values, two_sided: bool) -> Pair:
    """The moments of wx and wy for one standard normal w: an input's weight, or a bias."""
    difference, total = x - y, x + y
    if not two_sided:
        return Pair(difference * difference)
    return Pair(difference * difference, total * total, None, x * y)


def rescaled(unit: Pair, a: Values, b: Values) -> Pair:
    """The moments of au and bv, from those of u and v with unit variance."""
    difference, product = a - b, a * b
    mismatch = difference * difference
    near, ntk = product * unit.near + mismatch, None if unit.ntk is None else product * unit.ntk
    if unit.far is None:
        return Pair(near, None, ntk)
    return Pair(near, product * unit.far + mismatch, ntk, product * unit.cosine)


def added(first: Pair, second: Pair) -> Pair:
    sums = (a if b is None else a + b for a, b in zip(first, second, strict=True))
    return Pair(*sums)


def standardised(pair: Pair, a: Values, b: Values, inverse: Values) -> Pair:
    """The reverse of `rescaled`, given ``inverse`` = 1/ab, or zero at a blank pixel."""
    difference = a - b
    mismatch = difference * difference
    near, ntk = (pair.near - mismatch) * inverse, None if pair.ntk is None else pair.ntk * inverse
    if pair.far is None:
        return Pair(clamp(near, 0.0, 4.0), None, ntk)
    # Where a ≫ b the subtraction leaves nothing. ReLU's output is then as small as b, so it does
    # not matter; a saturating activation's is not, so there we go back to E[uv].
    alike, doubled = mismatch < a * b, 2.0 * pair.product * inverse
    near = near.where(alike, 2.0 - doubled)
    far = ((pair.far - mismatch) * inverse).where(alike, 2.0 + doubled)
    return Pair(clamp(near, 0.0, 4.0), clamp(far, 0.0, 4.0), ntk)


def trained(unit: Pair) -> Pair:
    """Θ ← Θ + Σ: the gradients of a layer's own weights and biases."""
    return unit._replace(ntk=unit.cosine if unit.ntk is None else unit.ntk + unit.cosine)


class Nonlinearity:
    """What an activation φ does to Gaussian inputs. This base class is φ(u) = u."""

    #: Whether φ(cu) = cφ(u) for c > 0. If not, `Pair.far` must be carried too.
    homogeneous = True
    #: Whether `act` can run as fused code, and in float32.
    fusible = True
    #: How many features `describe` gives, at most.
    features = 0

    def describe(self, std: Tensor) -> tuple[Tensor, list[Tensor]]:
        """√E[φ(u)²] for u of this standard deviation, and the features that `act` needs."""
        return std, []

    def act(self, unit: Pair, x: Features, y: Features, acute: bool = False) -> Pair:
        """The standardised moments of φ(u) and φ(v), from those of u and v.

        ``acute`` promises that u and v are not anticorrelated.
        """
        return unit


class Rectifier(Nonlinearity):
    """The arc-cosine kernels: cos θ ← cos θ + (sin θ − θ cos θ)/π and Θ ← (1 − θ/π) Θ."""

    def describe(self, std: Tensor) -> tuple[Tensor, list[Tensor]]:
        return std * math.sqrt(0.5), []

    def act(self, unit: Pair, x: Features, y: Features, acute: bool = False) -> Pair:
        far = 4.0 - unit.near if unit.far is None else unit.far
        sine, cosine = 0.5 * root(unit.near * far), unit.cosine
        theta = angle(sine, cosine, acute)
        near = unit.near - (2 / math.pi) * (sine - theta * cosine)
        ntk = None if unit.ntk is None else unit.ntk * (1.0 - (1 / math.pi) * theta)
        return Pair(near, None if unit.far is None else 4.0 - near, ntk)


class ErrorFunction(Nonlinearity):
    """E[erf(u) erf(v)] = (2/π) asin(pq cos θ), with p² = 2s²/(1 + 2s²) for u of deviation s."""

    homogeneous = False
    features = 4
    _LINEAR = 1e-8  # below this deviation erf is linear to rounding

    def describe(self, std: Tensor) -> tuple[Tensor, list[Tensor]]:
        raised = std.clamp(min=self._LINEAR)
        rest = 1 / (1 + 2 * raised * raised)  # 1 − p²
        square = 2 * raised * raised * rest
        cosine = (rest * (1 + square)).sqrt()
        arc = torch.atan2(square, cosine)
        output = (arc * (2 / math.pi)).sqrt() * (std / raised)
        return output, [square.sqrt(), rest, cosine, arc.rsqrt()]

    def act(self, unit: Pair, x: Features, y: Features, acute: bool = False) -> Pair:
        (p, p_rest, p_cosine, p_norm), (q, q_rest, q_cosine, q_norm) = (
            [features(k) for k in range(self.features)] for features in (x, y)
        )
        positive, norm, sine_squared = (
            unit.near < unit.far,
            p_norm * q_norm,
            unit.near * unit.far / 4,
        )
        c = unit.cosine.where(positive, -unit.cosine)
        sine = p * q * c
        cosine = root(p_rest + p * p * (q_rest + q * q * sine_squared))
        correlation = angle(sine, cosine) * norm

        def excess(p: Values, q: Values, p_cosine: Values, difference: Values) -> Values:
            """asin(p²) − asin(pqc), by the formula for the sine of a difference."""
            numerator = p * (difference + q * q * sine_squared)
            denominator = p * cosine + q * c * p_cosine
            return norm * angle(numerator / denominator, p_cosine * cosine + p * p * sine)

        difference = p * p * q_rest - q * q * p_rest
        first, second = excess(p, q, p_cosine, difference), excess(q, p, q_cosine, -difference)
        # 1 − correlation, without subtracting nearly equal numbers.
        gap = (correlation * (first + second) + first * second) / (1.0 + correlation)
        gap = 2.0 * gap.where((p - q) * (p - q) < p * q, 1.0 - correlation)
        ntk = None if unit.ntk is None else unit.ntk * (p * q * norm / cosine)
        return Pair(gap.where(positive, 4.0 - gap), (4.0 - gap).where(positive, gap), ntk)


IDENTITY, RELU, ERF = Nonlinearity(), Rectifier(), ErrorFunction()
