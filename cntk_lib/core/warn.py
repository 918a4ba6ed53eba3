"""Warn at the user's own line, however deep in the library the cause was met."""

import sys
import traceback
import warnings

_BETWEEN = ("cntk_lib", "torch", "contextlib", "functools")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frames = enumerate(traceback.walk_stack(sys._getframe()), start=1)
    packages = ((k, frame.f_globals.get("__name__", "").split(".")[0]) for k, (frame, _) in frames)
    level = next((k for k, package in packages if package not in _BETWEEN), 1)
    warnings.warn(message, category, stacklevel=level)
