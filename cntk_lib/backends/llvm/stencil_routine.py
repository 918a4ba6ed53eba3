"""The fused routine for one stage: one pair of images in each SIMD lane, one offset at a time.

An offset's moments go through all the steps in two buffers that stay in the cache. The arithmetic
is that of `recursion`, traced on vectors.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

from cntk_lib.backends.llvm.jit import compiled
from cntk_lib.backends.llvm.simd import Array, Index, Integer, Variable, Vector, as_index, loop
from cntk_lib.backends.llvm.stencil_layout import Design, Images, Moments, Run
from cntk_lib.maths import recursion
from cntk_lib.maths.recursion import Pair
from cntk_lib.maths.stages import Size, taps


def _wrapped(position: Integer, length: int) -> Index:
    """``position % length``, for a position that is less than twice the length."""
    position = as_index(position)
    return position - (position - (length - 1)).clamp(0, 1) * length


@dataclass(frozen=True)
class _Offset:
    """The stencil problem of one offset, for one group of pairs."""

    design: Design
    x: Images
    y: Images
    shift: Index
    work: Moments

    def pixels(self, row: Integer, col: Integer) -> tuple[Index, Index]:
        """p and q = p + offset, as positions in the flattened grid."""
        height, width = self.design.grid
        down, across = self.shift // width + row, self.shift % width + col
        moved = _wrapped(down, height) * width + _wrapped(across, width)
        return as_index(row) * width + col, moved

    def buffer(self, step: Integer) -> Moments:
        """The moments that a step sums."""
        return self.work + (step % 2) * math.prod(self.design.grid)

    def start(self, entry: Moments, sources: Array, pixels: Index) -> None:
        x, y, two_sided = self.x, self.y, self.design.job.two_sided
        out, (height, width) = self.buffer(0), self.design.grid
        for p, q in (self.pixels(row, col) for row in loop(height) for col in loop(width)):
            if not self.design.channels:
                unit = entry[sources.integer(p) * pixels + sources.integer(q)]
                out[p] = recursion.rescaled(unit, x.at(1, p), y.at(1, q))
                continue
            out[p] = recursion.of_inputs(x.at(1, p), y.at(1, q), two_sided)
            for slot in loop(2, self.design.channels + 1) if self.design.channels > 1 else ():
                more = recursion.of_inputs(x.at(slot, p), y.at(slot, q), two_sided)
                out[p] = recursion.added(out[p], more)

    def sums(self, step: Integer, window: Size, row: Integer) -> Callable[[Integer], Pair]:
        """The sum over the window at each column in turn. Its columns slide through registers."""
        (height, width), source = self.design.grid, self.buffer(step)
        lines = [source + _wrapped(row + tap % height, height) * width for tap in taps(window[0])]
        *behind, ahead = (tap % width for tap in taps(window[1]))

        def column(col: Integer) -> Pair:
            return reduce(recursion.added, (line[col] for line in lines))

        kept = [column(tap).map(Variable) for tap in behind]

        def total(col: Integer) -> Pair:
            columns = [
                *(each.map(Variable.get) for each in kept),
                column(_wrapped(col + ahead, width)),
            ]
            for variables, values in zip(kept, columns[1:], strict=True):
                for variable, value in zip(variables, values, strict=True):
                    if variable is not None:
                        variable.set(value)
            return reduce(recursion.added, columns)

        return total

    def activations(self, run: Run, step: Integer, row_done: Callable = lambda: None) -> Iterator:
        """The standardised moments of a step's activations, with p and q, wherever p is real.

        A row is activated while the next is summed and standardised. The two halves do not wait
        for each other, so the divider and the multipliers are busy at the same time.
        """
        design, x, y = self.design, self.x, self.y
        slot, (height, width) = design.first_slot + step * design.slots, design.space
        biases = x.bias(step), y.bias(step)
        bias = recursion.of_inputs(*biases, design.job.two_sided)
        spare = self.work + 2 * math.prod(design.grid)
        waiting = Moments(spare.memory, design.fields[:3], design.lanes)

        def standardiser(row: Integer) -> Callable[[Integer], None]:
            summed = self.sums(step, run.window, row)

            def standardise(col: Integer) -> None:
                p, q = self.pixels(row, col)
                pair = recursion.added(summed(col), bias)
                inverse = x.at(slot + 1, p) * y.at(slot + 1, q)
                unit = recursion.standardised(pair, x.at(slot, p), y.at(slot, q), inverse)
                waiting[col] = recursion.trained(unit) if design.job.ntk and run.trained else unit

            return standardise

        first = standardiser(0)
        for col in loop(width):
            first(col)
        for row in loop(height):
            following = standardiser(_wrapped(row + 1, height)) if height > 1 else None
            for col in loop(width):
                unit, (p, q) = waiting[col], self.pixels(row, col)
                if following:
                    following(col)
                features = x.features(slot + 3, p), y.features(slot + 3, q)
                yield run.activation.act(unit, *features, acute=run.acute), p, q
            row_done()

    def advance(self, run: Run, step: Integer) -> None:
        design, slot = self.design, self.design.first_slot + step * self.design.slots
        x, y, out = self.x, self.y, self.buffer(step + 1)
        for unit, p, q in self.activations(run, step):
            out[p] = recursion.rescaled(unit, x.at(slot + 2, p), y.at(slot + 2, q))
        # On the border x is blank, so only y contributes.
        (height, width), (real_height, real_width) = design.grid, design.space
        for rows, cols in (
            ((real_height, height), (0, width)),
            ((0, real_height), (real_width, width)),
        ):
            for p, q in (self.pixels(row, col) for row in loop(*rows) for col in loop(*cols)):
                b = y.at(slot + 2, q)
                out[p] = recursion.of_inputs(b.like(0.0), b, design.job.two_sided)

    def finish(self, out: Array, cell: Array) -> None:
        """The last step, whose Σ and Θ are added to ``out``: (cells, cells, 2, lanes)."""
        design, lanes, kinds = self.design, self.design.lanes, 1 + self.design.job.ntk
        zero = self.x.bias(0).like(0.0)
        # Sums by row, then by offset, keep the rounding of so many terms small.
        parts = [Variable(zero) for _ in range(kinds)]
        totals = [Variable(zero.to(64)) for _ in range(kinds)]

        def add(position: Integer, kind: int, term: Vector) -> None:
            position = (position * kinds + kind) * lanes
            out.store(position, out.load(position, lanes) + term.to(64))

        def row_done() -> None:
            for total, part in zip(totals, parts, strict=True):
                total.set(total.get() + part.get().to(64))
                part.set(zero)

        for unit, p, q in self.activations(design.runs[-1], design.steps - 1, row_done):
            weight = self.x.at(0, p) * self.y.at(0, q)
            for kind, value in enumerate((unit.cosine, unit.ntk)[:kinds]):
                if design.cells == 1:
                    parts[kind].set(weight * value + parts[kind].get())
                else:
                    add(cell.integer(p) * design.cells + cell.integer(q), kind, weight * value)
        for kind in range(kinds) if design.cells == 1 else ():
            add(0, kind, totals[kind].get())


@compiled
def stage_sums(
    design: Design,
    *,
    x: Array,  # (n, numbers), or if paired like y
    y: Array,  # (groups, numbers, lanes)
    entry: Array,  # (n, groups, pixels, pixels, fields, lanes)
    out: Array,  # (n, groups, cells, cells, 2, lanes): float64 zeros
    work: Array,
    shifts: Array,
    shift_count: Index,
    sources: Array,  # for each pixel of the grid, its pixel in ``entry``
    pixels: Index,
    cell: Array,  # and its pool
    groups: Index,
    row_count: Index,
    start: Index,  # the range of (group, row) to do
    stop: Index,
) -> None:
    lanes, paired = design.lanes, design.job.paired
    for task in loop(start, stop):
        group, row = task // row_count, task % row_count
        left = Images(design, x + (group * lanes if paired else row) * design.numbers, not paired)
        right = Images(design, y + group * lanes * design.numbers, shared=False)
        pair = row * groups + group
        for k in loop(shift_count):
            moments = Moments(work, design.fields, lanes)
            offset = _Offset(design, left, right, shifts.integer(k), moments)
            standardised = Moments(entry, design.fields[:3], lanes) + pair * pixels * pixels
            offset.start(standardised, sources, pixels)
            first = 0
            for run in design.runs[:-1]:
                for step in loop(first, first + run.repeats):
                    offset.advance(run, step)
                first += run.repeats
            offset.finish(out + pair * (design.cells**2 * (1 + design.job.ntk) * lanes), cell)
