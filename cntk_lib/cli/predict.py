"""``cntk-lib predict``: one prediction for each row of a file, from a saved model."""

import argparse
import csv
import io
import re
from typing import Any

import numpy as np
import pandas as pd

import cntk_lib as ck
from cntk_lib.cli.job import check_outputs, report
from cntk_lib.cli.text import printable
from cntk_lib.core.files import write_together
from cntk_lib.learn.columns import Columns

_MONTH = "(jan|feb|mar|march|apr|may|jun|jul|aug|sep|sept|oct|nov|dec)"
# What a spreadsheet would run as a formula, or turn into a date, a time or another number.
_NOT_TEXT = re.compile(
    r"(?is)(?![-+]\d*(\.\d+)?\Z)\s*[-+=@＝＋－＠].*|\d+([-/:]\d+)+( ?[ap]m)?|\d+e[-+]?\d+"
    rf"|0\d+|\d{{16,}}|[$€£(][\d.,]+\)?|[\d.,]+ ?%|\d+[-/ ]?{_MONTH}([-/ ]\d+)?|{_MONTH}[-/ ]?\d+"
)


def run(options: argparse.Namespace) -> None:
    check_outputs([options.out], [options.model, options.file])
    model = ck.load_model(options.model, options.device)
    given = {name: getattr(options, name) for name in ("decimal", "dates", "missing", "sheet")}
    reading = model.about_.get("reading") or _reading(model.columns_)
    data = ck.data.read_alike(options.file, reading, model.columns_.used, **given)
    table = {} if data.y is None else {"file": data.y}
    if not options.uncertainty:
        table |= _columns("prediction", model.predict(data.features))
    elif isinstance(model, ck.KernelClassifier):
        chances = model.predict_proba(data.features)
        table |= {"prediction": model.classes_[chances.argmax(1)], "probability": chances.max(1)}
    else:
        mean, deviation = model.predict(data.features, return_std=True)
        table |= _columns("prediction", mean) | _columns("deviation", deviation)
    frame = pd.DataFrame(table)
    is_workbook = options.out.suffix.lower() == ".xlsx"
    write_together({options.out: _workbook(frame) if is_workbook else _csv(frame, data.notes)})
    report(
        data.notes, [f"Wrote {len(frame):,} prediction{'s' * (len(frame) > 1)} to {options.out}"]
    )


def _reading(columns: Columns) -> dict[str, Any]:
    """For a model that was fitted in Python, and so has read no file."""
    reading: dict[str, Any] = {"shape": columns.shape, "reshape": None}
    if columns.names is None:
        return reading
    forms = {name: {"kind": columns.kinds.get(name, "text")} for name in columns.names}
    named = not all(name.isdecimal() and int(name) <= len(forms) for name in forms)
    return reading | {"columns": columns.names, "forms": forms, "header": named}


def _columns(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{k}": column for k, column in enumerate(values.T, 1)}


def _csv(table: pd.DataFrame, notes: list[str]) -> bytes:
    texts = {
        cell for cell in table.select_dtypes(exclude="number").values.flat if isinstance(cell, str)
    }
    if marked := {text: f"'{text}" for text in texts if _NOT_TEXT.fullmatch(text)}:
        table = table.map(lambda cell: marked.get(cell, cell))
        notes.append(
            f"wrote {min(marked.values())[:40]} and its like with an apostrophe, so that a "
            "spreadsheet keeps them as text; --out predictions.xlsx needs none"
        )
    # Where semicolons separate the cells, an unquoted one could start a formula.
    split = any(mark in text for text in texts for mark in ";\t\r")
    text = table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC if split else csv.QUOTE_MINIMAL)
    # Without the byte order mark, Excel would garble any letter outside ASCII.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _workbook(table: pd.DataFrame) -> bytes:
    table = table.map(lambda cell: printable(cell) if isinstance(cell, str) else cell)
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        table.to_excel(writer, sheet_name="predictions", index=False)
        for row in writer.sheets["predictions"]:
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # openpyxl takes a leading = for a formula
    return content.getvalue()
