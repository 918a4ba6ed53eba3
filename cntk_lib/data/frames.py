"""From the cells of a table to features and labels, for training or for prediction."""

import re
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cntk_lib.data import footers
from cntk_lib.data.cells import Cells, Conventions, Form
from cntk_lib.data.classes import tidy_classes
from cntk_lib.data.numerals import is_number
from cntk_lib.data.spelling import is_gap, listed, name_key, quoted
from cntk_lib.data.tables import Table

_LIKELY = re.compile(r"^class|label|target|outcome|diagnos|surviv|species|price|quality|^y\d*$")


@dataclass
class Framer:
    """``categorical`` names columns, or "labels", to take as text, just as it is written."""

    given: Conventions
    categorical: Sequence[str]
    classes: bool
    notes: list[str]

    def training(
        self, table: Table, target: str | None, ignore: Sequence[str]
    ) -> tuple[pd.DataFrame, np.ndarray | None, dict[str, Any]]:
        """The features, the labels, and what `prediction` needs to read other rows alike."""
        last = [] if target is None else [table.find(target)]
        left_out = {*last, *map(table.find, ignore)}
        exact = {table.find(n) for n in self.categorical if n != "labels" or table.named(n)}
        present = table.columns
        cells = self._cells(table, [j for j in present if j in last or j not in left_out], True)
        table, names = cells.table, column_names(table)
        columns = [j for j in table.columns if j not in left_out and self._is_feature(table, j)]
        if not columns:
            raise ValueError(f"{table.path} has no columns left to serve as coordinates")
        table.check_lengths(max(columns + last) + 1)
        forms: dict[str, Form] = {}
        values = {}
        for j in columns:
            is_text = j in exact or j in table.nominal
            forms[names[j]] = {"kind": "category"} if is_text else cells.form(j)
            hint = f", and if the column holds categories, --categorical {quoted(names[j])}"
            values[names[j]] = cells.read(j, forms[names[j]], hint)
        reading = {
            "header": table.names is not None,
            "columns": [names[j] if j in present else "" for j in range(max(present) + 1)],
            "target": names[last[0]] if last else None,
            "forms": forms,
            "delimiter": table.delimiter,
            "decimal": cells.decimal,
            "missing": [*self.given.missing],
        }
        # These tell the first row to predict from a header or title, if it has no numbers.
        textual = [j for j in columns if forms[names[j]]["kind"] in ("text", "category")]
        counts = Counter(table.texts[table.codes[:, textual]].flat).most_common(1000)
        reading["categories"] = [t for t, n in counts if n > 1 and not (is_gap(t) or is_number(t))]
        y = self.labels(cells, last[0], last[0] in exact) if last else None
        return _frame(values, table), y, reading

    def prediction(self, table: Table, reading: dict[str, Any], needed: list[str]) -> pd.DataFrame:
        """The ``needed`` columns, each read as it was for training, whatever it looks like here."""
        forms = {name: deepcopy(reading["forms"][name]) for name in needed}
        known = reading["decimal"] if table.delimiter == reading["delimiter"] else None
        faults, frames = [], []
        for places in _matches(table, reading, needed):
            try:
                counted = [places[name] for name in needed if forms[name]["kind"] == "number"]
                cells = self._cells(table, counted, False, known)
                cells.table.check_lengths(max(places.values()) + 1)
                values = {name: cells.read(places[name], forms[name], "") for name in needed}
                frames.append(_frame(values, cells.table))
            except ValueError as fault:
                faults.append(fault)
        if len(frames) > 1 and not frames[0].equals(frames[1]):
            raise ValueError(
                f"{table.path} has no header, and its rows end in an empty cell, so it is unclear "
                "whether they hold the label: name the columns, or remove the last delimiter"
            )
        if not frames:
            raise faults[0]
        return frames[0]

    def labels(self, cells: Cells, column: int, exact: bool) -> np.ndarray:
        table, form = cells.table, cells.form(column, self.classes)
        exact = exact or "labels" in self.categorical
        if form["kind"] == "number" and not exact and column not in table.nominal:
            hint = ", and if the labels are classes, --task classification"
            return cells.read(column, form, hint)
        texts = np.where(cells.declared[table.codes[:, column]], "", table.cells(column))
        missing = [*self.given.missing, *["?"] * (column in table.nominal)]
        source = f"{table.path}, {table.title(column)}"
        return tidy_classes(texts, missing, exact or column in table.nominal, source, self.notes)

    def _cells(
        self, table: Table, columns: list[int], training: bool, known: str | None = None
    ) -> Cells:
        """The cells of the rows that are data."""
        cells = Cells(table, columns, self.given, known)

        def leave_out(rows: np.ndarray, role: str) -> None:
            if rows.any():
                self.notes.append(
                    f"{table.path}: left out {rows_named(cells.table.rows[rows])}, as {role}"
                )
                cells.table = cells.table.only(~rows)

        leave_out(footers.footnotes(table, cells.numbers, cells.gaps, training), "a footnote")
        leave_out(footers.summaries(cells.table, cells.numbers, training), "a summary of others")
        return cells

    def _is_feature(self, table: Table, column: int) -> bool:
        if table.names is None or table.names[column]:
            return True
        cells = table.cells(column)
        if column > table.columns[0] or not all(cells):
            raise ValueError(
                f"{table.place(int((cells != '').argmax()), column)}: the header gives this cell's "
                f"column no name; mend the row, name the column, or give --ignore {column + 1}"
            )
        self.notes.append(f"{table.path}: skipped {table.title(column)}, an index with no name")
        return False


