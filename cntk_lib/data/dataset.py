"""`read_dataset`: points and labels from a user's files."""

import math
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cntk_lib.core.inputs import as_points
from cntk_lib.data import formats, frames, images, limits
from cntk_lib.data.arrays import LIBSVM_ROW, read_libsvm, read_npy, read_npz
from cntk_lib.data.cells import Cells, Options
from cntk_lib.data.idx import read_idx
from cntk_lib.data.layout import DELIMITERS
from cntk_lib.data.numerals import is_number
from cntk_lib.data.spelling import listed, quoted, rows_named
from cntk_lib.data.tables import read_table

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Dataset:
    """``features``, labels ``y`` as numbers or text, and ``notes`` on what was skipped.

    For a table, ``features`` is a data frame of numbers, dates and text, with gaps, indexed by the
    rows' numbers in the file. Otherwise it is an array (n, ...) or a sparse matrix, in float64.
    ``reading`` records how they were read, so that `read_alike` can read more.
    """

    features: Any
    y: np.ndarray | None
    notes: list[str]
    reading: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def x(self) -> np.ndarray:
        """The features as an array (n, ...), if all are numbers and none is missing."""
        return _numbers(self.features, "the data")


def read_dataset(
    path: PathLike,
    target: str | None = None,
    *,
    labels: PathLike | None = None,
    shape: Sequence[int] | None = None,
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    classes: bool = False,
    labelled: bool = True,
    dates: str | None = None,
    missing: Sequence[str] = (),
    categorical: Sequence[str] = (),
    sheet: str | None = None,
    resize: Sequence[int] | None = None,
) -> Dataset:
    """Read a table (CSV, TSV, spaced, xlsx, ARFF), a LIBSVM, .npy, .npz or IDX file, or images.

    The labels are the column or array ``target``, the file ``labels``, the array y of a .npz, or
    the names of the subfolders. Rows without a label are left out, unless not ``labelled``. With
    ``classes``, labels may mix numbers and text. ``shape`` reshapes each point, ``ignore`` names
    columns to leave out, and ``resize`` is the (height, width) to bring images to.

    Any fault is a ``ValueError`` that names its place. So is a doubt, which one of these settles:
    ``decimal`` is "." or ",", ``dates`` is "dmy" or "mdy", ``missing`` lists more marks of a gap,
    ``categorical`` names columns (or "labels") to take as written, and ``sheet`` is a workbook's.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "pets.csv").write_text("Mass;Kind\\n3,5;cat\\n20;dog\\n")
    ...     pets = read_dataset(Path(folder, "pets.csv"), "kind")
    >>> pets.x.tolist(), pets.y.tolist()
    ([[3.5], [20.0]], ['cat', 'dog'])
    """
    path, notes = Path(path), list[str]()
    given, kind = Options(decimal, dates, missing, categorical, classes, notes), _kind(path)
    own, wanted = (target, labelled) if labels is None else (None, False)
    named = own is not None and kind != "npz" and (kind, own) != ("libsvm", "1")
    if kind != "table" and (ignore or named):
        raise ValueError(f"{path} is not a table, so it has no columns for --target or --ignore")
    if resize is not None and kind != "images":
        raise ValueError(f"{path} is not a folder of images, so it cannot be resized")
    reading: dict[str, Any] = {"resized": resize is not None}
    if kind == "table":
        table = read_table(path, _names(own, *ignore), notes, sheet)
        if wanted and own is None:
            raise ValueError(
                f"{path}: name the labels' column with --target, or their file with --labels; "
                f"likely columns are {listed(frames.likely_labels(table))}"
            )
        x, y, reading = frames.training(table, own, ignore, given)
    elif kind == "images":
        x, y, _ = images.read_images(path, notes, resize, training=wanted)
        if not wanted:
            notes.append("the images are in the order of their paths: 10.png before 2.png")
    elif kind == "libsvm":
        x, y, reading["first_index"] = read_libsvm(path, notes)
    else:
        x, y = _array(path, kind, own, wanted or own is not None, notes)
    x = _shaped(x, shape, path, notes)
    reading |= {"reshape": shape and [*shape], "shape": [*x.shape[1:]]}
    if labels is not None:
        if y is not None:
            notes.append(f"the labels come from {labels}, not from {path}")
        y = _labels_from(Path(labels), target, x.shape[0], given)
    if y is None and labelled:
        raise ValueError(f"{path} has no labels: give --labels FILE")
    y = None if y is None else _checked_labels(y, x.shape[0], labels or path, given)
    if labelled and (absent := pd.isna(y).reshape(x.shape[0], -1).any(1)).any():
        if y is None or absent.all():
            raise ValueError(f"{labels or path}: every label is missing")
        rows = x.index if isinstance(x, pd.DataFrame) else np.arange(len(y))
        notes.append(f"{path}: left out {rows_named(rows[absent])}, with no label")
        x, y = x[~absent], y[~absent]
    return Dataset(x, y, notes, reading)


