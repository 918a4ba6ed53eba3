"""Cholesky factorisation in place, on the lower triangle alone, for the largest Gram matrices."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from cntk_lib.compute.factorise import cholesky, pivot_rounding
from cntk_lib.compute.tiles import progress

STRIP_HEIGHT = 2000  # tall enough for matrix products to run at full speed


def triangle_bytes(n: int) -> int:
    """The memory of the factor, and of the strip being worked on."""
    return 4 * n * (n + 5 * min(n, STRIP_HEIGHT))


class Triangle:
    """The float64 factor L of K + n·ridge·I = LLᵀ, in 4n² bytes: a quarter of the usual.

    ``strips`` gives K[start:stop, :stop] for consecutive ranges of rows. Each is turned into its
    rows of L before the next is asked for, so K itself is never held. A float64 strip is
    overwritten.
    """

    def __init__(self, strips: Iterable[Tensor], n: int, ridge: float = 0.0) -> None:
        self.strips: list[Tensor] = []
        with progress(n**3, "Factorising", "steps") as bar:
            for strip in strips:
                self._extend(strip.double(), n * ridge, pivot_rounding(n, strip.dtype))
                bar.update(strip.shape[1] ** 3 - bar.n)

    def _extend(self, strip: Tensor, shift: float, rounding: float) -> None:
        left, square = _split(strip)
        square.diagonal().add_(shift)
        floor = rounding * square.diagonal()
        for above in self.strips:
            above_left, above_square = _split(above)
            done, block = _split(strip[:, : above.shape[1]], len(above))
            block.addmm_(done, above_left.T, alpha=-1)
            block.copy_(
                torch.linalg.solve_triangular(above_square.T, block, upper=True, left=False)
            )
        # `cholesky` reads the upper triangle, and the lower one is what other strips agree with.
        factor = cholesky(square.addmm(left, left.T, alpha=-1).T, floor)
        if len(factor) < len(square):
            row = left.shape[1] + len(factor)
            raise MemoryError(
                f"The Gram matrix is singular: to the kernel, row {row} of x repeats or combines "
                "earlier rows. The least-squares answer does not fit in memory at this size. "
                "Remove repeated points, set a small ridge, "
                "or pass float64 points in place of float32."
            )
        square.copy_(factor)
        self.strips.append(strip)

    def solve(self, right: Tensor, sizes: Sequence[int]) -> Tensor:
        """(n, sizes, k) for ``right`` (n, k): the solution on each leading block, then zeros."""
        whitened = right.to(torch.float64, copy=True)
        for left, square in map(_split, self.strips):
            done, rows = whitened[: left.shape[1] + len(left)].split([left.shape[1], len(left)])
            rows.copy_(torch.linalg.solve_triangular(square, rows - left @ done, upper=False))
        # With zeros below row p, back substitution sees only the leading block.
        index = torch.arange(len(right), device=right.device)[:, None]
        duals = torch.cat([whitened * (index < size) for size in sizes], dim=1)
        for left, square in map(_split, reversed(self.strips)):
            rest, rows = duals[: left.shape[1] + len(left)].split([left.shape[1], len(left)])
            rows.copy_(torch.linalg.solve_triangular(square.T, rows, upper=True))
            rest -= left.T @ rows
        return duals.view(len(right), len(sizes), -1)


def _split(strip: Tensor, width: int | None = None) -> tuple[Tensor, Tensor]:
    """All but the last ``width`` columns, and those: by default the square on the diagonal."""
    start = strip.shape[1] - (width or len(strip))
    return strip[:, :start], strip[:, start:]
