"""Get the text of a table out of a text file, a workbook or an ARFF file."""

import contextlib
import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from cntk_lib.data import limits
from cntk_lib.data.spelling import listed, name_key, quoted

_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\{|\w+)""")


@contextlib.contextmanager
def opening(path: Path, kind: str) -> Iterator[None]:
    """Around a library's reader, which passes on whatever zip, zlib or a parser raises."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as openpyxl's about styles
            yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(f"{path} is a damaged or truncated {kind}: {error}") from None


def read_text(path: Path) -> str:
    limits.check_bytes(path.stat().st_size, path)
    # Windows-1252 is what Excel saves as plain "CSV".
    data = path.read_bytes() or b"\n"
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError(
            f"{path} holds NUL bytes: it is truncated, UTF-16 without a byte order mark, or "
            "binary data such as .xls. Save a table as .xlsx or as CSV in UTF-8"
        )
    return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", text))


def is_workbook(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except zipfile.BadZipFile:
        return path.suffix.lower() == ".xlsx"


def sheet_text(path: Path, sheet: str | None, names: Collection[str], notes: list[str]) -> str:
    """The sheet that was asked for, or the only one that can be meant, with tabs between cells."""
    with opening(path, "workbook"), zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    limits.check_bytes(unpacked, path)
    with opening(path, "workbook"), path.open("rb") as file:
        sheets = pd.read_excel(file, None, header=None, dtype=object, na_filter=False)
    found = filled = [title for title, cells in sheets.items() if cells.size] or [*sheets]
    if sheet is not None:
        found = [title for title in sheets if name_key(title) == name_key(sheet)]
    elif len(filled) > 1:
        keys = {*map(name_key, names)}
        found = [
            t for t in filled if keys & {name_key(str(c)) for c in sheets[t].values[:200].flat}
        ]
    if len(found) != 1:
        raise ValueError(f"{path} has the sheets {listed(found or sheets)}: name one with --sheet")
    if len(filled) > 1 and sheet is None:
        notes.append(f"{path}: read the sheet {quoted(found[0])}; --sheet names another")
    text = sheets[found[0]].to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return unicodedata.normalize("NFC", text)


def arff_text(text: str, path: Path) -> tuple[str, list[str], set[int]] | None:
    """An ARFF file as a table with tabs, its names, and its nominal columns.

    SciPy's reader would refuse strings and any letter outside ASCII.
    """
    start = re.search(r"(?im)^[ \t]*@data[ \t]*$", text)
    if not start or not (declared := _ATTRIBUTE.findall(text[: start.start()])):
        return None
    body = re.sub(r"(?m)^[ \t]*%.*", "", text[start.end() :])
    if re.search(r"(?m)^[ \t]*\{", body):
        raise ValueError(f"{path} is a sparse ARFF file: save it as a dense one, or as LIBSVM")
    quote = '"' if re.search(r'(?m)(^|,) *"', body) else "'"
    rows = csv.reader(io.StringIO(body), quotechar=quote, escapechar="\\", skipinitialspace=True)
    names, out = ["".join(name) for *name, _ in declared], io.StringIO()
    with opening(path, "ARFF file"):  # the names replace @data, so that rows keep their numbers
        csv.writer(out, delimiter="\t", lineterminator="\n").writerows([names, *[*rows][1:]])
    nominal = {j for j, (*_, kind) in enumerate(declared) if kind == "{"}
    return "\n" * text.count("\n", 0, start.end()) + out.getvalue(), names, nominal
