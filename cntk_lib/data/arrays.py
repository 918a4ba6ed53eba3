"""Read NumPy's .npy and .npz files, without ever unpickling, and sparse matrices."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from cntk_lib.data import formats, limits
from cntk_lib.data.spelling import name_key, quoted

#: The start of a LIBSVM file. Comments and rows of zeros may come before the first index:value.
LIBSVM_ROW = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:[ \t]*(?:#[^\r\n]*|[-+\d.eE]+[ \t]*)?[\r\n])*[ \t]*(?:[-+\d.eE]+[ \t]+)?"
    rb"(?:qid:\d+ )?(?:\d+:[-+\d.eE]*[ \t]*)++(?:[#\r\n]|\d*\Z)"
)
_DAMAGE = (EOFError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)
_POINTS, _LABELS = ("x", "data", "images", "features"), ("y", "labels", "label", "target")


def read_npy(path: Path) -> np.ndarray:
    return _array(lambda: path.open("rb"), str(path))


def read_npz(
    path: Path, target: str | None, labelled: bool, notes: list[str]
) -> tuple[Any, np.ndarray | None]:
    """The points, and if ``labelled`` the labels: the array ``target``, or one of a usual name."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {n[:-4]: n for n in archive.namelist() if n.endswith(".npy")}
            if not members:
                raise ValueError(
                    f"{path} is a zip file without arrays; save a table as .xlsx or CSV"
                )
            openers = {name: partial(archive.open, member) for name, member in members.items()}
            sources = {name: f"{path}, array {quoted(name)}," for name in members}
            shapes = {name: _header(openers[name], sources[name])[0] for name in members}
            if {"format", "shape", "data"} <= members.keys():
                for name, shape in shapes.items():
                    limits.check_size(shape, sources[name])
                limits.check_size([_array(openers["shape"], sources["shape"]).max()], path)
                return _sparse(path), None
            points, labels = _roles(shapes, target, labelled, path)
            if unused := [quoted(name) for name in members if name not in (points, labels)]:
                notes.append(
                    f"{path}: the points are {quoted(points)}; unused: {', '.join(unused)}"
                )
            x = _array(openers[points], sources[points])
            return x, None if labels is None else _array(openers[labels], sources[labels])
    except (*_DAMAGE, NotImplementedError, RuntimeError) as error:  # the last two: zip features
        raise ValueError(f"{path} is a damaged, truncated or encrypted .npz: {error}") from None


def _sparse(path: Path) -> sparse.csr_array:
    try:
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()  # SciPy trusts the indices
        return _finite(sparse.csr_array(matrix))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a sound sparse matrix: {error}") from None


def _finite(matrix: sparse.csr_array) -> sparse.csr_array:
    if matrix.ndim != 2 or matrix.dtype.kind == "c" or not np.isfinite(matrix.data).all():
        raise ValueError("it must have rows and columns of finite real numbers")
    return matrix.astype(float)


def read_libsvm(
    path: Path, notes: list[str], first: int | None = None, width: int | None = None
) -> tuple[sparse.csr_array, np.ndarray, int]:
    """The points, their labels, and whether the file counts its coordinates from 0 or 1.

    Rows to predict must be given the ``first`` index and ``width`` of training, since they may
    use few coordinates. They need no labels.
    """
    text = re.sub(r"(?m)^[ \t]*(?=\d+:)", "nan ", formats.read_text(path))
    try:
        x, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
        x = _finite(sparse.csr_array(x))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path} is a damaged or truncated LIBSVM file: {error}") from None
    if first is None:
        first = int(not (x.indices == 0).any())
    elif first and (x.indices == 0).any():
        raise ValueError(f"{path} counts its coordinates from 0, but training counted from 1")
    if width is not None:
        if x.shape[1] > first + width:
            notes.append(
                f"{path}: left out the coordinates past {first + width - 1}, which are new"
            )
        x.resize(len(y), first + width)
    limits.check_size(x.shape[1:], path)
    return x[:, first:], y, first


def _roles(
    shapes: dict[str, tuple[int, ...]], target: str | None, labelled: bool, path: Path
) -> tuple[str, str | None]:
    def named(names: list[str], keys: tuple[str, ...]) -> list[str]:
        return [name for name in names if name_key(name) in keys]

    listed, names = ", ".join(map(quoted, [*shapes][:12])), [n for n in shapes if shapes[n]]
    if target is None:
        labels = named(names, _LABELS)
    else:
        labels = [target] if target in names else named(names, (name_key(target),))
    if labelled and len(labels) != 1:
        raise ValueError(f"{path} holds {listed}: name the labels among these with --target")
    rest = [name for name in names if name not in labels]
    as_long = [name for name in rest if labels and shapes[name][0] == shapes[labels[0]][0]]
    for points in (named(rest, _POINTS), rest, as_long, [n for n in rest if len(shapes[n]) > 1]):
        if len(points) == 1:
            return points[0], labels[0] if labelled else None
    raise ValueError(f"{path} holds {listed}: save the points under the name x")


def _header(opener: Callable[[], IO[bytes]], source: str) -> tuple[tuple[int, ...], np.dtype]:
    with opener() as file:
        try:
            old = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                file
            )
        except (ValueError, *_DAMAGE):
            raise ValueError(f"{source} is damaged or truncated within its header") from None
    return shape, dtype


def _array(opener: Callable[[], IO[bytes]], source: str) -> np.ndarray:
    shape, dtype = _header(opener, source)
    if dtype.hasobject:
        raise ValueError(
            f"{source} holds pickled Python objects, which are never loaded; "
            "save it after .astype(float) or .astype(str)"
        )
    limits.check_size(
        (*shape, math.ceil(dtype.itemsize / 8)) if dtype.itemsize > 8 else shape, source
    )
    with opener() as file:
        try:
            return npy.read_array(file, allow_pickle=False)
        except ValueError:
            raise ValueError(f"{source} is truncated: it should have the shape {shape}") from None
