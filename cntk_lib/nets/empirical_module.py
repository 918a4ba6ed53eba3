"""Private copies of a user's module, and the check that it is a fixed function of one point."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_USE_EVAL = "Call its .eval() first."


@contextlib.contextmanager
def with_autograd() -> Iterator[None]:
    """Record gradients, even if the caller has switched that off."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def private_copy(module: nn.Module, name: str) -> nn.Module:
    """A copy that shares nothing with the user's module."""
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"{name} must be a torch.nn.Module, not {module!r}; "
            "a Network gives one with .module(input_shape, width)"
        )
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise ValueError(f"{name} holds TorchScript: pass the module that it was made from")
    if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
        raise ValueError(f"{name} has lazy layers with no shape yet: call it once first")
    if not trainable(module):
        raise ValueError(f"{name} has no parameter that requires a gradient")
    # deepcopy refuses results of earlier calls, such as the weight that weight_norm keeps.
    memo = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    memo |= {
        id(parameter): nn.Parameter(parameter.detach().clone(), parameter.requires_grad)
        for parameter in module.parameters()
    }
    return copy.deepcopy(module, memo)


def trainable(module: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def leaves(output: Tensor) -> list[Tensor]:
    """The tensors in which a backward pass from ``output`` would end."""
    seen: set[Any] = set()
    waiting: list[Any] = [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    return [node.variable for node in seen if hasattr(node, "variable")]


class Tokens(TorchFunctionMode):
    """Gives embeddings back their integers, since points always arrive here as floats."""

    met = False

    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is functional.embedding:
            args, self.met = (args[0].long(), *args[1:]), True
        return func(*args, **(kwargs or {}))


def examine(module: nn.Module, x: Tensor, name: str) -> tuple[int, int]:
    """The number of outputs, and the bytes that a backward pass keeps for each point.

    Refuses a module whose output at a point depends on anything but that point.
    """
    for label, layer in module.named_modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and (
            layer.training or layer.running_mean is None
        ):
            raise ValueError(
                f"the batch norm {label!r} of {name} uses the statistics of the batch, so an "
                f"output depends on other points. {_USE_EVAL} It must track running statistics."
            )
    state = list(chain(module.parameters(), module.buffers()))
    versions = [value._version for value in state]
    buffers = [value.clone() for value in module.buffers()]
    weights = {value.untyped_storage().data_ptr() for value in state}
    kept: dict[int, int] = {}

    def count(saved: Tensor) -> Tensor:
        if saved.layout == torch.strided:
            storage = saved.untyped_storage()
            kept[storage.data_ptr()] = 0 if storage.data_ptr() in weights else storage.nbytes()
        return saved.detach()

    gpus = [x.device] if x.is_cuda else []
    other = int((x[:64] != x[0]).flatten(1).any(1).byte().argmax())
    with torch.random.fork_rng(gpus):
        before = _random_state(gpus)
        with torch.autograd.graph.saved_tensors_hooks(count, lambda saved: saved):
            twins = _call(module, torch.stack([x[0], x[0]]), name)
        if not torch.equal(before, _random_state(gpus)):
            raise ValueError(f"{name} draws random numbers, as dropout does. {_USE_EVAL}")
    if versions != [value._version for value in state] or not all(
        torch.allclose(old, new, 0, 0, equal_nan=True)
        for old, new in zip(buffers, module.buffers(), strict=True)
    ):
        raise ValueError(
            f"{name} changes its own parameters or buffers when it is called, as an embedding "
            "with max_norm or a spectral norm in training mode does"
        )
    own = {id(value) for value in state}
    if any(isinstance(leaf, nn.Parameter) and id(leaf) not in own for leaf in leaves(twins)):
        raise ValueError(
            f"{name} reaches a parameter through a closure or a global variable; "
            "it must hold all its layers as attributes and call them in its methods"
        )
    alone, paired = twins.detach()[0], _call(module, torch.stack([x[0], x[other]]), name).detach()
    if (alone - paired[0]).abs().max() > math.sqrt(torch.finfo(x.dtype).eps) * alone.abs().max():
        raise ValueError(f"the output of {name} at one point depends on the others in the batch")
    return alone.numel(), sum(kept.values()) // 2 + x[0].nbytes + alone.nbytes


def _random_state(gpus: list[torch.device]) -> Tensor:
    return torch.cat([torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)])


def _call(module: nn.Module, pair: Tensor, name: str) -> Tensor:
    try:
        with Tokens():
            output = module(pair)
    except (RuntimeError, IndexError, TypeError, AssertionError) as error:
        raise ValueError(
            f"{name} fails on the points of x, of shape {tuple(pair.shape[1:])} "
            f"in {pair.dtype}: {error}"
        ) from error
    if not isinstance(output, Tensor) or not output.is_floating_point():
        found = output.dtype if isinstance(output, Tensor) else type(output).__name__
        raise ValueError(f"{name} must return one tensor of real numbers, not {found}")
    if output.shape[:1] != (2,) or not output.numel():
        raise ValueError(
            f"{name} must return a row for each point, but 2 points gave {tuple(output.shape)}"
        )
    return output


def exact_dtype(module: nn.Module, x: Tensor) -> torch.dtype:
    """The type of x, or float64 if the user has let torch round float32 to TF32 or bfloat16.

    cuDNN does that unasked, and `portable.without_tf32` stops it.
    """
    backends: Any = torch.backends
    settings = [backends.cuda.matmul if x.is_cuda else backends.mkldnn.matmul]
    if not x.is_cuda and any(parameter.ndim > 2 for parameter in module.parameters()):
        settings.append(backends.mkldnn.conv)
    if not x.is_cuda and any(isinstance(layer, nn.RNNBase) for layer in module.modules()):
        settings.append(backends.mkldnn.rnn)
    exact = all(setting.fp32_precision in ("none", "ieee") for setting in settings)
    return x.dtype if exact else torch.float64
