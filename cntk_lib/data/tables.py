"""Read CSV and TSV files as spreadsheets and people save them."""

import io
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cntk_lib.data import limits, numerals
from cntk_lib.data.layout import find_layout, name_key


def quoted(text: object) -> str:
    """A user's text for a message: short, on one line, and free of control characters."""
    text = str(text)
    return repr(text if len(text) <= 40 else f"{text[:39]}…")


@dataclass
class Table:
    """The cells of a file. ``texts[codes[i, j]]`` is the one in data row i and column j.

    ``rows`` holds the numbers that a spreadsheet would show beside the data rows.
    """

    path: Path
    names: list[str] | None
    rows: np.ndarray
    codes: np.ndarray
    texts: np.ndarray
    delimiter: str

    @property
    def columns(self) -> list[int]:
        """Those that have a name or any content."""
        filled = (self.texts != "")[self.codes].any(0)
        return [j for j, used in enumerate(filled) if used or (self.names and self.names[j])]

    def title(self, column: int) -> str:
        named = self.names and self.names[column]
        return f"column {quoted(named) if named else column + 1}"

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, row {self.rows[row]}, {self.title(column)}"

    def cells(self, column: int) -> np.ndarray:
        return self.texts[self.codes[:, column]]

    def find(self, name: str) -> int:
        """The column of this name; else of this name in any case; else of this number."""
        names = self.names or []
        found = [j for j, each in enumerate(names) if each == name] or [
            j for j, each in enumerate(names) if each and name_key(each) == name_key(name)
        ]
        if len(found) > 1:
            first, second = (j + 1 for j in found[:2])
            raise ValueError(
                f"{self.path} has the name {quoted(name)} in columns {first} and {second}: "
                "give the number of the one you mean"
            )
        if not found and not (name.isdecimal() and int(name) - 1 in self.columns):
            listed = ", ".join(map(quoted, [*filter(None, names)][:12]))
            known = f"its columns include {listed}" if listed else "it has no header: give a number"
            raise ValueError(f"{self.path} has no column {quoted(name)}; {known}")
        return found[0] if found else int(name) - 1

    def values(self, columns: list[int], decimal: str | None) -> np.ndarray:
        """These columns as numbers, with NaN for any other cell. An empty cell is an error."""
        codes = self.codes[:, columns]
        if (empty := (self.texts == "")[codes]).any():
            row, k = np.argwhere(empty)[0]
            cut = row == len(self.rows) - 1 and empty[row, np.argmax(columns)]
            hint = "; is the file truncated? If this row is a footer, delete it" if cut else ""
            raise ValueError(f"{self.place(row, columns[k])}: the cell is empty{hint}")
        positions, used = pd.factorize(codes.ravel())
        texts, doubt = self.texts[used].tolist(), None
        if decimal:
            values = numerals.parse(texts, decimal)
        else:
            values, doubt = numerals.parse_all(texts, "," if self.delimiter == ";" else ".")
        if doubt is not None:
            row, k = np.argwhere(codes == used[doubt])[0]
            raise ValueError(
                f"{self.place(row, columns[k])}: the mark in {quoted(texts[doubt])} may be decimal "
                "or group thousands; name the decimal one with --decimal . or --decimal ,"
            )
        return values[positions].reshape(codes.shape)

    def refuse(self, bad: np.ndarray, columns: list[int], hint: str = "") -> None:
        """Name the first cell of these columns that is ``bad`` because it is not a number."""
        if bad.any():
            row, k = np.argwhere(bad)[0]
            text = self.cells(columns[k])[row]
            problem = "is not a number"
            if numerals.is_number(text):
                problem, hint = "is too large, or has another decimal mark than the rest", ""
            hint = f"; {hint}" if hint else ""
            raise ValueError(f"{self.place(row, columns[k])}: {quoted(text)} {problem}{hint}")


def read_table(
    path: Path, target: str | None, decimal: str | None, notes: list[str], whole: bool = False
) -> Table:
    """The rows below the header, or with ``whole`` all rows, except for blank ones."""
    text = _text(path)
    try:
        layout = find_layout(text, target, commas=not (whole and decimal == ","))
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
    if not layout.rows:
        raise ValueError(f"{path} is empty")
    if decimal is None and layout.is_spaced():
        raise ValueError(
            f"{path} has spaces between its numbers: save it with commas or tabs, "
            "or give --decimal if the spaces group digits"
        )
    if layout.widest > limits.MOST_COLUMNS:
        raise ValueError(
            f"{path} has {layout.widest:,} columns; the limit is {limits.MOST_COLUMNS:,}"
        )
    limits.check_size((text.count("\n"), layout.widest), path)
    cells = _cells(text, layout.delimiter, layout.widest, path)
    flat, distinct = pd.factorize(cells.ravel())
    codes, texts = flat.reshape(cells.shape), np.array([t.strip() for t in distinct], object)

    header, start = (None, 0) if whole else layout.header_and_start(target)
    if skipped := [index + 1 for index in layout.rows if index < start and index != header]:
        which = f"row {skipped[0]}" if len(skipped) == 1 else f"rows {skipped[0]} to {skipped[-1]}"
        notes.append(f"{path}: skipped {which}, as a title above the table")
    rows = start + np.flatnonzero((texts != "")[codes[start:]].any(1))
    if not len(rows):
        raise ValueError(f"{path} has no rows of data")
    top, role = (start, "data") if header is None else (header, "the header")
    guessed = not whole and (target is None or target.isdecimal())
    if guessed and any(map(numerals.is_number, layout.rows[top])):
        notes.append(f"{path}: took row {top + 1}, which holds numbers, for {role}")
    names = None if header is None else texts[codes[header]].tolist()
    if names and len(layout.rows[top]) == len(names) - 1:
        # R's write.table numbers the rows, and leaves that column out of the header.
        first, last = texts[codes[rows, 0]], texts[codes[rows, -1]]
        if all(last) and all(cell == str(k) for k, cell in enumerate(first, 1)):
            names = ["", *names[:-1]]
    return Table(path, names, rows + 1, codes[rows], texts, layout.delimiter)


def _text(path: Path) -> str:
    if (size := path.stat().st_size) > limits.LARGEST_TABLE_BYTES:
        raise ValueError(
            f"{path} has {size:,} bytes; the limit for a table is {limits.LARGEST_TABLE_BYTES:,}. "
            "Save it as .npy"
        )
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise ValueError(f"{path} is damaged or truncated at byte {error.start:,}") from None
        text = data.decode("cp1252", "backslashreplace")  # what Excel saves as plain "CSV"
    if "\0" in text:
        raise ValueError(f"{path} is not CSV, TSV, .npy, .npz or IDX: it holds other binary data")
    return re.sub(r"\r+\n?", "\n", text)


def _cells(text: str, delimiter: str, width: int, path: Path) -> np.ndarray:
    try:
        return pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        ).to_numpy(na_value="")
    except pd.errors.ParserError as error:
        problem = " ".join(str(error).rpartition("C error:")[2].split())
        if opened := re.match(r"EOF inside string starting at row (\d+)", problem):
            problem = f"a quote opens in row {int(opened[1]) + 1} and never closes"
        raise ValueError(f"{path} is damaged or truncated: {problem}") from None
