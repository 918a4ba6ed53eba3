"""Cholesky factorisation in place, on the lower triangle alone, for the largest Gram matrices."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from cntk_lib.core import memory
from cntk_lib.core.tiles import progress
from cntk_lib.linalg import gram
from cntk_lib.linalg.factors import cholesky, pivot_rounding

_ENDLESS = 1e200  # as a pivot, it gives its row no coefficient and the later rows no part in it


class InPlace:
    """A `Solver` that holds the float64 factor L of K + n·ridge·I = LLᵀ in 4n² bytes.

    ``strips`` gives K[start:stop, :stop] for consecutive ranges of rows. Each is turned into its
    rows of L before the next is asked for, so K itself is never held. A float64 strip is
    overwritten. Every size gets the shift of the whole, n·ridge.
    """

    @staticmethod
    def bytes(n: int) -> int:
        """The memory of the factor, and of the strip being worked on."""
        return 4 * n * (n + 5 * min(n, gram.STRIP_HEIGHT))

    @torch.no_grad()
    def __init__(self, strips: Iterable[Tensor], n: int, ridge: float = 0.0) -> None:
        self.strips: list[Tensor] = []
        self.defect: str | None = None
        self.dependent: list[int] = []  # rows that combine earlier ones
        with progress(n**3, "Factorising", "steps") as bar:
            for strip in strips:
                self._extend(strip.double(), n * ridge, pivot_rounding(n, strip.dtype))
                bar.update(strip.shape[1] ** 3 - bar.n)

    def _extend(self, strip: Tensor, shift: float, rounding: float) -> None:
        left, square = _split(strip)
        diagonal = square.diagonal().add_(shift)
        for above in self.strips:
            above_left, above_square = _split(above)
            done, block = _split(strip[:, : above.shape[1]], len(above))
            block.addmm_(done, above_left.T, alpha=-1)
            block.copy_(
                torch.linalg.solve_triangular(above_square.T, block, upper=True, left=False)
            )
        # `cholesky` reads the upper triangle, and the lower one is what other strips agree with.
        rest = square.addmm(left, left.T, alpha=-1).T
        while (row := len(factor := cholesky(rest, rounding * diagonal))) < len(rest):
            known = torch.linalg.solve_triangular(factor, rest[:row, row, None], upper=False)
            if rest[row, row] - known.square().sum() < -(rounding**0.5) * diagonal[row]:
                raise ValueError(
                    f"the kernel is not positive semi-definite at row {left.shape[1] + row} of x, "
                    "or too smooth for so many points in so little memory: set a small ridge"
                )
            rest[row, row] = _ENDLESS
            self.dependent.append(left.shape[1] + row)
            self.defect = f"to the kernel, row {self.dependent[0]} of x repeats or combines others"
        square.copy_(factor)
        self.strips.append(strip)

    def solve(self, right: Tensor, sizes: Sequence[int]) -> Iterator[Tensor]:
        for size in sizes:
            yield self._back(self._forward(self._least_squares(right[:size].double())))

    def explained(self, columns: Tensor, sizes: Sequence[int]) -> Iterator[Tensor]:
        squares = self._forward(columns[: sizes[-1]]).square_()
        return (squares[:size].sum(0) for size in sizes)

    def _least_squares(self, y: Tensor) -> Tensor:
        """The fit f to the other rows that is best for all, since the dependent ones get Aᵀf."""
        if not (rows := [row for row in self.dependent if row < len(y)]):
            return y
        what = f"The least-squares answer with {len(rows):,} repeated points"
        memory.require(32 * len(y) * len(rows), y.device, what, "Remove them, or set a ridge.")
        a = y.new_zeros((len(y), len(rows)))
        for k, row in enumerate(rows):
            strip = next(each for each in self.strips if row < each.shape[1])
            a[:row, k] = strip[row - strip.shape[1], :row]
        a = self._back(a)
        normal = (a.T @ a).add_(torch.eye(len(rows), device=y.device))
        return y + a @ torch.cholesky_solve(y[rows] - a.T @ y, cholesky(normal))

    def _pieces(self, values: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Each strip of L's leading block as its two parts, and the values that they multiply."""
        for strip in self.strips:
            if (start := strip.shape[1] - len(strip)) < len(values):
                left, square = _split(strip[: len(values) - start, : len(values)])
                yield left, square, values[:start], values[start : start + len(square)]

    def _forward(self, right: Tensor) -> Tensor:
        values = right.to(torch.float64, copy=True)
        for left, square, done, rows in self._pieces(values):
            rows.copy_(torch.linalg.solve_triangular(square, rows - left @ done, upper=False))
        return values

    def _back(self, values: Tensor) -> Tensor:
        for left, square, rest, rows in reversed([*self._pieces(values)]):
            rows.copy_(torch.linalg.solve_triangular(square.T, rows, upper=True))
            rest -= left.T @ rows
        return values


def _split(strip: Tensor, width: int | None = None) -> tuple[Tensor, Tensor]:
    """All but the last ``width`` columns, and those: by default the square on the diagonal."""
    start = strip.shape[1] - (width or len(strip))
    return strip[:, :start], strip[:, start:]
