"""`Kernel`, and the kernels made from other kernels: sums, scalings and group averages."""

import copy
import inspect
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from cntk_lib.compute import tiles
from cntk_lib.compute.inputs import (
    ArrayLike,
    as_point_pair,
    as_points,
    as_tensor,
    non_negative,
    whole,
)
from cntk_lib.compute.paths import SMALL_JOB
from cntk_lib.compute.portable import here_or_on_cpu
from cntk_lib.compute.tiles import DEFAULT_MEMORY, Options, Tiling, spans
from cntk_lib.kernels.groups import Group

_DIAGONAL_BLOCK = 32


class Kernel:
    """k(x, y): a symmetric, positive semi-definite function of two points.

    To make your own, subclass this and write `evaluate`, or use `kernel` on a function.

    >>> class Quadratic(Kernel):
    ...     invariant = True
    ...     def evaluate(self, x, y):
    ...         return (1 + x.flatten(1) @ y.flatten(1).T) ** 2
    >>> Quadratic()([[1, 0], [1, 1]]).tolist()
    [[4.0, 4.0], [4.0, 9.0]]
    """

    #: The promise that k(gx, gy) = k(x, y) whenever g permutes coordinates or flips their signs.
    #: It lets `averaged` take one sum over the group instead of two.
    invariant: bool = False

    # Makes NumPy leave ``np.float64(2) * kernel`` to us.
    __array_ufunc__ = None

    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        *,
        memory: int = DEFAULT_MEMORY,
        fused: bool | None = None,
    ) -> Tensor:
        """The (n, m) Gram matrix of x (n, ...) and y (m, ...), or of x with itself.

        It is computed on the inputs' device: in float32 if they are float32, else in float64.
        ``memory`` is the budget in bytes for working memory. ``fused=False`` keeps to plain
        torch; ``fused=True`` uses compiled code, where there is some, even on a small job.
        """
        options = Options(whole(memory, "memory"), fused)
        if y is None or y is x:
            x = y = as_points(x, "x")
        else:
            x, y = as_point_pair(x, y)
        return self.gram(x, y, options)

    def diag(self, x: ArrayLike) -> Tensor:
        """k(x_i, x_i) for each point of x (n, ...), without the rest of the matrix."""
        x = as_points(x, "x")
        with torch.autocast(x.device.type, enabled=False):
            return self.diagonal(x, Options()) if len(x) else x.new_empty(0)

    def averaged(self, group: Group) -> "Kernel":
        """The mean of k(gx, hy) over all g and h in the group (thesis eqs. 3.15 and 3.32)."""
        return Averaged(self, group)

    def local(self, size: int | tuple[int, ...], stride: int | tuple[int, ...] = 1) -> "Kernel":
        """The mean of k(x_i, y_i) over the patches i: a locally connected layer.

        A whole ``size`` takes patches along the last axis, and a pair along the last two. Axes
        before these are channels. Patches start every ``stride`` pixels and wrap around the edge,
        so ``stride=size`` gives patches that do not overlap, if it divides the axis's length.
        """
        from cntk_lib.kernels.patches import Local

        return Local(self, size, stride)

    def convolutional(
        self, size: int | tuple[int, ...], stride: int | tuple[int, ...] = 1
    ) -> "Kernel":
        """The mean of k(x_i, y_j) over all pairs of patches: shared weights, then pooling.

        The patches are those of `local`.
        """
        from cntk_lib.kernels.patches import Convolutional

        return Convolutional(self, size, stride)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments by name, and with ``deep`` those of the kernels among them.

        >>> from cntk_lib import Laplace, Shifts
        >>> Laplace(2.0).averaged(Shifts()).get_params()["base__bandwidth"]
        2.0
        """
        names = inspect.signature(type(self)).parameters
        found = {name: getattr(self, name) for name in names if hasattr(self, name)}
        for name, value in list(found.items()):
            if deep and isinstance(value, Kernel):
                found |= {f"{name}__{key}": each for key, each in value.get_params().items()}
        return found

    def set_params(self, **changes: Any) -> Self:
        """Change what `get_params` names, in place, as scikit-learn's searches do."""
        arguments = self.get_params(deep=False)
        for key in sorted(changes, key=len):  # a kernel before its own parameters
            name, _, inner = key.partition("__")
            if name not in arguments or (inner and not isinstance(arguments[name], Kernel)):
                known = ", ".join(self.get_params()) or "none"
                raise ValueError(f"{self!r} has no parameter {key!r}; it has {known}")
            value = changes[key]
            if inner:
                value = arguments[name].__sklearn_clone__().set_params(**{inner: value})
            arguments[name] = value
        if changes:  # through the constructor, which checks them
            vars(self).update(vars(type(self)(**arguments)))
        return self

    def __sklearn_clone__(self) -> Self:
        """A copy with parameters of its own. Tensors are shared, so gradients still reach them."""
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Kernel):
                vars(twin)[name] = value.__sklearn_clone__()
        return twin

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> "Kernel":
        return self if other == 0 else NotImplemented  # for the built-in sum()

    def __mul__(self, factor: float) -> "Kernel":
        return Scaled(self, factor) if isinstance(factor, numbers.Real) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Kernel":
        return self * (1 / divisor)

    # The methods below take checked tensors. A subclass writes `evaluate`, or, to control its
    # own memory and preparation, `tiling` and `diagonal`.

    def evaluate(self, x: Tensor, y: Tensor) -> Tensor:
        """The (n, m) block of the kernel for a few points x (n, ...) and y (m, ...)."""
        raise NotImplementedError(f"{type(self).__name__} must define evaluate(x, y)")

    def tiling(self, x: Tensor, y: Tensor, options: Options) -> Tiling:
        """Prepare to fill tiles of the Gram matrix. ``y is x`` when the matrix is symmetric."""

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            name = f"the block of {self!r} that starts at row {rows.start}, column {cols.start},"
            block = as_tensor(here_or_on_cpu(self.evaluate, x[rows], y[cols]), name)
            if block.shape != out.shape:
                raise ValueError(f"{name} has shape {tuple(block.shape)}, not {tuple(out.shape)}")
            out.copy_(block)

        # Leave room for a formula that broadcasts x against y.
        return Tiling(fill, options.batch(3 * (x[0].numel() + 1) * x.element_size(), x.device))

    def diagonal(self, x: Tensor, options: Options) -> Tensor:
        blocks = (x[rows] for rows in spans(len(x), _DIAGONAL_BLOCK))
        return torch.cat([self.gram(block, block, options).diagonal() for block in blocks])

    def gram(self, x: Tensor, y: Tensor, options: Options) -> Tensor:
        return tiles.gram(lambda: self.tiling(x, y, options), x, y)


