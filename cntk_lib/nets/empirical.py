"""`EmpiricalNTK`: the tangent kernel of any torch module."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from cntk_lib.backends.torch.correlation import exact_matmul
from cntk_lib.core import memory, tiles
from cntk_lib.core.inputs import ArrayLike, as_point_pair, first_bad_row
from cntk_lib.core.policy import Policy, current
from cntk_lib.core.portable import here_or_on_cpu, without_tf32
from cntk_lib.core.tiles import Tiling, rectangle_tiles, spans
from cntk_lib.kernels.base import Kernel
from cntk_lib.nets.empirical_gradients import Factors, Gradients
from cntk_lib.nets.empirical_module import exact_dtype, private_copy, with_autograd


class EmpiricalNTK(Kernel):
    """Θ(x, y) = ∇f(x)·∇f(y), over the parameters of ``module`` that require a gradient.

    The module maps points (n, ...) to outputs (n, ...). With several outputs, the kernel is the
    mean of their kernels; `blocks` gives every pair of outputs. Linear and convolutional layers
    never form their Jacobians, unless that is cheaper.

    The kernel keeps a copy of the module as it is now, and runs it in the type and on the device
    of the points. Dropout and batch norm need ``module.eval()`` first: an output that is random,
    or depends on the other points of a batch, is refused. Gram matrices carry no gradient.

    >>> kernel = EmpiricalNTK(nn.Linear(2, 1))  # f = w·x + b, so Θ = x·y + 1
    >>> kernel([[1, 0], [1, 2]]).tolist()
    [[2.0, 2.0], [2.0, 6.0]]
    """

    def __init__(self, module: nn.Module) -> None:
        with with_autograd():
            self._module = private_copy(module, "module")
        self._prepared: tuple[object, Gradients] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_prepared": None}

    def __repr__(self) -> str:
        return f"EmpiricalNTK({type(self._module).__name__})"

    def blocks(
        self, x: ArrayLike, y: ArrayLike | None = None, *, memory: int | None = None
    ) -> Tensor:
        """∇f_k(x_i)·∇f_l(y_j) at [i, j, k, l], of shape (n, m, outputs, outputs).

        >>> EmpiricalNTK(nn.Linear(2, 2)).blocks([[1, 2]])[0, 0].tolist()
        [[6.0, 0.0], [0.0, 6.0]]
        """
        policy, (x, y) = current(memory), as_point_pair(x, y)
        outputs = self._gradients(x if len(x) else x.new_zeros((1, *x.shape[1:]))).outputs
        # To the Gram engine, each output of each point is a row.
        rows = x.new_empty((len(x) * outputs, 0))
        cols = rows if y is x else x.new_empty((len(y) * outputs, 0))
        matrix = tiles.gram(lambda: self._tiling(x, y, policy, split=True), rows, cols)
        return matrix.view(len(x), outputs, len(y), outputs).transpose(1, 2)

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        return self._tiling(x, y, policy, split=False)

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        gradients = self._gradients(x)
        parts = []
        for rows in spans(len(x), gradients.batch(policy)):
            factors = _factors(gradients, x[rows], policy, split=False)
            products = (_product([f @ f.mT for f in each]).sum((1, 2, 3)) for each in factors)
            parts.append(functools.reduce(torch.add, products).to(x) / gradients.outputs)
        return _finite(torch.cat(parts))

    def _gradients(self, x: Tensor) -> Gradients:
        key = (x.shape[1:], exact_dtype(self._module, x), x.device)
        if self._prepared is None or self._prepared[0] != key:
            self._prepared = key, here_or_on_cpu(self._prepare, x[:64].detach())
        return self._prepared[1]

    def _prepare(self, x: Tensor) -> Gradients:
        dtype, module = exact_dtype(self._module, x), self._module
        with with_autograd(), torch.autocast(x.device.type, enabled=False), without_tf32(x):
            # Converting in place would round the weights for later calls in float64.
            if any((p.dtype, p.device) != (dtype, x.device) for p in module.parameters()):
                module = private_copy(module, "module").to(x.device, dtype)
            return Gradients(module, x.to(dtype, copy=True))

    def _tiling(self, x: Tensor, y: Tensor, policy: Policy, split: bool) -> Tiling:
        """Gradients cost far more than their products, so they are found for blocks of points
        as large as the budget allows, whatever tiles the engine asks for."""
        gradients = self._gradients(x)
        rows_each = gradients.outputs if split else 1
        kept = gradients.kept_bytes * rows_each
        memory.require(
            3 * kept + gradients.working_bytes,
            x.device,
            f"The gradient of {gradients.outputs:,} outputs at a single point",
            "Freeze some parameters, or return fewer outputs.",
        )
        strip = 2 * len(y) * rows_each**2 * x.element_size()
        step = max(1, policy.budget(x.device) // (4 * max(kept, strip)))
        side = step * rows_each

        @functools.lru_cache(maxsize=2)
        def factors(of_x: bool, block: int) -> list[Factors]:
            points = (x if of_x else y)[block * step : (block + 1) * step]
            return _factors(gradients, points, policy, split)

        @functools.lru_cache(maxsize=2 * (len(y) // step + 1))
        def values(i: int, j: int) -> Tensor:
            total = _inner_products(factors(True, i), factors(y is x, j), policy)
            return _finite(total.to(x).div_(1 if split else gradients.outputs))

        def fill(out: Tensor, rows: slice, cols: slice) -> None:
            for i, out_rows, block_rows in _overlaps(rows, side):
                for j, out_cols, block_cols in _overlaps(cols, side):
                    out[out_rows, out_cols] = values(i, j)[block_rows, block_cols]

        return Tiling(fill, side**2)


def _overlaps(span: slice, side: int) -> Iterator[tuple[int, slice, slice]]:
    """Each block that meets the span, and the overlap as seen from the span and from the block."""
    for block in range(span.start // side, (span.stop - 1) // side + 1):
        start, stop = max(span.start, block * side), min(span.stop, (block + 1) * side)
        yield (
            block,
            slice(start - span.start, stop - span.start),
            slice(start - block * side, stop - block * side),
        )


def _factors(gradients: Gradients, x: Tensor, policy: Policy, split: bool) -> list[Factors]:
    """Factors as (rows, groups, positions, length), with a row for each point or each output."""
    like = next(iter(gradients.parameters.values()))
    stored: list[Factors] = []
    for rows in spans(len(x), gradients.batch(policy)):
        with with_autograd(), without_tf32(like):
            found = gradients(x[rows].detach().to(like, copy=True))
        if split:
            found = [tuple(f.expand(-1, gradients.outputs, -1, -1, -1) for f in e) for e in found]
        else:  # side by side, so that one inner product sums over the outputs
            found = [tuple(f.movedim(1, 3).flatten(3)[:, None] for f in each) for each in found]
        stored = stored or [
            tuple(memory.empty((len(x), *f.shape[1:]), like=f) for f in each) for each in found
        ]
        for targets, each in zip(stored, found, strict=True):
            for target, factor in zip(targets, each, strict=True):
                target[rows] = factor
    return [tuple(factor.flatten(0, 1) for factor in each) for each in stored]


def _inner_products(left: list[Factors], right: list[Factors], policy: Policy) -> Tensor:
    first = left[0][0]
    total = first.new_zeros((len(first), len(right[0][0])))
    for ours, theirs in zip(left, right, strict=True):
        groups, positions = ours[0].shape[1:3]
        pairs = policy.batch(8 * groups * positions**2 * first.element_size(), first.device)
        for rows, cols in rectangle_tiles(len(total), total.shape[1], pairs):
            grams = [
                exact_matmul(_by_group(a[rows]), _by_group(b[cols]).mT)
                for a, b in zip(ours, theirs, strict=True)
            ]
            shape = (groups, rows.stop - rows.start, positions, -1, positions)
            total[rows, cols] += _product(grams).view(shape).sum((0, 2, 4))
    return total


def _by_group(factor: Tensor) -> Tensor:
    return factor.transpose(0, 1).flatten(1, 2)


def _product(grams: list[Tensor]) -> Tensor:
    return functools.reduce(Tensor.mul_, grams)


def _finite(values: Tensor) -> Tensor:
    if first_bad_row(values) is not None:
        raise ValueError(
            f"the gradient of module is NaN or overflows {values.dtype} at one of the points: "
            "check its parameters, and the scale of x"
        )
    return values
