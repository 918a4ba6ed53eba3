"""Read the cells of a table, as spreadsheets and people save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cntk_lib.data import formats, layout, limits
from cntk_lib.data.numerals import is_number
from cntk_lib.data.spelling import listed, name_key, quoted


@dataclass
class Table:
    """The cells of a file. ``texts[codes[i, j]]`` is the one in data row i and column j.

    ``rows`` holds the numbers that a spreadsheet would show beside the data rows, and ``lengths``
    how many cells each has. ``nominal`` are the columns that the file declares to be text.
    """

    path: Path
    names: list[str] | None
    rows: np.ndarray
    lengths: np.ndarray
    codes: np.ndarray
    texts: np.ndarray
    delimiter: str
    nominal: set[int] = field(default_factory=set)

    @property
    def columns(self) -> list[int]:
        """Those that have a name or any content."""
        filled = (self.texts != "")[self.codes].any(0)
        return [j for j, used in enumerate(filled) if used or (self.names and self.names[j])]

    def only(self, rows: np.ndarray | slice) -> "Table":
        return replace(
            self, rows=self.rows[rows], lengths=self.lengths[rows], codes=self.codes[rows]
        )

    def title(self, column: int) -> str:
        named = self.names and self.names[column]
        return f"column {quoted(named) if named else column + 1}"

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, row {self.rows[row]}, {self.title(column)}"

    def cells(self, column: int) -> np.ndarray:
        return self.texts[self.codes[:, column]]

    def named(self, name: str) -> list[int]:
        """The columns of this name, or else of this name in any case and spacing."""
        names = self.names or []
        return [j for j, each in enumerate(names) if each == name] or [
            j for j, each in enumerate(names) if each and name_key(each) == name_key(name)
        ]

    def find(self, name: str) -> int:
        """The column of this name; else the last one; else the one of this number."""
        if len(found := self.named(name)) > 1:
            first, second = (j + 1 for j in found[:2])
            raise ValueError(
                f"{self.path} has the name {quoted(name)} in columns {first} and {second}: "
                "give the number of the one you mean"
            )
        if found or name == "last":
            return found[0] if found else self.columns[-1]
        if not (name.isdecimal() and int(name) - 1 in self.columns):
            names = listed(filter(None, self.names or []))
            known = f"its columns include {names}" if names else "it has no header: give a number"
            raise ValueError(f"{self.path} has no column {quoted(name)}; {known}")
        return int(name) - 1

    def check_lengths(self, needed: int) -> None:
        """Some programs leave out every empty cell at a row's end. A stray short row is damage."""
        short = np.flatnonzero(self.lengths < needed)
        if len(short) and (len(short) < 3 or self.delimiter == " "):
            raise ValueError(
                f"{self.place(short[0], self.lengths[short[0]])}: the row ends before this cell; "
                "is a cell missing, or the file truncated?"
            )


def read_table(
    path: Path,
    names: Collection[str],
    notes: list[str],
    sheet: str | None = None,
    delimiters: str = layout.DELIMITERS,
    whole: bool = False,
    like: Mapping[str, Any] = {},
) -> Table:
    """The rows below the header, or with ``whole`` all rows, except for blank ones.

    Any of the columns' ``names`` shows which row is the header. Rows to predict are read ``like``
    the training file, whose delimiter and categories settle doubts; and there a row of empty
    cells between two others is a row too.
    """
    declared: list[str] = []
    nominal: set[int] = set()
    if formats.is_workbook(path):
        text, delimiters = formats.sheet_text(path, sheet, names, notes), "\t"
    elif arff := formats.arff_text(text := formats.read_text(path), path):
        (text, declared, nominal), delimiters, whole = arff, "\t", True
    above = len(text) - len(text := text.lstrip("\n"))
    try:
        found = layout.find_layout(text, names, delimiters, like.get("delimiter"))
        if len(like.get("forms", ())) == 1 and found.header_naming(names) is None:
            # A lone column has no delimiter to go by, and may hold commas or spaces.
            found = layout.find_layout(text, names, like["delimiter"] or delimiters, None)
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
    if not found.rows:
        raise ValueError(f"{path} is empty")
    if (width := max(found.widest, len(declared))) > limits.MOST_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns; the limit is {limits.MOST_COLUMNS:,}")
    limits.check_size((text.count("\n"), width), path)
    text = layout.single_spaced(text) if found.delimiter == " " else text
    cells, lengths = _cells(text, found.delimiter, width, path)
    flat, distinct = pd.factorize(cells.ravel())
    # A file that has been through two programs may end its rows in the other's delimiters.
    tidy = (unicodedata.normalize("NFC", t.strip()) if t.strip(",;") else "" for t in distinct)
    merged, texts = pd.factorize(np.fromiter(tidy, object, len(distinct)))
    codes = merged[flat].reshape(cells.shape)

    header, start = (
        (None, 0) if whole else found.header_and_start(names, like.get("categories", ()))
    )
    if skipped := [above + i + 1 for i in found.rows if i < start and i != header]:
        which = f"row {skipped[0]}" if len(skipped) == 1 else f"rows {skipped[0]} to {skipped[-1]}"
        notes.append(f"{path}: skipped {which}, as a title or units above the data")
    filled = (texts != "")[codes].any(1)
    is_data = filled & (np.arange(len(codes)) >= start)
    if header is not None and not any(map(is_number, found.rows[header])):
        is_data &= (codes != codes[header]).any(1)  # files that were joined repeat their header
    if not len(rows := np.flatnonzero(is_data)):
        raise ValueError(f"{path} has no rows of data")
    if like:
        is_data[rows[0] : rows[-1]] |= (~filled & (lengths >= min(2, width)))[rows[0] : rows[-1]]
        if len(empty := np.flatnonzero(is_data & ~filled)):
            notes.append(f"{path}: row {above + empty[0] + 1} has only gaps, but gets a prediction")
        rows = np.flatnonzero(is_data)
    if header is None and not whole:
        notes.append(f"{path}: found no header, so row {above + start + 1} is data")
    titles = declared + [""] * (width - len(declared)) if declared else None
    if header is not None:
        titles = texts[codes[header]].tolist()
        if found.header_naming(names) is None and any(map(is_number, titles)):
            notes.append(f"{path}: took row {above + header + 1} for the header")
        # R's write.table names the rows, and leaves that column out of the header.
        longer = lengths[header] == width - 1 and (lengths[rows] == width).all()
        if longer and all(texts[codes[rows, -1]]) and len({*codes[rows, 0]}) == len(rows):
            titles = ["", *titles[:-1]]
    numbers = above + rows + 1
    return Table(path, titles, numbers, lengths[rows], codes[rows], texts, found.delimiter, nominal)


def _cells(text: str, delimiter: str, width: int, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Every row's cells, filled up to the width, and how many it had."""
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        ).to_numpy(na_value="")
        return cells, np.fromiter(map(len, layout.split(text, delimiter)), int, len(cells))
    except (pd.errors.ParserError, csv.Error) as error:
        problem = " ".join(str(error).rpartition("C error:")[2].split())
        if opened := re.match(r"EOF inside string starting at row (\d+)", problem):
            problem = f"a quote opens in row {int(opened[1]) + 1} and never closes"
        raise ValueError(f"{path} is damaged or truncated: {problem}") from None
