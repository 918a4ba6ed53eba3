"""Get the text of a table out of a text file, a workbook or an ARFF file."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from cntk_lib.data import limits
from cntk_lib.data.spelling import listed, name_key, quoted

_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\{|\w+)""")


def read_text(path: Path) -> str:
    limits.check_bytes(path.stat().st_size, path)
    # Windows-1252 is what Excel saves as plain "CSV".
    data = path.read_bytes() or b"\n"
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError(
            f"{path} holds NUL bytes: it is truncated, or binary data of an unknown kind. "
            "Save a table as .xlsx or as CSV in UTF-8"
        )
    return re.sub(r"\r+\n?", "\n", text)


def is_workbook(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except zipfile.BadZipFile:
        return path.suffix.lower() == ".xlsx"


def sheet_text(path: Path, sheet: str | None, names: Collection[str], notes: list[str]) -> str:
    """The sheet that was asked for, or the only one that can be meant, with tabs between cells."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked <= limits.LARGEST_TABLE_BYTES:
            with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # about styles
                sheets = pd.read_excel(
                    file, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
                )
    except Exception as error:  # openpyxl passes on whatever zip and XML raise
        raise ValueError(f"{path} is a damaged or truncated workbook: {error}") from None
    limits.check_bytes(unpacked, path)
    if sheet is None:
        keys = {*map(name_key, names)}
        filled = [title for title, cells in sheets.items() if cells.size] or [*sheets]
        tables = [title for title in filled if min(sheets[title].shape) > 1] or filled
        naming = [
            t for t in tables if keys & {name_key(str(c)) for c in sheets[t].values[:200].flat}
        ]
        found = naming or tables
    else:
        filled, found = [], [title for title in sheets if name_key(title) == name_key(sheet)]
    if len(found) != 1:
        raise ValueError(f"{path} has the sheets {listed(found or sheets)}: name one with --sheet")
    if len(filled) > 1:
        notes.append(f"{path}: read the sheet {quoted(found[0])}; --sheet names another")
    return sheets[found[0]].to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def arff_text(text: str, path: Path) -> tuple[str, list[str], set[int]] | None:
    """An ARFF file's data with tabs, each row on its own line; its names; its nominal columns.

    SciPy's reader would refuse strings, dates and any letter outside ASCII.
    """
    start = re.search(r"(?im)^[ \t]*@data[ \t]*$", text)
    if not start or not (declared := _ATTRIBUTE.findall(text[: start.start()])):
        return None
    body = re.sub(r"(?m)^[ \t]*%.*", "", text[start.end() :])
    if re.search(r"(?m)^[ \t]*\{", body):
        raise ValueError(f"{path} is a sparse ARFF file: save it as a dense one, or as LIBSVM")
    quote = '"' if re.search(r'(?m)(^|,) *"', body) else "'"
    rows = csv.reader(io.StringIO(body), quotechar=quote, escapechar="\\", skipinitialspace=True)
    out = io.StringIO()
    out.write("\n" * text.count("\n", 0, start.end()))
    try:
        csv.writer(out, delimiter="\t", lineterminator="\n").writerows(rows)
    except csv.Error as error:
        raise ValueError(f"{path} is damaged or truncated: {error}") from None
    nominal = {j for j, (*_, kind) in enumerate(declared) if kind == "{"}
    return out.getvalue(), ["".join(name) for *name, _ in declared], nominal
