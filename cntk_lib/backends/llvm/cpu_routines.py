"""Fused CPU routines: distance, profile and mean in one pass, with one pair in each SIMD lane.

Each fills a `Block` of the Gram matrix, whose columns it takes in groups of one vector. Those
that start from inner products leave NaN for a close pair, and then return 1.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from cntk_lib.backends.llvm import simd
from cntk_lib.backends.llvm.dft import Complex, Pass, dft
from cntk_lib.backends.llvm.jit import compiled
from cntk_lib.backends.llvm.simd import Array, Index, Integer, Variable, Vector, loop


@dataclass(frozen=True)
class Design:
    """What is fixed when a routine is compiled."""

    formula: Callable[..., Vector]
    angular: bool
    weighted: bool
    close: float
    width: int  # columns in a group

    def values(self, near: Vector, far: Vector | None = None) -> Vector:
        """The profile, from |x − y|² and, for unit vectors, |x + y|²."""
        if not self.angular:
            return self.formula(near.sqrt())
        return self.formula(*simd.angle_sine_cosine(near, far or 4.0 - near))


@dataclass
class Block:
    """Rows and columns of the Gram matrix, and the memory that starts at their first entry."""

    design: Design
    out: Array
    out_stride: Index
    row_start: Index
    row_stop: Index
    col_start: Index
    col_stop: Index
    x_weights: Array
    y_weights: Array

    def __post_init__(self) -> None:
        self.left_close_pairs = Variable(simd.as_index(0))

    def rows(self) -> Iterator[Index]:
        return loop(self.row_start, self.row_stop)

    def groups(self) -> Iterator[Index]:
        width = self.design.width
        return loop(self.col_start // width, (self.col_stop + width - 1) // width)

    def per_pair(self, x: Array, y: Array, row: Index, group: Index) -> tuple[Vector, Vector]:
        width = self.design.width
        return x.broadcast(row, width), y.load(group * width, width)

    def write(self, row: Index, group: Index, values: Vector) -> None:
        if self.design.weighted:
            x_weight, y_weight = self.per_pair(self.x_weights, self.y_weights, row, group)
            values = values * x_weight * y_weight
        first = group * self.design.width
        offset = (row - self.row_start) * self.out_stride + first - self.col_start
        self.out.store_lanes(offset, values, self.col_start - first, self.col_stop - first)

    def unless_close(self, values: Vector, total: Vector, least: Vector, most: Vector) -> Vector:
        """NaN where the extremes of |x − y|² are too near a cusp, given |x|² + |y|²."""
        margin = total * self.design.close
        safe = least > margin
        if self.design.angular:
            safe &= 4.0 - most > margin
        with simd.when(safe.all(), holds=False):
            self.left_close_pairs.set(simd.as_index(1))
        return values.where(safe, math.nan)


@compiled
def from_differences(
    design: Design,
    size: int,
    shifts: int,
    *,
    x: Array,  # (n, size)
    y: Array,  # (groups, size, width)
    sources: Array,  # (shifts, size): where each coordinate of a shifted point comes from
    scale_squared: Array,
    **where: Any,
) -> None:
    block, width = Block(design, **where), design.width
    scale = scale_squared.broadcast(0, width)
    for row in block.rows():
        for group in block.groups():
            total = Variable(scale.like(0.0))
            for shift in loop(shifts):
                near, far = scale.like(0.0), scale.like(0.0)
                for k in range(size):
                    u = x.broadcast(row * size + sources.integer(shift * size + k), width)
                    v = y.load((group * size + k) * width, width)
                    near, far = (u - v) * (u - v) + near, (u + v) * (u + v) + far
                total.set(
                    total.get() + design.values(near if design.angular else near * scale, far)
                )
            block.write(row, group, total.get() * (1 / shifts))


@compiled
def from_patches(
    design: Design,
    *,
    x: Array,  # (n, patches, size)
    y: Array,  # (groups, patches, size, width)
    patches: Index,
    size: Index,
    x_factors: Array,  # (n, patches): a weight belongs to a patch, not to a point
    y_factors: Array,  # (groups, patches, width)
    scale_squared: Array,
    **where: Any,
) -> None:
    """The sum over patches, from differences at any size: blank patches are all close pairs."""
    block, width = Block(replace(design, weighted=False), **where), design.width
    scale = scale_squared.broadcast(0, width)
    for group in block.groups():
        for row in block.rows():
            total = Variable(scale.like(0.0))
            for patch in loop(patches):
                i, j = row * patches + patch, group * patches + patch
                near, far = Variable(scale.like(0.0)), Variable(scale.like(0.0))
                for k in loop(size):
                    u, v = x.broadcast(i * size + k, width), y.load((j * size + k) * width, width)
                    near.set((u - v) * (u - v) + near.get())
                    far.set((u + v) * (u + v) + far.get())
                term = design.values(near.get() * scale, far.get())
                if design.weighted:
                    x_factor, y_factor = block.per_pair(x_factors, y_factors, i, j)
                    term = term * x_factor * y_factor
                total.set(total.get() + term)
            block.write(row, group, total.get())


ROWS_TOGETHER = 6  # their sums take three quarters of the registers
_TERMS_TOGETHER = 256  # a long sum is taken in parts, which keeps its rounding error small


@compiled
def from_products(
    design: Design,
    *,
    x: Array,  # (n + ROWS_TOGETHER, size)
    y: Array,  # (groups, size, width)
    size: Index,
    x_squares: Array,
    y_squares: Array,
    work: Array,  # (ROWS_TOGETHER, width)
    **where: Any,
) -> Index:
    """A matrix product whose entries go through the profile before they leave the cache."""
    block, width = Block(design, **where), design.width
    zero = y.load(0, width).like(0.0)
    for group in block.groups():
        for first, count in _parts(block.row_start, block.row_stop, ROWS_TOGETHER):
            for i in range(ROWS_TOGETHER):
                work.store(i * width, zero)
            for start, terms in _parts(simd.as_index(0), size, _TERMS_TOGETHER):
                sums = [Variable(zero) for _ in range(ROWS_TOGETHER)]
                for k in loop(start, start + terms):
                    v = y.load((group * size + k) * width, width)
                    for i, part in enumerate(sums):
                        part.set(x.broadcast((first + i) * size + k, width) * v + part.get())
                for i, part in enumerate(sums):
                    work.store(i * width, work.load(i * width, width) + part.get())
            for row in loop(first, first + count):
                x_square, y_square = block.per_pair(x_squares, y_squares, row, group)
                total = x_square + y_square
                near = total - 2.0 * work.load((row - first) * width, width)
                block.write(row, group, block.unless_close(design.values(near), total, near, near))
    return block.left_close_pairs.get()


def _parts(start: Index, stop: Index, step: int) -> Iterator[tuple[Index, Index]]:
    """The start and the length of each part of a range."""
    for index in loop((stop - start + step - 1) // step):
        first = start + index * step
        yield first, (stop - first).clamp(0, step)


def work_size(passes: tuple[Pass, ...], width: int) -> int:
    return passes[0].radix * _pitch(passes) * width


def _pitch(passes: tuple[Pass, ...]) -> int:
    """Points between the first pass's outputs. Odd, so that they do not share a cache set."""
    return passes[0].stride | 1