def as_kernel(value: Kernel, name: str) -> Kernel:
    if not isinstance(value, Kernel):
        raise TypeError(
            f"{name} must be a Kernel, such as Laplace(), not {value!r}; "
            "cntk_lib.kernel(function) makes one from a function"
        )
    return value


def kernel(function: Callable[[Tensor, Tensor], Tensor], invariant: bool = False) -> Kernel:
    """The kernel whose (n, m) block is ``function(x, y)``. See `Kernel.invariant`.

    >>> linear = kernel(lambda x, y: x @ y.T, invariant=True)
    >>> linear([[1, 2]], [[3, 4]]).item()
    11.0
    """
    return FunctionKernel(function, invariant)


@dataclass
class FunctionKernel(Kernel):
    function: Callable[[Tensor, Tensor], Tensor]
    invariant: bool = False

    def evaluate(self, x: Tensor, y: Tensor) -> Tensor:
        return self.function(x, y)


@dataclass
class Sum(Kernel):
    """k₁(x, y) + k₂(x, y)."""

    first: Kernel
    second: Kernel

    def __post_init__(self) -> None:
        self.invariant = self.first.invariant and self.second.invariant

    def averaged(self, group: Group) -> Kernel:
        return self.first.averaged(group) + self.second.averaged(group)

    def local(self, size: int | tuple[int, ...], stride: int | tuple[int, ...] = 1) -> Kernel:
        return self.first.local(size, stride) + self.second.local(size, stride)

    def tiling(self, x: Tensor, y: Tensor, options: Options) -> Tiling:
        first, second = self.first.tiling(x, y, options), self.second.tiling(x, y, options)

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            terms = x.new_empty(out.shape), x.new_empty(out.shape)
            first.cover(terms[0], rows, cols)
            second.cover(terms[1], rows, cols)
            out.copy_(terms[0] + terms[1])

        most = options.batch(8 * x.element_size(), x.device)
        return Tiling(fill, min(max(first.pairs, second.pairs), most))

    def diagonal(self, x: Tensor, options: Options) -> Tensor:
        return self.first.diagonal(x, options) + self.second.diagonal(x, options)


