"""The gradient of a module at each point, in a form much smaller than its Jacobian.

A weight that multiplies the vectors a_s, at some positions s, has the gradient Σ_s g_s a_sᵀ,
where g_s is the gradient at the product. So the inner product of two such gradients is
Σ_st (a_s·a'_t)(g_s·g'_t), and the outer products need never be formed.
"""

import contextlib
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cntk_lib.core.policy import Policy
from cntk_lib.nets.empirical_module import Tokens, examine, leaves, trainable

#: One parameter's gradients: (g, a), or (the gradient itself,). Each has the shape
#: (points, outputs, groups, positions, length), except that a has one entry for all outputs.
Factors = tuple[Tensor, ...]

_PRODUCTS = (functional.linear, functional.conv1d, functional.conv2d, functional.conv3d)
_ARGUMENTS = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")


@dataclass
class _Product:
    """One use of a weight in a linear layer or a convolution."""

    name: str
    filter: tuple[int, ...]
    settings: dict[str, Any]
    result: torch.Size

    @property
    def groups(self) -> int:
        return self.settings.get("groups", 1)

    def factors(self, gradient: Tensor, given: Tensor) -> Factors:
        """g and a, from the gradient (points, outputs, *result) and the layer's input."""
        n, outputs = gradient.shape[:2]
        dims = len(self.filter)
        if not dims:
            g = gradient.reshape(n, outputs, 1, -1, gradient.shape[-1])
            return g, given.reshape(n, 1, 1, -1, given.shape[-1])
        channels, pixels = self.result[-dims - 1] // self.groups, math.prod(self.result[-dims:])
        g = gradient.reshape(n, outputs, -1, self.groups, channels, pixels)
        g = g.permute(0, 1, 3, 2, 5, 4).flatten(3, 4)
        patches = self._patches(given.reshape(n, -1, *given.shape[-dims - 1 :]))
        # From (points, batch, groups, channels, *space, *filter), with the positions last in
        # memory: that copy moves whole rows of pixels.
        patches = patches.unflatten(2, (self.groups, -1))
        space, taps = range(4, 4 + dims), range(4 + dims, 4 + 2 * dims)
        patches = patches.permute(0, 2, 3, *taps, 1, *space)
        return g, patches.reshape(n, 1, self.groups, -1, g.shape[3]).mT

    def _patches(self, given: Tensor) -> Tensor:
        def each_axis(value: Any) -> list[int]:
            values = list(value) if isinstance(value, Sequence) else [value]
            return values * (len(self.filter) // len(values))

        strides = each_axis(self.settings.get("stride", 1))
        gaps = each_axis(self.settings.get("dilation", 1))
        reaches = [gap * (size - 1) for gap, size in zip(gaps, self.filter, strict=True)]
        padding = self.settings.get("padding", 0)
        if padding == "same":
            sides = [(reach // 2, reach - reach // 2) for reach in reaches]
        else:
            sides = [(side, side) for side in each_axis(0 if padding == "valid" else padding)]
        given = functional.pad(given, [side for pair in reversed(sides) for side in pair])
        for axis, (reach, stride, gap) in enumerate(zip(reaches, strides, gaps, strict=True)):
            given = given.unfold(3 + axis, reach + 1, stride)[..., ::gap]
        return given


class _Recorder(Tokens):
    """Notes each product with one of ``weights``, and adds a zero tap to read its gradient."""

    def __init__(self, weights: dict[str, Tensor], taps: Sequence[Tensor] = ()) -> None:
        super().__init__()
        self.names = {id(weight): name for name, weight in weights.items()}
        self.taps = taps
        self.products: list[_Product] = []
        self.given: list[Tensor] = []

    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        named = dict(zip(_ARGUMENTS, args, strict=False)) | (kwargs or {})
        if func not in _PRODUCTS or id(named["weight"]) not in self.names:
            return super().__torch_function__(func, types, args, kwargs)
        given, weight, bias = named.pop("input"), named.pop("weight"), named.pop("bias", None)
        result = func(given, weight.detach(), bias, **named)
        if self.taps:
            result = result + self.taps[len(self.products)]
        self.products.append(
            _Product(self.names[id(weight)], weight.shape[2:], named, result.shape)
        )
        self.given.append(given.detach().clone())  # later layers may work in place
        return result


class Gradients:
    """Gives the `Factors` of every trainable parameter, for points like those of x.

    Each point passes through the module alone, under ``vmap``, so it does not matter on which
    axis a layer keeps the batch. A module that ``vmap`` cannot run gets a loop over points.
    """

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        self.module, self.parameters = module, trainable(module)
        self.outputs, activations = examine(module, x, "module")
        self.weights: dict[str, Tensor] = {}
        self.products: list[_Product] = []
        self.vectorised = False
        self.unfolded = 0
        with contextlib.suppress(RuntimeError, AssertionError, TypeError):
            self._find_weights(x[:1])
            sample = self._together(x[:1])
            self.vectorised = True
        if not self.vectorised:
            sample = self._one_by_one(x[:1])
        #: Bytes for each point: of its factors, and of the work of finding them.
        self.kept_bytes = sum(factor.nbytes for factors in sample for factor in factors)
        self.working_bytes = 2 * activations + self.kept_bytes + self.unfolded

    def __call__(self, x: Tensor) -> list[Factors]:
        return self._together(x) if self.vectorised else self._one_by_one(x)

    def batch(self, policy: Policy) -> int:
        """How many points to take at once: to fit the cache, or to repay reading the weights."""
        parameters = list(self.parameters.values())
        repaying = 2 * sum(parameter.nbytes for parameter in parameters) // self.working_bytes
        wanted = max(repaying, policy.batch(self.working_bytes, parameters[0].device))
        return max(1, min(wanted, policy.budget(parameters[0].device) // (2 * self.working_bytes)))

    def _find_weights(self, point: Tensor) -> None:
        """The parameters that are used as weights, all in one way, and for nothing else."""
        matrices = {name: value for name, value in self.parameters.items() if value.ndim > 1}
        with _Recorder(matrices) as recorder:
            used_otherwise = {id(leaf) for leaf in leaves(self.module(point.clone()))}
        for name, value in matrices.items():
            groups = {product.groups for product in recorder.products if product.name == name}
            if len(groups) == 1 and id(value) not in used_otherwise:
                self.weights[name] = value
        self.products = [product for product in recorder.products if product.name in self.weights]

    def _together(self, x: Tensor) -> list[Factors]:
        n = len(x)
        taps = [x.new_zeros(()).expand(n, *each.result).requires_grad_() for each in self.products]
        # Each point gets its own view of the other parameters, and so its own gradient.
        others = {
            name: value.detach().expand(n, *value.shape).requires_grad_()
            for name, value in self.parameters.items()
            if name not in self.weights
        }

        def forward(point: Tensor, taps: list[Tensor], others: dict[str, Tensor]) -> Any:
            with _Recorder(self.weights, taps) as recorder:
                output = torch.func.functional_call(self.module, others, (point[None],))
            return output.reshape(-1), recorder.given

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            output, given = torch.vmap(forward)(x.clone(), taps, others)
        if any(isinstance(leaf, nn.Parameter) for leaf in leaves(output)):
            raise RuntimeError("the module holds a parameter where it cannot be replaced")
        gradients = _each_output(output, [*taps, *others.values()])
        uses: dict[str, list[Factors]] = {name: [] for name in self.weights}
        for product, gradient, layer_input in zip(self.products, gradients, given, strict=False):
            uses[product.name].append(product.factors(gradient, layer_input))
        self.unfolded = sum(f[0].nbytes for each in uses.values() for pair in each for f in pair)
        return [*map(_cheapest, uses.values()), *map(_whole, gradients[len(taps) :])]

    def _one_by_one(self, x: Tensor) -> list[Factors]:
        rows = []
        for point in x.split(1):
            with Tokens():
                output = self.module(point.clone()).reshape(1, -1)
            rows.append(_each_output(output, list(self.parameters.values()), axis=0))
        return [_whole(torch.stack(column)) for column in zip(*rows, strict=True)]


def _each_output(output: Tensor, sources: list[Tensor], axis: int = 1) -> list[Tensor]:
    """The gradient of each column of ``output`` at each source, stacked along ``axis``."""
    if not output.requires_grad:
        raise ValueError("the output of module does not depend on any trainable parameter")
    columns = [
        torch.autograd.grad(column, sources, retain_graph=True, materialize_grads=True)
        for column in output.sum(0)
    ]
    return [
        torch.stack([gradient.detach().to_dense() for gradient in gradients], axis)
        for gradients in zip(*columns, strict=True)
    ]


def _whole(gradient: Tensor) -> Factors:
    return (gradient.reshape(*gradient.shape[:2], 1, 1, -1),)


def _cheapest(uses: list[Factors]) -> Factors:
    """Keep a weight's two factors, unless it has so many positions that their product is less."""
    g, a = uses[0] if len(uses) == 1 else (torch.cat(each, 3) for each in zip(*uses, strict=True))
    outputs, _, positions, rows = g.shape[1:]
    if positions**2 * (outputs * rows + a.shape[4]) < outputs * rows * a.shape[4]:
        return g, a
    return _whole(torch.einsum("nogsr,ngsc->nogrc", g, a[:, 0]))
