"""Solve with a Gram matrix, or with any of its leading blocks, from one factorisation."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cntk_lib.compute import memory
from cntk_lib.compute.tiles import spans

_EPSILON = torch.finfo(torch.float64).eps


class SingularGramWarning(UserWarning):
    """A Gram matrix has no inverse, so the least-squares answer was given."""


def pivot_rounding(size: int, dtype: torch.dtype) -> float:
    """A pivot this small, relative to its diagonal entry, is only rounding."""
    return max(size * _EPSILON, 16 * torch.finfo(dtype).eps)


def cholesky(matrix: Tensor, floor: Tensor | None = None) -> Tensor:
    """The factor of the largest leading block whose pivots are all above ``floor``, or zero."""
    size = len(matrix)
    while True:
        # The transpose is the same matrix in LAPACK's order, which saves a slow copy.
        factor, failed_at = torch.linalg.cholesky_ex(matrix[:size, :size].T)
        pivots = factor.diagonal().square()
        # CUDA may report success and return NaN (PyTorch's issue 64818).
        broken = (~pivots.isfinite()).nonzero()
        if not failed_at and not len(broken):
            break
        # Nothing is promised about the rows before a failure.
        size = int(failed_at) - 1 if failed_at else int(broken[0])
    lost = (pivots <= (0 if floor is None else floor[:size])).nonzero()
    size = int(lost[0]) if len(lost) else size
    return factor[:size, :size]


def eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    values, vectors = _on_any_solver(torch.linalg.eigh, matrix, copies=4)
    return values, vectors


def eigvalsh(matrix: Tensor) -> Tensor:
    return _on_any_solver(lambda each: [torch.linalg.eigvalsh(each)], matrix, copies=2)[0]


@memory.guarded()
def _on_any_solver(
    solve: Callable[[Tensor], Sequence[Tensor]], matrix: Tensor, copies: int
) -> Sequence[Tensor]:
    """cuSOLVER refuses from about 23,000 rows, by its version, and may not converge or fit."""
    try:
        return solve(matrix)
    except RuntimeError:
        if not matrix.is_cuda:
            raise
    memory.require(
        copies * matrix.nbytes,
        torch.device("cpu"),
        f"The GPU could not diagonalise a matrix of {len(matrix):,} rows. On the CPU that",
        "Use fewer points.",
    )
    return [part.to(matrix.device) for part in solve(matrix.cpu())]


@dataclass(frozen=True)
class _Inverse:
    """K⁻¹ = WᵀSW, from a Cholesky factor (W = L⁻¹, S = 1) or from eigenvectors (S = ±1)."""

    matrix: Tensor
    signs: Tensor | None = None

    def whiten(self, right: Tensor) -> Tensor:
        if self.signs is None:
            return torch.linalg.solve_triangular(self.matrix, right, upper=False)
        return self.matrix.T @ right

    def finish(self, whitened: Tensor) -> Tensor:
        if self.signs is None:
            factor = self.matrix[: len(whitened), : len(whitened)]
            return torch.linalg.solve_triangular(factor.T, whitened, upper=True)
        return self.matrix @ (self.signs[:, None] * whitened)


class NestedSolver:
    """Solves (K_p + p·ridge·I) a = b for leading p×p blocks K_p of a Gram matrix, in float64.

    Without a ridge, the Cholesky factor of the largest block holds those of all the others, so
    one factorisation serves every size. A singular block gets the least-squares solution of
    least norm, and ``defect`` then says why it was singular. ``rows`` gives the user's number
    for each row, for that message.
    """

    def __init__(self, gram: Tensor, ridge: float = 0.0, rows: Tensor | None = None) -> None:
        self.gram, self.ridge, self.rows = gram, ridge, rows
        self.defect: str | None = None

    def solve(self, right: Tensor, sizes: Sequence[int]) -> Iterator[Tensor]:
        """For each size p in rising order, K_p⁻¹ right[:p]."""
        for inverse, served in self._inverses(sizes):
            whitened = inverse.whiten(right[: served[-1]].double())
            for size in served:
                yield inverse.finish(whitened[:size])

    def explained(self, columns: Tensor, sizes: Sequence[int]) -> Iterator[Tensor]:
        """For each size p, kᵀK_p⁻¹k for every column k: half the work of `solve`, done once."""
        for inverse, served in self._inverses(sizes):
            squares = inverse.whiten(columns[: served[-1]].double()).square_()
            if inverse.signs is not None:
                squares *= inverse.signs[:, None]
            for size in served:
                yield squares[:size].sum(0)

    def _inverses(self, sizes: Sequence[int]) -> Iterator[tuple[_Inverse, list[int]]]:
        for nested in [[size] for size in sizes] if self.ridge else [list(sizes)]:
            factor = self._cholesky(nested[-1])
            if regular := [size for size in nested if size <= len(factor)]:
                yield _Inverse(factor[: regular[-1], : regular[-1]]), regular
            for size in nested[len(regular) :]:
                yield self._pseudo_inverse(size, culprit=len(factor)), [size]

    def _block(self, size: int) -> Tensor:
        block = self.gram[:size, :size].to(torch.float64, copy=bool(self.ridge))
        if self.ridge:
            block.diagonal().add_(size * self.ridge)
        return block

    def _cholesky(self, size: int) -> Tensor:
        """The factor of the largest leading block, up to ``size``, that is not singular."""
        block = self._block(size)
        floor = pivot_rounding(size, self.gram.dtype) * block.diagonal()
        return cholesky(block, floor)

    def _pseudo_inverse(self, size: int, culprit: int) -> _Inverse:
        cause = self._cause(culprit, size)
        memory.require(
            4 * 8 * size**2,
            self.gram.device,
            f"The least-squares answer for a singular {size:,} × {size:,} Gram matrix ({cause})",
            "Remove the cause, or set a small ridge.",
        )
        block = self._block(size)
        values, vectors = eigh(block)
        # The eigensolver's own error, or the norm of a matrix of rounding errors in the entries.
        entry_error = torch.finfo(self.gram.dtype).eps * float(block.diagonal().abs().max())
        noise = max(size * _EPSILON * float(values.abs().max()), 4 * math.sqrt(size) * entry_error)
        if values[0] < -100 * noise:
            cause = f"the kernel is not positive semi-definite (eigenvalue {values[0]:.3g})"
        self.defect = self.defect or cause
        kept = values.abs() > noise
        return _Inverse(vectors.mul_(values.abs().rsqrt().where(kept, 0)), values.sign())

    def _cause(self, row: int, size: int) -> str:
        def name(index: int) -> int:
            return index if self.rows is None else int(self.rows[index])

        diagonal = self.gram.diagonal().double()
        if diagonal[row] == 0:
            return f"k(x, x) = 0 for row {name(row)} of x, as for a zero vector"
        gaps = diagonal[:row] + diagonal[row] - 2 * self.gram[row, :row]
        if row and gaps.abs().min() <= 4 * pivot_rounding(size, self.gram.dtype) * diagonal[row]:
            first, second = sorted([name(int(gaps.abs().argmin())), name(row)])
            return (
                f"the kernel cannot tell rows {first} and {second} of x apart "
                "(repeated points, or two points of one orbit)"
            )
        return (
            f"to the kernel, row {name(row)} of x is a combination of other rows "
            "(the kernel is too smooth, or has too few features, for these points"
            f"{'; or float32 is too coarse' * (self.gram.dtype == torch.float32)})"
        )


def warn_if_singular(defects: Sequence[str | None], stacklevel: int = 3) -> None:
    """One warning for a whole fit or curve, shown at the line that called it."""
    if defect := next(filter(None, defects), None):
        warnings.warn(
            f"The Gram matrix is singular: {defect}. Using the least-squares solution; "
            "a large enough ridge avoids this.",
            SingularGramWarning,
            stacklevel=stacklevel,
        )


def covariance_root(covariance: Tensor) -> Tensor:
    """A float64 matrix R with RRᵀ = covariance, which may be singular."""
    if len(factor := cholesky(covariance.double())) == len(covariance):
        return factor
    values, vectors = eigh(covariance.double())
    return (vectors * values.clamp(min=0).sqrt()) @ vectors.T


def double_matmul(matrix: Tensor, right: Tensor) -> Tensor:
    """``matrix @ right`` in float64, without a float64 copy of a whole float32 matrix."""
    if matrix.dtype == torch.float64 or len(matrix) == 0:
        return matrix.double() @ right
    return torch.cat([matrix[rows].double() @ right for rows in spans(len(matrix), 1024)])