def read_alike(
    path: PathLike,
    reading: dict[str, Any],
    needed: Sequence[str] | None = None,
    *,
    decimal: str | None = None,
    dates: str | None = None,
    missing: Sequence[str] = (),
    sheet: str | None = None,
) -> Dataset:
    """Read rows to predict as the training data were read, given their `Dataset.reading`.

    A table must have the ``needed`` columns, by default all the features. They are found by name,
    or without a header by position. For images, ``y`` holds the names of their files.
    """
    path, notes, y = Path(path), list[str](), None
    kind, shape = _kind(path), tuple(reading["shape"])
    if kind == "table":
        if "forms" not in reading:  # trained on an array, whose columns have only positions
            forms = {str(j + 1): {"kind": "number"} for j in range(math.prod(shape))}
            reading = reading | {"columns": [*forms], "forms": forms, "reshape": shape}
        given = Options(decimal, dates, [*missing, *reading.get("missing", [])], notes=notes)
        needed = needed if needed and not reading["reshape"] else [*reading["forms"]]
        x = frames.prediction(path, sheet, reading, needed, given)
        if not reading["reshape"]:
            return Dataset(x, None, notes, reading)
    elif kind == "images":
        size = shape[-2:] if reading.get("resized") else None
        x, _, y = images.read_images(path, notes, size, grey=len(shape) == 2)
    elif kind == "libsvm":
        x = read_libsvm(path, notes, reading.get("first_index", 1), math.prod(shape))[0]
    else:
        x = _array(path, kind, None, False, notes)[0]
        if x.shape in (shape, (*shape[1:], shape[0])) and not sparse.issparse(x):
            x = x[None]  # a single point, perhaps with its colours last
    x = _shaped(x, reading["reshape"], path, notes)
    if x.shape[1:] != shape:
        raise ValueError(f"the points of {path} have shape {x.shape[1:]}, but training had {shape}")
    return Dataset(x, y, notes, reading)


def _names(*columns: str | None) -> list[str]:
    """Those that are names for certain. A number up to 999 may be a position."""
    return [c for c in columns if c and c != "last" and not (c.isdecimal() and len(c) < 4)]


def _kind(path: Path) -> str:
    """By content, since files are often misnamed."""
    if path.is_dir() or (path.is_file() and images.is_image(path)):
        return "images"
    if not path.is_file():
        raise ValueError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        start = file.read(2**16)
    if start[:6] == b"\x93NUMPY" or path.suffix.lower() == ".npy":
        return "npy"
    if start[:4] in (b"PK\x03\x04", b"PK\x05\x06") or path.suffix.lower() == ".npz":
        return "table" if formats.is_workbook(path) else "npz"
    if start[:2] == b"\x1f\x8b" and {".csv", ".tsv"} & {s.lower() for s in path.suffixes}:
        raise ValueError(f"{path} is a compressed table: unpack it first")
    if start[:2] == b"\x1f\x8b" or (start[:2] == b"\0\0" and start[2:3] != b"\xfe"):  # not UTF-32
        return "idx"
    return "libsvm" if LIBSVM_ROW.match(start) else "table"


