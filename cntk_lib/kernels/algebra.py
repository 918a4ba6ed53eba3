"""Kernels made entry by entry from others: sums, products, powers, multiples and cosines."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from cntk_lib.core.inputs import ArrayLike, non_negative, refuse_overflow, whole
from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import Tiling
from cntk_lib.kernels.base import Kernel, Wrap, as_kernel

_FAINT = 1e-30  # if k(x, x) is zero at so small a point, that is underflow and not the kernel


@dataclass
class Entrywise(Kernel):
    """``combine`` of the entries of the kernels among its fields."""

    #: Whether a mean of it, over a group or over patches, is that combination of the parts' means.
    linear = False

    def __post_init__(self) -> None:
        for name, part in self._kernels().items():
            as_kernel(part, name)

    @property
    def invariant(self) -> bool:  # type: ignore[override]
        return all(part.invariant for part in self._kernels().values())

    def combine(self, *blocks: Tensor) -> Tensor:
        raise NotImplementedError

    def patches(self, x: ArrayLike) -> Tensor:
        """Those of its first part, when `local` or `convolutional` made it."""
        return next(iter(self._kernels().values())).patches(x)  # type: ignore[attr-defined]

    def mean(self, wrap: Wrap) -> Kernel:
        if not self.linear:
            return super().mean(wrap)
        means = {name: part.mean(wrap) for name, part in self._kernels().items()}
        return type(self)(**self.get_params(deep=False) | means)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        parts = [part.tiling(x, y, policy) for part in self._kernels().values()]

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            out.copy_(self.combine(*(part.block(x, rows, cols) for part in parts)))
            if not self.linear:
                refuse_overflow(out, "a product of kernels", first_row=rows.start)

        most = policy.batch(8 * x.element_size(), x.device)
        return Tiling(fill, min(max(part.pairs for part in parts), most))

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        parts = (part.diagonal(x, policy) for part in self._kernels().values())
        return refuse_overflow(self.combine(*parts), "k(x, x)")

    def _kernels(self) -> dict[str, Kernel]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.type is Kernel}


@dataclass
class Sum(Entrywise):
    """k₁(x, y) + k₂(x, y)."""

    first: Kernel
    second: Kernel

    linear = True

    def combine(self, *blocks: Tensor) -> Tensor:
        return blocks[0] + blocks[1]


@dataclass
class Product(Entrywise):
    """k₁(x, y) · k₂(x, y)."""

    first: Kernel
    second: Kernel

    def combine(self, *blocks: Tensor) -> Tensor:
        return blocks[0] * blocks[1]


@dataclass
class Power(Entrywise):
    """k(x, y)ⁿ. Only a whole n keeps every kernel positive semi-definite."""

    base: Kernel
    exponent: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.exponent = whole(self.exponent, "a kernel's exponent")

    def combine(self, *blocks: Tensor) -> Tensor:
        return blocks[0] ** self.exponent


@dataclass
class Scaled(Entrywise):
    """factor · k(x, y) + constant."""

    base: Kernel
    factor: float
    constant: float = 0.0

    linear = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.factor = non_negative(self.factor, "a kernel's factor")
        self.constant = non_negative(self.constant, "a constant added to a kernel")

    def combine(self, *blocks: Tensor) -> Tensor:
        return self.factor * blocks[0] + self.constant

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        base = self.base.tiling(x, y, policy)

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            base.fill(out, rows, cols)  # the rest is in place, to cost next to nothing
            if self.factor != 1:
                out.mul_(self.factor)
            if self.constant:
                out.add_(self.constant)

        return Tiling(fill, base.pairs)


@dataclass
class Normalised(Entrywise):
    """k(x, y) / √(k(x, x) k(y, y)). Points with k(x, x) = 0 are alike, and unlike all others."""

    base: Kernel

    def combine(self, *blocks: Tensor) -> Tensor:
        return torch.ones_like(blocks[0])  # it is asked only for the diagonal

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        left = self._inverse_lengths(x, policy)
        right = left if y is x else self._inverse_lengths(y, policy)
        if left is None or right is None:
            wide = x.double()
            return self.tiling(wide, wide if y is x else y.double(), policy)
        base = self.base.tiling(x, y, policy)

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            a, b = left[rows, None], right[cols]
            out.copy_((base.block(x, rows, cols) * a * b).masked_fill_((a == 0) & (b == 0), 1))

        return Tiling(fill, min(base.pairs, policy.batch(8 * x.element_size(), x.device)))

    def _inverse_lengths(self, x: Tensor, policy: Policy) -> Tensor | None:
        """None if float32 may have rounded some k(x, x) to zero."""
        squares = self.base.diagonal(x, policy)
        sizes = x.detach()[squares < torch.finfo(x.dtype).tiny].flatten(1).abs().amax(1)
        if x.dtype == torch.float32 and sizes.any():
            return None
        if ((sizes > 0) & (sizes < _FAINT)).any():
            raise ValueError(f"k(x, x) underflows {x.dtype}: rescale the points")
        return squares.masked_fill(squares <= 0, torch.inf).rsqrt()
