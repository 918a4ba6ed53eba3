"""Read the cells of a table, as spreadsheets and people save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cntk_lib.data import formats, layout, limits
from cntk_lib.data.numerals import is_number
from cntk_lib.data.spelling import listed, name_key, quoted, rows_named


@dataclass
class Table:
    """The cells below the header: ``texts[codes]``, so that each distinct text is read once.

    ``rows`` holds the numbers that a spreadsheet would show beside them, and ``lengths`` how many
    cells each row has. ``nominal`` are the columns that the file declares to be text. A workbook
    or an ARFF file has no ``delimiter``.
    """

    path: Path
    names: list[str] | None
    rows: np.ndarray
    lengths: np.ndarray
    codes: np.ndarray
    texts: np.ndarray
    delimiter: str
    nominal: set[int]

    @cached_property
    def cells(self) -> np.ndarray:
        return self.texts[self.codes]

    @cached_property
    def columns(self) -> list[int]:
        """Those that have a name or any content."""
        return [j for j, c in enumerate(self.cells.T) if any(c) or (self.names and self.names[j])]

    @property
    def keys(self) -> list[str]:
        """The header's names, or else numbers from 1. A name's second use becomes "name (2)"."""
        keys, seen = [], Counter[str]()
        for j, name in enumerate(self.names or [""] * self.cells.shape[1]):
            seen[name := name or str(j + 1)] += 1
            keys.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return keys

    def only(self, rows: np.ndarray | slice) -> "Table":
        return replace(self, **{n: getattr(self, n)[rows] for n in ("rows", "lengths", "codes")})

    def title(self, column: int) -> str:
        named = self.names and self.names[column]
        return f"column {quoted(named) if named else column + 1}"

    def fault(self, row: int | np.integer, column: int, problem: str) -> ValueError:
        cell = quoted(self.cells[row, column]) if self.cells[row, column] else "this cell"
        place = f"{self.path}, row {self.rows[row]}, {self.title(column)}"
        return ValueError(f"{place}: {cell} {problem}")

    def named(self, name: str) -> list[int]:
        """The columns of this name, or else of this name in any case and spacing."""
        names = self.names or []
        return [j for j, each in enumerate(names) if each == name] or [
            j for j, each in enumerate(names) if each and name_key(each) == name_key(name)
        ]

    def find(self, name: str) -> int:
        """The column of this name; else the last one; else the one of this number."""
        if len(found := self.named(name)) > 1:
            raise ValueError(
                f"{self.path} has the name {quoted(name)} in columns {found[0] + 1} and "
                f"{found[1] + 1}: give the number of the one you mean"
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
            problem = "is past the end of the row; is one missing, or the file truncated?"
            raise self.fault(short[0], self.lengths[short[0]], problem)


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
    the training file; and there a row of empty cells between two others is a row too.
    """
    nominal, arff = set[int](), None
    if workbook := formats.is_workbook(path):
        text, delimiters = formats.sheet_text(path, sheet, names, notes), "\t"
    elif arff := formats.arff_text(text := formats.read_text(path), path):
        (text, names, nominal), delimiters = arff, "\t"
    above = len(text) - len(text := text.lstrip("\n"))
    found = layout.find_layout(text, names, delimiters, like.get("delimiter"))
    if len(like.get("forms", ())) == 1 and found.header_naming(names) is None:
        # A lone column has no delimiter to go by, and may hold commas or spaces.
        found = layout.find_layout(text, names, like.get("delimiter") or delimiters, None)
    if not found.rows:
        raise ValueError(f"{path} is empty, or not a table")
    limits.check_table(text.count("\n"), width := found.widest, path)
    codes, texts, lengths = _cells(text, found.delimiter, width, path)

    header, start = (None, 0) if whole else found.header_and_start(names, bool(like))
    numbers = above + 1 + np.arange(len(codes))
    if skipped := [i for i in found.rows if i < start and i != header]:
        notes.append(f"{path}: skipped {rows_named(numbers[skipped])}, as a title or units")
    if not len(rows := start + np.flatnonzero(texts.astype(bool)[codes[start:]].any(1))):
        raise ValueError(f"{path} has no rows of data")
    if like and len(blank := np.setdiff1d(np.arange(rows[0], rows[-1]), rows)):
        # A row of empty cells keeps its place among the predictions. A blank line has none.
        rows = np.union1d(rows, blank[lengths[blank] >= min(2, width)])
        notes.append(f"{path}: no data in {rows_named(numbers[blank])}")
    titles = None if header is None else texts[codes[header]].tolist()
    if header is None and not whole:
        notes.append(f"{path}: found no header, so row {numbers[start]} is data")
    elif titles:
        if not any(map(is_number, titles)):  # files that were joined repeat their header
            rows = rows[(codes[rows] != codes[header]).any(1)]
        elif found.header_naming(names) is None:
            notes.append(f"{path}: took row {numbers[header]} for the header")
        # R's write.table names the rows, and leaves that column out of the header.
        longer = lengths[header] == width - 1 and all(texts[codes[rows, -1]])
        if longer and len({*codes[rows, 0]}) == len(rows):
            titles = ["", *titles[:-1]]
    delimiter = "" if workbook or arff else found.delimiter
    return Table(path, titles, numbers[rows], lengths[rows], codes[rows], texts, delimiter, nominal)


def _cells(text: str, delimiter: str, width: int, path: Path) -> tuple[np.ndarray, ...]:
    """Every row's cells as codes, filled up to the width; their texts; and each row's length."""
    text = layout.single_spaced(text) if delimiter == " " else text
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
        lengths = np.full(len(cells), width)
        if not all(cells[:, -1]):  # pandas does not tell an empty cell from none
            lengths = np.fromiter(map(len, layout.split(text, delimiter)), int, len(cells))
    except (pd.errors.ParserError, csv.Error) as error:
        problem = " ".join(str(error).rpartition("C error:")[2].split())
        if opened := re.match(r"EOF inside string starting at row (\d+)", problem):
            problem = f"a quote opens in row {int(opened[1]) + 1} and never closes"
        raise ValueError(f"{path} is damaged or truncated: {problem}") from None
    # A file that has been through two programs may end its rows in the other's delimiters.
    codes, texts = pd.factorize(cells.ravel())
    tidy = np.fromiter((t.strip() if t.strip(",;") else "" for t in texts), object, len(texts))
    return codes.reshape(cells.shape), tidy, lengths