def _array(
    path: Path, kind: str, target: str | None, labelled: bool, notes: list[str]
) -> tuple[Any, np.ndarray | None]:
    if kind == "npz":
        return read_npz(path, target, labelled, notes)
    return read_npy(path) if kind == "npy" else read_idx(path), None


def _labels_from(path: Path, target: str | None, n: int, given: Options) -> np.ndarray:
    if (kind := _kind(path)) != "table":
        if kind not in ("npy", "idx") or target is not None:
            raise ValueError(f"{path} is not a table: give a .npy or IDX file, and no --target")
        return _array(path, kind, None, False, [])[0]
    between = DELIMITERS if target else "\t;|" + "," * (given.decimal != ",")
    table = read_table(path, _names(target), given.notes, None, between, whole=not target)
    if target is None:
        if len(table.columns) > 1:
            raise ValueError(
                f"{path} has {len(table.columns)} columns: name one with --target, "
                "or give --decimal , if its commas are decimal"
            )
        # Only their count, and that they recur, tell text labels from a header.
        cells = table.cells[:, table.columns[0]].tolist()
        extra = max(len(cells) - n, 0)
        if extra and not any(is_number(cell) or cell in cells[extra:] for cell in cells[:extra]):
            given.notes.append(f"{path}: the labels start in row {table.rows[extra]}")
            table = table.only(slice(extra, None))
    column = table.columns[0] if target is None else table.find(target)
    return frames.labels(Cells(table, [column], given, None), column, False)


def _numbers(features: Any, source: object) -> np.ndarray:
    columns = features.items() if isinstance(features, pd.DataFrame) else []
    if odd := [name for name, column in columns if column.dtype.kind != "f" or column.hasnans]:
        raise ValueError(
            f"column {quoted(odd[0])} of {source} has gaps, text or dates, so the points are "
            "not all numbers; KernelRegressor and KernelClassifier take Dataset.features"
        )
    if sparse.issparse(features):
        limits.check_size(features.shape, source)
        features = features.toarray()
    return as_points(features, str(source)).double().numpy()


def _shaped(x: Any, shape: Sequence[int] | None, path: Path, notes: list[str]) -> Any:
    """Checked points of this shape, with any colour channels first."""
    if x.ndim == 0 or x.shape[0] == 0:
        raise ValueError(f"{path} holds no points")
    if shape is None and (isinstance(x, pd.DataFrame) or sparse.issparse(x)):
        return x
    if shape is None and x.ndim == 2 and x.dtype.kind == "f":  # a table, which may have gaps
        _numbers(np.where(np.isnan(x), 0, x), path)
        return x.astype(float)
    x = _numbers(x, path)
    if shape is not None:
        if min(shape, default=0) < 1 or math.prod(shape) != x[0].size:
            raise ValueError(
                f"the points of {path} have {x[0].size} numbers, not the shape {tuple(shape)}"
            )
        x = x.reshape(len(x), *shape)
    if x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]:
        notes.append("took the last axis for the colour channels")
        return np.ascontiguousarray(x.transpose(0, 3, 1, 2))
    return x


def _checked_labels(y: np.ndarray, n: int, source: PathLike, given: Options) -> np.ndarray:
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.shape[:1] != (n,):
        raise ValueError(f"{source} has {len(np.atleast_1d(y)):,} labels for {n:,} points")
    if y.ndim > (1 if y.dtype.kind in "OSU" else 2):
        raise ValueError(f"the labels in {source} have shape {y.shape}; they need one row each")
    if y.dtype.kind in "SU":  # from an array; a table's and a folder's classes are settled
        texts = (t.decode(errors="backslashreplace") if isinstance(t, bytes) else t for t in y)
        y = np.array([unicodedata.normalize("NFC", text.strip()) for text in texts], object)
        return frames.tidy_classes(y, given, "labels" in given.categorical, str(source))
    if y.dtype.kind != "O":
        as_points(np.where(pd.isna(y), 0, y), f"the labels' array in {source}")
    return y if y.dtype.kind == "O" else y.astype(float)