@dataclass
class Scaled(Kernel):
    """factor · k(x, y)."""

    base: Kernel
    factor: float

    def __post_init__(self) -> None:
        self.factor = non_negative(self.factor, "a kernel's factor")
        self.invariant = self.base.invariant

    def averaged(self, group: Group) -> Kernel:
        return self.base.averaged(group) * self.factor

    def local(self, size: int | tuple[int, ...], stride: int | tuple[int, ...] = 1) -> Kernel:
        return self.base.local(size, stride) * self.factor

    def tiling(self, x: Tensor, y: Tensor, options: Options) -> Tiling:
        base = self.base.tiling(x, y, options)

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            base.fill(out, rows, cols)
            out.mul_(self.factor)

        return Tiling(fill, base.pairs)

    def diagonal(self, x: Tensor, options: Options) -> Tensor:
        return self.factor * self.base.diagonal(x, options)


@dataclass
class Averaged(Kernel):
    """The mean of k(gx, hy) over a group, by evaluating k on the moved points.

    For an invariant k, k(gx, hy) = k(x, g⁻¹hy), so one sum over the maps g⁻¹h gives the same. If
    the group contains the shifts, the base kernel averages over those in its own, faster way.
    """

    base: Kernel
    group: Group

    def __post_init__(self) -> None:
        if not isinstance(self.group, Group):
            raise TypeError(f"group must be a group, such as Shifts(), not {self.group!r}")

    def averaged(self, group: Group) -> Kernel:
        return self if group == self.group and group.closed else Averaged(self, group)

    def tiling(self, x: Tensor, y: Tensor, options: Options) -> Tiling:
        base, moves, left_order, order, shares = self._terms(x.shape[1:])
        # Each block is a small job, but together they may be worth compiling for.
        large = len(x) * len(y) * left_order * order > SMALL_JOB
        fused = True if large and options.fused is None else options.fused
        # Half of the budget is for moved copies and their Gram matrix, half for the base kernel.
        inner = Options(max(1, options.memory // 2), fused)
        copies = min(1024, max(1, inner.memory // (8 * x[0].numel() * x.element_size())))

        def batches(points: Tensor, count: int) -> Iterator[tuple[slice, slice, Tensor]]:
            for some in spans(len(points), max(1, copies // count)):
                for elements in spans(count, copies):
                    # With the elements outermost, summing over them adds whole rows.
                    yield some, elements, moves.moved(points[some], elements).transpose(0, 1)

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            total = x.new_zeros(out.shape, dtype=torch.float64)
            for i, _, left in batches(x[rows], left_order):
                for j, h, right in batches(y[cols], order):
                    block = base.gram(left.flatten(0, 1), right.flatten(0, 1), inner)
                    block = block.view(*left.shape[:2], *right.shape[:2])
                    if shares is not None:
                        block = block * (order * shares[h, None]).to(block)
                    total[i, j] += block.sum((0, 2))
            out.copy_(total / (left_order * order))

        return Tiling(fill, max(1, copies**2 // (left_order * order)))

    def diagonal(self, x: Tensor, options: Options) -> Tensor:
        # A block wastes its entries off the diagonal, so the dearer they are, the smaller it is.
        side = max(1, _DIAGONAL_BLOCK**2 // self.group.order(x.shape[1:]))
        blocks = x.split(min(side, _DIAGONAL_BLOCK))
        return torch.cat([self.gram(block, block, options).diagonal() for block in blocks])

    def _terms(self, shape: Sequence[int]) -> tuple[Kernel, Group, int, int, Tensor | None]:
        """A kernel, maps, how many of them move x and y, and the weights of y's if unequal."""
        apart, moves = self.group.split(shape)
        base = self.base if apart is None else self.base.averaged(apart)
        if self.base.invariant and (apart is None or self.group.closed):
            moves, shares = moves.differences(shape)
            return base, moves, 1, moves.order(shape), shares
        return base, moves, moves.order(shape), moves.order(shape), None