@compiled
def from_spectra(
    design: Design,
    passes: tuple[Pass, ...],
    channels: int,
    *,
    x: Array,  # (n, stride, radix, channels, 2): conjugate spectra of unit vectors, over pixels
    y: Array,  # (groups, stride, radix, channels, 2, width / 2)
    x_norms: Array,
    y_norms: Array,
    twiddles: Array,
    work: Array,
    **where: Any,
) -> Index:
    """A group's first half is the real part of y and its second half the imaginary part.

    Correlation with a real x keeps them apart, so one complex transform serves two pairs, and a
    point of ``work`` read as one long vector holds the cosines of the whole group.
    """
    block, width, lanes = Block(design, **where), design.width, design.width // 2
    pixels = passes[0].radix * passes[0].stride

    def product(row: Index, group: Index, frequency: Index) -> Complex:
        def term(channel: Integer) -> Complex:
            u = x + ((row * pixels + frequency) * channels + channel) * 2
            v = y + ((group * pixels + frequency) * channels + channel) * width
            return _broadcast(u, lanes) * _load(v, lanes)

        first = term(0)
        real, imag = Variable(first.real), Variable(first.imag)
        for channel in loop(1, channels) if channels > 1 else ():
            more = term(channel)
            real.set(more.real + real.get())
            imag.set(more.imag + imag.get())
        return Complex(real.get(), imag.get())

    for group in block.groups():
        for row in block.rows():
            x_norm, y_norm = block.per_pair(x_norms, y_norms, row, group)
            # A fused x² + y² rounds one square only, an asymmetry that adds up along a row.
            gap, slope = x_norm - y_norm, 2.0 * x_norm * y_norm
            total = gap * gap + slope
            least, most = Variable(total.like(math.inf)), Variable(total.like(0.0))
            mean = Variable(total.to(64).like(0.0))
            spectrum = functools.partial(product, row, group)
            for cosines in _transform(passes, spectrum, work, _pitch(passes), twiddles, lanes):
                part = Variable(total.like(0.0))
                for shift in loop(passes[-1].radix):
                    near = total - slope * cosines.load(shift * width, width)
                    least.set(least.get().minimum(near))
                    most.set(most.get().maximum(near))
                    part.set(part.get() + design.values(near))
                mean.set(mean.get() + part.get().to(64))
            values = (mean.get() * (1 / pixels)).to(total.bits)
            block.write(row, group, block.unless_close(values, total, least.get(), most.get()))
    return block.left_close_pairs.get()


def _transform(
    passes: tuple[Pass, ...],
    source: Callable[[Index], Complex] | None,
    work: Array,
    pitch: int,
    twiddles: Array,
    lanes: int,
) -> Iterator[Array]:
    """Transform ``source``, or else ``work`` in place, and yield each run as it is finished.

    Depth first, so that a run is used while it is still in the nearest cache.
    """
    this, point = passes[0], 2 * lanes
    for offset in loop(this.stride):

        def load(k: int, offset: Index = offset) -> Complex:
            if source:
                return source(offset * this.radix + k)
            return _load(work + (offset + k * pitch) * point, lanes)

        for k, value in dft(this.radix, load):
            if k and this.stride > this.inner:
                value *= _broadcast(twiddles + (offset // this.inner * this.radix + k) * 2, lanes)
            work.store((offset + k * pitch) * point, value.real)
            work.store((offset + k * pitch) * point + lanes, value.imag)
    if len(passes) == 1:
        yield work
        return
    later = twiddles + 2 * len(this.twiddles())
    for output in loop(this.radix):
        run = work + output * pitch * point
        yield from _transform(passes[1:], None, run, passes[1].stride, later, lanes)


def _load(array: Array, lanes: int) -> Complex:
    return Complex(array.load(0, lanes), array.load(lanes, lanes))


def _broadcast(array: Array, lanes: int) -> Complex:
    return Complex(array.broadcast(0, lanes), array.broadcast(1, lanes))