def rows_named(rows: np.ndarray) -> str:
    if len(rows) <= 5:
        return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}"
    return f"{len(rows):,} rows, from row {rows[0]}"


def column_names(table: Table) -> list[str]:
    """The header's names, or else numbers from 1. A name's second use becomes "name (2)"."""
    names, seen = [], Counter[str]()
    for j, name in enumerate(table.names or [""] * table.codes.shape[1]):
        seen[name := name or str(j + 1)] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def likely_labels(table: Table) -> list[str]:
    """By their names, then the last, then those of two to five values, then the first."""
    names, columns = column_names(table), table.columns
    named = [j for j in columns if _LIKELY.search(name_key(names[j]))]
    sizes = {j: len(np.unique(table.codes[:, j])) for j in columns}
    few = [j for j in columns if 2 <= sizes[j] <= 5]
    first = [j for j in columns[:1] if sizes[j] < len(table.rows) * 0.9]
    ranked = dict.fromkeys([*named, columns[-1], *first, *few])
    prose = [j for j in ranked if sizes[j] > 100 and re.search(r"[^\W\d]{3}", table.cells(j)[0])]
    return [names[j] for j in ranked if j not in prose][:4] or [names[columns[-1]]]


def _frame(values: dict[str, np.ndarray], table: Table) -> pd.DataFrame:
    return pd.DataFrame(values, pd.Index(table.rows, name="row"))


def _matches(table: Table, reading: dict[str, Any], needed: list[str]) -> list[dict[str, int]]:
    """Where the needed columns may be: by name if they can be, and otherwise by position."""
    everything, names = reading["columns"], column_names(table)
    if table.names is not None:
        found = {n: table.named(n) or [j for j, e in enumerate(names) if e == n] for n in needed}
        absent = [name for name in needed if not found[name]]
        # Numbers over the columns may count from 0 or from 1, so they name none.
        if reading["header"] and absent:
            raise ValueError(
                f"{table.path} has no column {listed(absent)}, which the model needs; "
                f"it has {listed(filter(None, table.names))}"
            )
        if reading["header"]:
            for name in needed:
                if len(found[name]) > 1 and f"{name} (2)" not in everything:
                    raise ValueError(f"{table.path} has two columns named {quoted(name)}")
            return [{name: found[name][0] for name in needed}]
    unlabelled = [name for name in everything if name != reading["target"]]
    orders = [everything, unlabelled, [*reading["forms"]]]
    start = int(bool(table.names and not table.names[0]))  # past an index
    fewest, most = max(table.columns) + 1 - start, table.codes.shape[1] - start
    if not (fitting := [order for order in orders if fewest <= len(order) <= most]):
        raise ValueError(
            f"{table.path} has {most} columns and no names that the model knows, so they must be "
            f"in the order of training: {len(everything)} with the label, or {len(unlabelled)} "
            "without"
        )
    return [{name: start + order.index(name) for name in needed} for order in fitting]
