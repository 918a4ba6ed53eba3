"""Plain values that tell one object from another: the key of stored work, and of equality."""

import copyreg
import functools
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_NEW = vars(copyreg)["__newobj__"]  # how pickle makes an ordinary object


def describe(value: Any, above: tuple[int, ...] = ()) -> Any:
    """What JSON can hold, and that differs whenever the value does.

    Installed code goes by its name. A user's own goes by its bytecode, with the closures and the
    global variables that it reads. Other objects go by what pickle would save of them, and one
    with hidden state is a ``TypeError``.
    """

    def inner(part: Any) -> Any:
        return describe(part, (*above, id(value)))

    if id(value) in above:
        return {"recurs": above[::-1].index(id(value))}
    match value:
        case np.integer() | np.floating() | np.bool_():
            return value.item()
        case _ if hasattr(type(value), "__describe__"):
            return value.__describe__()
        case None | str() | int() | float():
            return value
        case nn.Parameter():  # a tangent kernel leaves out the frozen ones
            return inner([value.data, value.requires_grad])
        case Tensor():
            dense = value.detach().cpu().to_dense()
            return inner((dense.float() if dense.dtype == torch.bfloat16 else dense).numpy())
        case np.ndarray():
            content = inner(value.tolist()) if value.dtype == object else value.tobytes()
            return [str(value.dtype), list(value.shape), digest(content)]
        case list() | tuple() | range():
            return [inner(part) for part in value]
        case set() | frozenset():
            return sorted(map(inner, value), key=repr)
        case dict():  # in order, as a module runs its layers
            return inner(list(value.items()))
        case torch.dtype() | bytes() | complex() | types.EllipsisType():
            return repr(value)
        case types.CodeType():
            return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
        case types.MethodType():
            return inner([value.__func__, value.__self__])
        case property() | functools.cached_property():
            return inner(value.fget if isinstance(value, property) else value.func)
        case types.FunctionType() if not _is_installed(value) or "<" in value.__qualname__:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            read = [] if _is_installed(value) else _read(value)
            defaults = value.__defaults__, value.__kwdefaults__
            return [_name(value), digest(inner([value.__code__, cells, defaults, read]))]
        case type() if not _is_installed(value):
            hidden = ("__", "_abc_")
            own = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith(hidden)}
            own.pop("__annotate_func__", None)  # since Python 3.14; it holds the whole class
            return [_name(value), digest(inner([value.__bases__, own]))]
        case type() | types.ModuleType() | types.FunctionType() | np.ufunc():
            return _name(value)
        case types.BuiltinFunctionType() if isinstance(value.__self__, types.ModuleType | None):
            return _name(value)
        case np.random.Generator() | np.random.RandomState() | torch.Generator() | Iterator():
            raise TypeError(f"there is no telling when {value!r} changes: each use moves it on")
        case _ if hasattr(value, "__wrapped__"):  # by staticmethod, or by a cache
            return inner([type(value), value.__wrapped__])
    return {name: inner(part) for name, part in _state(value).items()}


def _state(value: Any) -> dict[str, Any]:
    """The class and the attributes of an object, and all else that pickle would remake it from."""
    kind = type(value)
    try:  # a module with parametrised weights refuses to be pickled, but hides nothing
        plain = isinstance(value, nn.Module)
        recipe: Any = (_NEW, (kind,), vars(value)) if plain else value.__reduce_ex__(4)
    except Exception as error:  # each class refuses in its own way
        raise TypeError(f"there is no telling when {value!r} changes") from error
    if isinstance(recipe, str):  # pickle would save its name alone
        return {"class": kind, "name": [getattr(value, "__module__", None), recipe]}
    make, arguments, *rest = recipe
    state, *items = rest or [None]
    found = dict(state or {}) if isinstance(state, dict | None) else {"state": state}
    if (make, len(arguments)) != (_NEW, 1) or any(items):
        found["made by"] = make, arguments, [list(each) for each in items if each]
    cached = (k for k in found if isinstance(getattr(kind, k, None), functools.cached_property))
    return {"class": kind} | {name: found[name] for name in sorted(found.keys() - set(cached))}


def digest(described: Any) -> str:
    content = described if isinstance(described, bytes) else repr(described).encode()
    return hashlib.sha256(content).hexdigest()[:32]


def _name(value: Any) -> str:
    name = value.__qualname__ if isinstance(value, type) else value.__name__
    return f"{getattr(value, '__module__', None) or ''}.{name}".lstrip(".")


def _is_installed(value: Any) -> bool:
    module = value if isinstance(value, types.ModuleType) else sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__":
        return False
    path = getattr(module, "__file__", None) or _INSTALLED[0]
    return module.__name__.split(".")[0] == "cntk_lib" or path.startswith(_INSTALLED)


def _read(function: types.FunctionType) -> list[tuple[str, Any]]:
    """The global variables that it names, and what it names in the user's modules among them."""
    names, scope = sorted(_names(function.__code__)), function.__globals__
    modules = [scope[name] for name in names if isinstance(scope.get(name), types.ModuleType)]
    scopes = [scope, *(vars(module) for module in modules if not _is_installed(module))]
    return [(name, each[name]) for each in scopes for name in names if name in each]


def _names(code: types.CodeType) -> set[str]:
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names, nested))
