"""Discrete Fourier transforms as straight-line arithmetic, and their order for a whole image."""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

LARGEST_RADIX = 37  # code for a longer transform would live on the stack, not in registers


@dataclass(frozen=True)
class Complex:
    """A complex number whose parts are anything with arithmetic."""

    real: Any
    imag: Any

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Complex | complex") -> "Complex":
        return Complex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    def scaled(self, factor: float) -> "Complex":
        return Complex(self.real * factor, self.imag * factor)

    def turned(self, turns: int, whole: int) -> "Complex":
        """Times e^(2πi·turns/whole). Quarter turns cost nothing."""
        quarters, rest = divmod(4 * turns % (4 * whole), whole)
        if rest:
            return self * cmath.exp(2j * math.pi * turns / whole)
        return Complex(-self.imag, self.real).turned(quarters - 1, 4) if quarters else self


def dft(length: int, load: Callable[[int], Complex]) -> Iterator[tuple[int, Complex]]:
    """Each k with Σ_j load(j)·e^(2πi·jk/length), in whichever order frees registers soonest.

    Every input is loaded once, before the first output appears, so it can run in place.
    """
    first = _split(length)
    if first == length:
        yield from _prime_dft([load(j) for j in range(length)])
        return
    second = length // first
    coprime = math.gcd(first, second) == 1  # then Good and Thomas's indexing needs no twiddles
    step = first if coprime else 1
    columns = [
        dict(dft(first, lambda j1, j2=j2: load((j1 * second + j2 * step) % length)))  # type: ignore[misc]
        for j2 in range(second)
    ]
    for k1 in range(first):
        row = [
            column[k1].turned(0 if coprime else j2 * k1, length)
            for j2, column in enumerate(columns)
        ]
        for k2, value in dft(second, row.__getitem__):
            if coprime:
                yield next(k for k in range(k1, length, first) if k % second == k2), value
            else:
                yield k1 + first * k2, value


def _divisors(length: int) -> list[int]:
    return [factor for factor in range(2, min(length, LARGEST_RADIX) + 1) if length % factor == 0]


def _split(length: int) -> int:
    """A factor to split off: coprime to the rest if possible, and near the square root."""
    return min(
        _divisors(length)[:-1] or [length],
        key=lambda factor: (math.gcd(factor, length // factor) > 1, abs(factor**2 - length)),
    )


def _prime_dft(values: list[Complex]) -> Iterator[tuple[int, Complex]]:
    length = len(values)
    if length == 2:
        yield from enumerate([values[0] + values[1], values[0] - values[1]])
        return
    # Terms j and −j share a cosine and a sine, and so do outputs k and −k.
    half = range(1, length // 2 + 1)
    sums = [values[j] + values[-j] for j in half]
    differences = [values[j] - values[-j] for j in half]
    yield 0, sum(sums, values[0])
    for k in half:
        angles = [2 * math.pi * (j * k % length) / length for j in half]
        even = sum((s.scaled(math.cos(a)) for s, a in zip(sums, angles, strict=True)), values[0])
        sines = [d.scaled(math.sin(a)) for d, a in zip(differences, angles, strict=True)]
        odd = sum(sines[1:], sines[0]).turned(1, 4)
        yield k, even + odd
        yield length - k, even - odd


@dataclass(frozen=True)
class Pass:
    """``stride`` transforms of length ``radix`` on a block of ``radix × stride`` points.

    Afterwards output k of transform o is multiplied by the twiddle
    e^(2πi·k·(o // inner)/(radix·stride/inner)), and each run of ``stride`` points is a block
    for the next pass. ``inner`` counts the points of the axes that follow.
    """

    radix: int
    stride: int
    inner: int

    def twiddles(self) -> list[complex]:
        rest = self.stride // self.inner
        turn = 2j * math.pi / (rest * self.radix)
        return [cmath.exp(turn * j * k) for j in range(rest) for k in range(self.radix)]


def plan(space: Sequence[int]) -> tuple[Pass, ...] | None:
    """Passes that transform an array in place and leave it scrambled, which a mean ignores.

    There are none if a length has a prime factor above `LARGEST_RADIX`.
    """
    passes, inner = [], math.prod(space)
    for length in space:
        inner //= length
        while length > 1:
            if not (divisors := _divisors(length)):
                return None
            even_share = length ** (1 / math.ceil(math.log(length, LARGEST_RADIX + 0.5)))
            radix = min(divisors, key=lambda factor: abs(math.log(factor / even_share)))
            length //= radix
            passes.append(Pass(radix, length * inner, inner))
    return tuple(passes)
