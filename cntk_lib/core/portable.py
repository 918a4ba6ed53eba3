"""Run users' code, which may never have been meant for a GPU, and keep float32 exact on one."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


def here_or_on_cpu(function: Callable[..., Result], *tensors: Tensor) -> Result:
    """``function(*tensors)``; if that fails on a GPU, the same on the CPU.

    A function that calls NumPy or holds a CPU tensor fails in many ways, so any failure counts.
    A fault of its own is then raised by the second call, as it would be without a GPU.
    """
    try:
        return function(*tensors)
    except Exception as error:
        if not tensors[0].is_cuda or isinstance(error, MemoryError | torch.OutOfMemoryError):
            raise
    return function(*(tensor.cpu() for tensor in tensors))


def mapped(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """`here_or_on_cpu` for a function from tensors to tensors, with the result beside its input."""
    result = here_or_on_cpu(function, values)
    return result.to(values.device) if values.is_cuda else result


class _WithoutTF32:
    """cuDNN rounds float32 to TF32 by default, and torch's only switch is for the whole process.

    So the first thread to come in sets it, and the last to leave puts it back.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.restore = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def __call__(self, like: Tensor) -> Iterator[None]:
        if not like.is_cuda or like.dtype != torch.float32:
            yield
            return
        cudnn: Any = torch.backends.cudnn
        with self.lock:
            self.users += 1
            # The general setting first: one that is set by name never follows it again.
            for setting in (cudnn, cudnn.conv, cudnn.rnn):
                if "tf32" in (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision):
                    self.restore.callback(
                        setattr, setting, "fp32_precision", setting.fp32_precision
                    )
                    setting.fp32_precision = "ieee"
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.restore.close()


without_tf32 = _WithoutTF32()
