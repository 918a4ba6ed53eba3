"""`Gram`: a kernel's matrix on one set of points, whether it is held or computed when asked for."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from cntk_lib.core.policy import current
from cntk_lib.core.tiles import spans
from cntk_lib.kernels.base import Kernel

STRIP_HEIGHT = 2000  # tall enough for matrix products to run at full speed
Rows = slice | Tensor


@dataclass(frozen=True)
class OnDemand:
    """K[i, j] = k(x[i], x[j]), times roots[i] · roots[j] if the points have weights roots²."""

    kernel: Kernel
    x: Tensor
    roots: Tensor | None = None

    def __len__(self) -> int:
        return len(self.x)

    def block(self, rows: Rows, cols: Rows) -> Tensor:
        block = self.kernel(self.x[rows], None if cols is rows else self.x[cols])
        if self.roots is None:
            return block
        return block.mul_(self.roots[rows, None]).mul_(self.roots[cols])

    def strip(self, rows: slice) -> Tensor:
        """These rows, up to the end of their square on the diagonal."""
        # One call, though the square is symmetric: alone it would get another centre, and a seam.
        return self.block(rows, slice(0, rows.stop) if rows.start else rows)

    def strips(self) -> Iterator[Tensor]:
        return map(self.strip, spans(len(self), STRIP_HEIGHT))

    def sums(self, new: Tensor, dual: Tensor) -> Tensor:
        """Σ dual[i] · k(z, x[i]) for each new point z, in float64 on the device of those."""
        out = new.new_empty((len(new), *dual.shape[1:]), dtype=torch.float64)
        for rows in spans(len(new), max(256, current().budget(dual.device) // (8 * len(self)))):
            block = self.kernel(new[rows].to(dual.device), self.x)
            out[rows] = double_matmul(block, dual).to(new.device)
        return out


#: A matrix in memory is its own Gram.
Gram = Tensor | OnDemand


def block(gram: Gram, rows: Tensor, cols: Tensor) -> Tensor:
    return gram[rows[:, None], cols] if isinstance(gram, Tensor) else gram.block(rows, cols)


def double_matmul(matrix: Tensor, right: Tensor) -> Tensor:
    """``matrix @ right`` in float64, without a float64 copy of a whole float32 matrix."""
    if matrix.dtype == torch.float64 or len(matrix) == 0:
        return matrix.double() @ right
    return torch.cat([matrix[rows].double() @ right for rows in spans(len(matrix), 1024)])
