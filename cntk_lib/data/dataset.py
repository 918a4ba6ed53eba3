"""`read_dataset`: points and labels from a user's files."""

import math
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cntk_lib.compute.inputs import as_points
from cntk_lib.data.arrays import read_npy, read_npz
from cntk_lib.data.idx import read_idx
from cntk_lib.data.images import read_images
from cntk_lib.data.numerals import is_number
from cntk_lib.data.tables import Table, quoted, read_table

PathLike = str | os.PathLike[str]
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"]


@dataclass(frozen=True)
class Dataset:
    """Points ``x`` (n, ...), labels ``y`` as numbers or text, and ``notes`` on what was skipped."""

    x: np.ndarray
    y: np.ndarray | None
    notes: list[str]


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
) -> Dataset:
    """Read a CSV or TSV table, a .npy, .npz or IDX file, or a folder of images.

    The labels are the column or array ``target``, the file ``labels``, the array y of a .npz, or
    the names of the subfolders. They may be missing only if not ``labelled``. With ``classes``,
    they may mix numbers and text. ``shape`` reshapes each point, ``ignore`` names columns to
    leave out, and ``decimal`` is "." or ",". Any fault is a ``ValueError`` that names its place.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "pets.csv").write_text("Mass;Kind\\n3,5;cat\\n20;dog\\n")
    ...     pets = read_dataset(Path(folder, "pets.csv"), "kind")
    >>> pets.x.tolist(), pets.y.tolist()
    ([[3.5], [20.0]], ['cat', 'dog'])
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    path, reader = Path(path), _Reader(decimal, classes, [])
    own_target = target if labels is None else None
    x, y = reader.points(path, own_target, list(ignore), labelled and labels is None)
    x = _checked_points(x, shape, path)
    if labels is not None:
        if y is not None:
            reader.notes.append(f"the labels come from {labels}, not from the subfolders")
        y = reader.labels(Path(labels), target, len(x))
    if y is None and labelled:
        raise ValueError(
            f"{path} has no labels: give --target COLUMN for a table, or --labels FILE"
        )
    if path.is_dir() and (labels is not None or not labelled):
        reader.notes.append("the images are in the order of their paths: 10.png before 2.png")
    if y is not None:
        y = _checked_labels(y, len(x), labels or path)
        if x.ndim == 2 and y.ndim == 1 and y.dtype.kind == "f" and (y == x.T).all(1).any():
            reader.notes.append(f"{path}: one of the coordinates is a copy of the labels")
    return Dataset(x, y, reader.notes)


def _kind(path: Path) -> str:
    """By content, since files are often misnamed."""
    if path.is_dir():
        return "images"
    if not path.is_file():
        raise ValueError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        start = file.read(6)
    if start == b"\x93NUMPY" or path.suffix.lower() == ".npy":
        return "npy"
    if start[:4] in (b"PK\x03\x04", b"PK\x05\x06") or path.suffix.lower() == ".npz":
        return "npz"
    if start[:2] == b"\x1f\x8b" and {".csv", ".tsv"} & {s.lower() for s in path.suffixes}:
        raise ValueError(f"{path} is a compressed table: unpack it first")
    is_idx = start[:2] == b"\0\0" and start[2:3] != b"\xfe"  # that would be UTF-32's mark
    return "idx" if is_idx or start[:2] == b"\x1f\x8b" else "table"


@dataclass
class _Reader:
    decimal: str | None
    classes: bool
    notes: list[str]

    def points(
        self, path: Path, target: str | None, ignore: list[str], labelled: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        kind = _kind(path)
        if kind == "table":
            # Any name, unlike a column's number, shows which row is the header.
            name = min(filter(None, [target, *ignore]), key=str.isdecimal, default=None)
            return self._table(read_table(path, name, self.decimal, self.notes), target, ignore)
        if ignore or (target is not None and kind != "npz"):
            raise ValueError(f"{path} is not a table, so it has no columns to name")
        if kind == "npz":
            return read_npz(path, target, labelled or target is not None, self.notes)
        if kind == "images":
            return read_images(path, self.notes)
        return read_npy(path) if kind == "npy" else read_idx(path), None

    def labels(self, path: Path, target: str | None, n: int) -> np.ndarray:
        if _kind(path) != "table":
            if _kind(path) not in ("npy", "idx"):
                raise ValueError(f"{path}: labels must be a table's column, a .npy or an IDX file")
            if target is not None:
                raise ValueError(f"{path} is not a table, so it has no column for --target to name")
            return read_npy(path) if _kind(path) == "npy" else read_idx(path)
        table = read_table(path, target, self.decimal, self.notes, whole=target is None)
        if target is None:
            if len(table.columns) > 1:
                raise ValueError(
                    f"{path} has {len(table.columns)} columns: name one with --target, "
                    "or give --decimal , if its commas are decimal"
                )
            # Only their count, and that they recur, tell text labels from a header.
            cells = table.cells(table.columns[0]).tolist()
            extra = max(len(cells) - n, 0)
            if extra and not any(
                is_number(cell) or cell in cells[extra:] for cell in cells[:extra]
            ):
                self.notes.append(f"{path}: the labels start in row {table.rows[extra]}")
                table.rows, table.codes = table.rows[extra:], table.codes[extra:]
        column = table.columns[0] if target is None else table.find(target)
        return self._column_of_labels(table, column, table.values([column], self.decimal)[:, 0])

    def _table(
        self, table: Table, target: str | None, ignore: list[str]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        last = [] if target is None else [table.find(target)]
        left_out = {*last, *map(table.find, ignore)}
        columns = [j for j in table.columns if j not in left_out and self._is_feature(table, j)]
        if not columns:
            raise ValueError(f"{table.path} has no columns left to serve as coordinates")
        values = table.values(
            columns + last, self.decimal
        )  # together, as they share a decimal mark
        x = values[:, : len(columns)]
        textual = np.isnan(x).all(0).any()
        table.refuse(np.isnan(x), columns, "leave text columns out with --ignore" * int(textual))
        if summary := _summary_in_last_row(np.nan_to_num(values)):
            self.notes.append(
                f"{table.path}: row {table.rows[-1]} is the {summary} of the rows above, and was "
                "used as a point; if it is a footer, delete it"
            )
        return x, self._column_of_labels(table, last[0], values[:, -1]) if last else None

    def _is_feature(self, table: Table, column: int) -> bool:
        cells, title = table.cells(column), table.title(column)
        first = int(cells[0]) if cells[0].isdecimal() and len(cells) > 2 else None
        counts = first is not None and all(c == str(k) for k, c in enumerate(cells, first))
        if table.names is None or table.names[column]:
            if counts:
                self.notes.append(
                    f"{table.path}: {title} counts the rows; you may want to --ignore it"
                )
            return True
        if not counts:
            raise ValueError(
                f"{table.place(int((cells != '').argmax()), column)}: the header gives this cell's "
                f"column no name; mend the row, name the column, or give --ignore {column + 1}"
            )
        self.notes.append(f"{table.path}: skipped {title}, which has no name and counts the rows")
        return False

    def _column_of_labels(self, table: Table, column: int, values: np.ndarray) -> np.ndarray:
        textual = np.isnan(values)
        if not textual.any():
            return values
        # Numbers with many gaps, or with a unit, would otherwise pass for the names of classes.
        numeric = [is_number(cell.strip("%$€£¥ ")) for cell in set(table.cells(column))]
        if not self.classes and (textual.mean() <= 0.5 or np.mean(numeric) > 0.5):
            hint = "if the labels are classes, give --task classification"
            table.refuse(textual[:, None], [column], hint)
        cells = table.cells(column)
        if len(gaps := np.flatnonzero(np.isin(cells, _MISSING))):
            self.notes.append(
                f"{table.place(gaps[0], column)}: took {quoted(cells[gaps[0]])} for a class; "
                "if it marks a missing label, delete such rows"
            )
        return cells


def _summary_in_last_row(values: np.ndarray) -> str | None:
    above, last = values[:-1], values[-1]
    if len(above) < 3 or not last.any():
        return None
    if np.allclose(last, above.sum(0), rtol=0.01, atol=0):
        return "sum"
    spread = np.ptp(above, axis=0)
    return "mean" if spread.any() and (abs(last - above.mean(0)) <= spread / 200).all() else None


def _checked_points(x: np.ndarray, shape: Sequence[int] | None, path: Path) -> np.ndarray:
    if x.ndim == 0 or len(x) == 0:
        raise ValueError(f"{path} holds no points")
    x = as_points(x, str(path)).numpy()
    if shape is None:
        return x
    if min(shape, default=0) < 1 or math.prod(shape) != x[0].size:
        raise ValueError(
            f"the points of {path} have {x[0].size} numbers, not the shape {tuple(shape)}"
        )
    return x.reshape(len(x), *shape)


def _checked_labels(y: np.ndarray, n: int, source: PathLike) -> np.ndarray:
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.shape[:1] != (n,):
        raise ValueError(f"{source} has {len(np.atleast_1d(y)):,} labels for {n:,} points")
    if y.ndim > (1 if y.dtype.kind in "OSU" else 2):
        raise ValueError(f"the labels in {source} have shape {y.shape}; they need one row each")
    if y.dtype.kind not in "OSU":
        return as_points(y, f"the labels' array in {source}").double().numpy().reshape(y.shape)
    texts = (t.decode(errors="backslashreplace") if isinstance(t, bytes) else t for t in y)
    names = np.array([unicodedata.normalize("NFC", text) for text in texts], object)
    if (blank := names == "").any():
        raise ValueError(f"{source} has the label {quoted('')} in row {blank.argmax()}")
    return names
