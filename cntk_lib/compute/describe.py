"""Plain values that tell one object from another: the key of stored work, and of equality."""

import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from typing import Any

import numpy as np
import torch
from torch import Tensor

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_NAMED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc)


def describe(value: Any, above: tuple[int, ...] = ()) -> Any:
    """What JSON can hold, and that differs whenever the value does.

    Installed code goes by its name. A user's own goes by its bytecode, with the closures and the
    global variables that it reads. A value with hidden state is a ``TypeError``.
    """

    def inner(part: Any) -> Any:
        return describe(part, (*above, id(value)))

    if id(value) in above:
        return {"recurs": above[::-1].index(id(value))}
    match value:
        case np.generic():
            return value.item()
        case _ if hasattr(type(value), "__describe__"):
            return value.__describe__()
        case None | str() | int() | float():
            return value
        case Tensor() | np.ndarray():
            array = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
            content = inner(array.tolist()) if array.dtype == object else array.tobytes()
            return [str(array.dtype), list(array.shape), digest(content)]
        case list() | tuple() | range():
            return [inner(part) for part in value]
        case set() | frozenset():
            return sorted(map(inner, value), key=repr)
        case dict():
            return {str(name): inner(value[name]) for name in sorted(value, key=str)}
        case torch.dtype() | torch.device() | bytes() | complex() | slice() | types.EllipsisType():
            return repr(value)
        case types.CodeType():
            return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
        case types.MethodType():
            return inner([value.__func__, value.__self__])
        case types.BuiltinMethodType() if not isinstance(value.__self__, types.ModuleType | None):
            return inner([value.__name__, value.__self__])
        case functools.partial():
            return inner([value.func, value.args, value.keywords])
        case staticmethod() | classmethod() | property():
            return inner(value.fget if isinstance(value, property) else value.__func__)
        case types.FunctionType() if not _is_installed(value) or "<" in value.__qualname__:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            names = () if _is_installed(value) else _names(value.__code__)
            read = {name: value.__globals__[name] for name in names if name in value.__globals__}
            defaults = value.__defaults__, value.__kwdefaults__
            return [_name(value), digest(inner([value.__code__, cells, defaults, read]))]
        case type() if not _is_installed(value):
            hidden = ("__", "_abc_")
            own = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith(hidden)}
            return [_name(value), digest(inner([value.__bases__, own]))]
        case _ if isinstance(value, _NAMED) or inspect.ismethoddescriptor(value):
            return _name(value)
        case _ if hasattr(value, "__dict__"):
            state = dict(value.__getstate__() or {})
            for name in list(state):
                if isinstance(getattr(type(value), name, None), functools.cached_property):
                    del state[name]
            return {"class": inner(type(value)), **inner(state)}
    raise TypeError(f"there is no telling when {value!r} changes")


def digest(described: Any) -> str:
    content = described if isinstance(described, bytes) else repr(described).encode()
    return hashlib.sha256(content).hexdigest()[:32]


def _name(value: Any) -> str:
    name = value.__qualname__ if isinstance(value, type) else value.__name__
    return f"{getattr(value, '__module__', None) or ''}.{name}".lstrip(".")


def _is_installed(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__":
        return False
    path = getattr(module, "__file__", None) or _INSTALLED[0]
    return module.__name__.split(".")[0] == "cntk_lib" or path.startswith(_INSTALLED)


def _names(code: types.CodeType) -> set[str]:
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names, nested))
