"""Read NumPy's .npy and .npz files, without ever unpickling, and sparse matrices."""

import io
import math
import re
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from cntk_lib.data import formats, limits
from cntk_lib.data.spelling import listed, name_key, quoted

#: The start of a LIBSVM file. Comments and rows of zeros may come before the first index:value.
LIBSVM_ROW = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:[ \t]*(?:#[^\r\n]*|[-+\d.eE]+[ \t]*)?[\r\n])*[ \t]*(?:[-+\d.eE]+[ \t]+)?"
    rb"(?:qid:\d+ )?(?:\d+:[-+\d.eE]*[ \t]*)++(?:[#\r\n]|\d*\Z)"
)
_POINTS, _LABELS = ("x", "data", "images", "features"), ("y", "labels", "label", "target")


def read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return _array(file, path)


def read_npz(
    path: Path, target: str | None, labelled: bool, notes: list[str]
) -> tuple[Any, np.ndarray | None]:
    """The points, and if ``labelled`` the labels: the array ``target``, or one of a usual name."""
    with formats.opening(path, ".npz"):
        archive = zipfile.ZipFile(path)
        names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        shapes = {name: _header(archive.open(f"{name}.npy"))[0] for name in names}
    with archive:
        if not shapes:
            raise ValueError(f"{path} is a zip file without arrays; save a table as .xlsx or CSV")
        if {"format", "shape", "data"} <= shapes.keys():
            limits.check_size([max(map(math.prod, shapes.values()))], path)
            limits.check_size([_array(archive.open("shape.npy"), path).max()], path)
            with formats.opening(path, "sparse matrix"):
                return _checked(sparse.load_npz(path)), None
        points, *labels = used = _roles(shapes, target, labelled, path)
        if unused := [name for name in shapes if name not in used]:
            notes.append(f"{path}: the points are {quoted(points)}; unused: {listed(unused)}")
        x, *y = (_array(archive.open(f"{name}.npy"), path) for name in used)
        return x, y[0] if labels else None


def read_libsvm(
    path: Path, notes: list[str], first: int | None = None, width: int | None = None
) -> tuple[sparse.csr_array, np.ndarray, int]:
    """The points, their labels, and whether the file counts its coordinates from 0 or 1.

    Rows to predict need no labels, but must be given the ``first`` index and ``width`` of training.
    """
    text = re.sub(r"(?m)^[ \t]*(?=\d+:)", "nan ", formats.read_text(path))
    with formats.opening(path, "LIBSVM file"):
        x, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
        x = _checked(x)
    if first and 0 in x.indices:
        raise ValueError(f"{path} counts its coordinates from 0, but training counted from 1")
    first = int(0 not in x.indices) if first is None else first
    if width is not None:
        if x.shape[1] > first + width:
            notes.append(f"{path}: left out the new coordinates, from {first + width}")
        x.resize(len(y), first + width)
    limits.check_size(x.shape[1:], path)
    return x[:, first:], y, first


def _checked(matrix: Any) -> sparse.csr_array:
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy trusts the indices
    matrix = sparse.csr_array(matrix)
    if matrix.ndim != 2 or matrix.dtype.kind == "c" or not np.isfinite(matrix.data).all():
        raise ValueError("it must have rows and columns of finite real numbers")
    return matrix.astype(float)


def _roles(shapes: dict[str, Any], target: str | None, labelled: bool, path: Path) -> list[str]:
    """The name of the points' array, and if ``labelled`` that of the labels'."""
    names, keys = [n for n in shapes if shapes[n]], [name_key(target)] if target else _LABELS
    labels = [target] if target in names else [n for n in names if name_key(n) in keys]
    if labelled and len(labels) != 1:
        raise ValueError(f"{path} holds {listed(shapes)}: name the labels among them with --target")
    rest = [name for name in names if name not in labels]
    usual = [name for name in rest if name_key(name) in _POINTS]
    as_long = [name for name in rest if labels and shapes[name][0] == shapes[labels[0]][0]]
    for points in (usual, rest, as_long, [name for name in rest if len(shapes[name]) > 1]):
        if len(points) == 1:
            return [*points, *labels] if labelled else points
    raise ValueError(f"{path} holds {listed(shapes)}: save the points under the name x")


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    old = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)


def _array(file: IO[bytes], path: Path) -> np.ndarray:
    with formats.opening(path, "array"):
        shape, _, dtype = _header(file)
    if dtype.hasobject:
        raise ValueError(
            f"{path} holds pickled Python objects, which are never loaded; "
            "save them after .astype(float) or .astype(str)"
        )
    limits.check_size((*shape, dtype.itemsize // 8) if dtype.itemsize > 8 else shape, path)
    with formats.opening(path, "array"):
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
