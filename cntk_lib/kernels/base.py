"""`Kernel`: what every kernel can do, and the ways to write one."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from sklearn.gaussian_process import kernels as sklearn_kernels
from torch import Tensor

from cntk_lib import kernels
from cntk_lib.core import tiles
from cntk_lib.core.describe import describe
from cntk_lib.core.inputs import ArrayLike, as_point_pair, as_points, as_tensor
from cntk_lib.core.policy import Policy, current
from cntk_lib.core.portable import here_or_on_cpu
from cntk_lib.core.tiles import Tiling, spans
from cntk_lib.kernels.groups import Group
from cntk_lib.kernels.parameters import Parameterised

DIAGONAL_BLOCK = 32
Sides = int | tuple[int, ...]
Wrap = Callable[["Kernel"], "Kernel"]


# So scikit-learn's own estimators call it on whole sets of points, and not once for each pair.
@sklearn_kernels.Kernel.register
class Kernel(Parameterised):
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
        memory: int | None = None,
        fused: bool | None = None,
    ) -> Tensor:
        """The (n, m) Gram matrix of x (n, ...) and y (m, ...), or of x with itself.

        It is computed on the inputs' device: in float32 if they are float32, else in float64.
        ``memory`` and ``fused`` are those of `Policy`, for this call alone.
        """
        return self.gram(*as_point_pair(x, y), current(memory, fused))

    def diag(self, x: ArrayLike) -> Tensor:
        """k(x_i, x_i) for each point of x (n, ...), without the rest of the matrix."""
        x = as_points(x, "x")
        with torch.autocast(x.device.type, enabled=False):
            return self.diagonal(x, current()) if len(x) else x.new_empty(0)

    def averaged(self, group: Group) -> "Kernel":
        """The mean of k(gx, hy) over all g and h in the group (thesis eqs. 3.15 and 3.32)."""
        return self.mean(lambda term: term.over(group))

    def local(self, size: Sides, stride: Sides = 1) -> "Kernel":
        """The mean of k(x_i, y_i) over the patches i: a locally connected layer.

        A whole ``size`` takes patches along the last axis, and a pair along the last two. Axes
        before these are channels. Patches start every ``stride`` pixels and wrap around the edge,
        so ``stride=size`` gives patches that do not overlap, if it divides the axis's length.
        """
        return self.mean(lambda term: kernels.patches.Local(term, size, stride))

    def convolutional(self, size: Sides, stride: Sides = 1) -> "Kernel":
        """The mean of k(x_i, y_j) over all pairs of patches: shared weights, then pooling.

        The patches are those of `local`.
        """
        return self.mean(lambda term: kernels.patches.Convolutional(term, size, stride))

    def normalised(self) -> "Kernel":
        """k(x, y) / √(k(x, x) k(y, y)), which is 1 on the diagonal.

        >>> from cntk_lib import ReluNTK
        >>> (ReluNTK() ** 2 + 1).normalised().diag([[3, 4], [0, 0]]).tolist()
        [1.0, 1.0]
        """
        return kernels.algebra.Normalised(self)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, numbers.Real):  # the built-in sum() starts from zero
            return kernels.algebra.Scaled(self, 1.0, other) if other else self
        return kernels.algebra.Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, numbers.Real):
            return kernels.algebra.Scaled(self, other)
        return kernels.algebra.Product(self, other) if isinstance(other, Kernel) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, divisor: float) -> "Kernel":
        return self * (1 / divisor)

    def __pow__(self, exponent: int) -> "Kernel":
        return kernels.algebra.Power(self, exponent)

    def describe(self) -> dict[str, Any]:
        """Its class and all that it holds, as JSON's types. Your own code is in it as a hash.

        >>> from cntk_lib import Laplace
        >>> Laplace(2).describe()
        {'class': 'cntk_lib.kernels.isotropic.Laplace', 'bandwidth': 2.0}
        """
        return describe(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self is other or (
                type(other) is type(self) and describe(other) == describe(self)
            )
        except (TypeError, ValueError):  # hidden state, or a closure that is not yet filled
            return False

    def __hash__(self) -> int:
        return hash(type(self))  # `set_params`, or an optimiser, may change all the rest

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        # @dataclass keeps them if they are the class's own. Its versions ignore plain attributes.
        # Of two equal modules, torch would hand an optimiser the parameters of only one.
        for name in {"__eq__", "__hash__"} - vars(cls).keys():
            setattr(cls, name, getattr(object if issubclass(cls, torch.nn.Module) else cls, name))
        written, run = (
            next(c for c in cls.__mro__ if m in vars(c)) for m in ("evaluate", "tiling")
        )
        if run is not Kernel and cls.__mro__.index(written) < cls.__mro__.index(run):
            raise TypeError(
                f"{run.__name__} never calls evaluate, so {written.__name__}'s would be ignored. "
                "Subclass Kernel and call the other kernel there, or write a Radial's profile."
            )

    # The methods below take checked tensors. A subclass writes `evaluate`, or, to control its
    # own memory and preparation, `tiling` and `diagonal`.

    def evaluate(self, x: Tensor, y: Tensor) -> Tensor:
        """The (n, m) block of the kernel for a few points x (n, ...) and y (m, ...)."""
        if type(self).tiling is Kernel.tiling:
            raise NotImplementedError(f"{type(self).__name__} must define evaluate(x, y)")
        return self(x, y)

    def mean(self, wrap: Wrap) -> "Kernel":
        """``wrap(self)``, for a mean over a group or over patches. A sum takes it term by term."""
        return wrap(self)

    def over(self, group: Group) -> "Kernel":
        """One term of `averaged`. A kernel that knows a simpler form overrides this."""
        return kernels.averaged.Averaged(self, group)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        """Prepare to fill tiles of the Gram matrix. ``y is x`` when the matrix is symmetric."""

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            name = f"the block of {self!r} that starts at row {rows.start}, column {cols.start},"
            block = as_tensor(here_or_on_cpu(self.evaluate, x[rows], y[cols]), name)
            if block.shape != out.shape:
                raise ValueError(f"{name} has shape {tuple(block.shape)}, not {tuple(out.shape)}")
            out.copy_(block)

        # Leave room for a formula that broadcasts x against y.
        return Tiling(fill, policy.batch(3 * (x[0].numel() + 1) * x.element_size(), x.device))

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        return self.diagonal_in_blocks(x, policy, DIAGONAL_BLOCK)

    def diagonal_in_blocks(self, x: Tensor, policy: Policy, side: int) -> Tensor:
        """A block wastes its other entries, so the dearer they are, the smaller it should be."""
        blocks = (x[rows] for rows in spans(len(x), side))
        return torch.cat([self.gram(block, block, policy).diagonal() for block in blocks])

    def gram(self, x: Tensor, y: Tensor, policy: Policy) -> Tensor:
        return tiles.gram(lambda: self.tiling(x, y, policy), x, y)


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
