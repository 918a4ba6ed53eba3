"""From the cells of a table to features and labels, for training or for prediction."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cntk_lib.data.cells import Cells, Options
from cntk_lib.data.numerals import is_number
from cntk_lib.data.spelling import DOUBTFUL_GAPS, is_gap, listed, name_key, quoted, usual_spellings
from cntk_lib.data.tables import Table, read_table

_LIKELY = re.compile(r"^class|label|target|outcome|diagnos|surviv|species|price|quality|^y\d*$")


def training(
    table: Table, target: str | None, ignore: Sequence[str], given: Options
) -> tuple[pd.DataFrame, np.ndarray | None, dict[str, Any]]:
    """The features, the labels, and what `prediction` needs to read other rows alike."""
    last = [] if target is None else [table.find(target)]
    left_out, present, names = {*last, *map(table.find, ignore)}, table.columns, table.keys
    exact = {table.find(n) for n in given.categorical if n != "labels" or table.named(n)}
    cells = Cells(table, [j for j in present if j in last or j not in left_out], given, None)
    cells.leave_out_footers(training=True)
    table, exact = cells.table, exact | table.nominal
    columns = [j for j in table.columns if j not in left_out and _is_feature(table, j, given.notes)]
    if not columns:
        raise ValueError(f"{table.path} has no columns left to serve as coordinates")
    table.check_lengths(max(columns + last) + 1)
    forms = {names[j]: {"kind": "category"} if j in exact else cells.form(j) for j in columns}
    hint = ", and if the column holds categories, --categorical "
    values = {names[j]: cells.read(j, forms[names[j]], hint + quoted(names[j])) for j in columns}
    reading = {
        "header": table.names is not None,
        "columns": [names[j] if j in present else "" for j in range(max(present) + 1)],
        "target": names[last[0]] if last else None,
        "forms": forms,
        "delimiter": table.delimiter,
        "decimal": cells.decimal,
        "missing": [*given.missing],
    }
    if table.names and all(form["kind"] in ("text", "category") for form in forms.values()):
        # With no numbers to go by, only these tell a first row to predict from a strange header.
        reading["words"] = [t for t, _ in Counter(table.cells[:, columns].flat).most_common(1000)]
    y = labels(cells, last[0], last[0] in exact) if last else None
    return pd.DataFrame(values, pd.Index(table.rows, name="row")), y, reading


def prediction(
    path: Path, sheet: str | None, reading: dict[str, Any], needed: Sequence[str], given: Options
) -> pd.DataFrame:
    """The ``needed`` columns, each read as it was for training, whatever it looks like here."""
    names = [name for name in reading["columns"] if name and reading.get("header")]
    # Rows that are themselves numbers could pass for a header of numbers.
    names = [name for name in names if not is_number(name)] or names * (len(names) > 2)
    table = read_table(path, names, given.notes, sheet, like=reading)
    places, forms = _places(table, reading, needed), reading["forms"]
    # A workbook, commas and semicolons each suggest a decimal mark of their own.
    alike = table.delimiter in ("\t", "|", " ", reading.get("delimiter"))
    known = reading.get("decimal") if alike else None
    cells = Cells(table, [places[n] for n in needed if forms[n]["kind"] == "number"], given, known)
    cells.leave_out_footers(training=False)
    cells.table.check_lengths(max(places.values()) + 1)
    values = {name: cells.read(places[name], {**forms[name]}) for name in needed}
    return pd.DataFrame(values, pd.Index(cells.table.rows, name="row"))


def labels(cells: Cells, column: int, exact: bool) -> np.ndarray:
    table, given, texts = cells.table, cells.given, cells.table.cells[:, column]
    form, exact = cells.form(column, given.classes), exact or "labels" in given.categorical
    names = {*texts}  # a few such as 007 are classes, which must come back as they were written
    padded = len(names) <= 20 and any(re.fullmatch(r"0\d+|\d{16,}", name) for name in names)
    if form["kind"] == "number" and not exact and not padded:
        return cells.read(column, form, ", and if the labels are classes, --task classification")
    texts = np.where((texts == "?") & (column in table.nominal), "", texts)
    return tidy_classes(texts, given, exact, f"{table.path}, {table.title(column)}")


def tidy_classes(texts: np.ndarray, given: Options, exact: bool, source: str) -> np.ndarray:
    """One spelling for each class, and None for no label. If ``exact``, each text is a class."""
    counts = Counter(texts)
    gaps = {text for text in counts if text in ("", *given.missing) or (is_gap(text) and not exact)}
    others = counts.keys() - gaps
    if doubtful := gaps & DOUBTFUL_GAPS - {*given.missing}:
        mark = max(sorted(doubtful), key=counts.__getitem__)
        # Beside + or a single other class, as in None and Fraud, the mark is the second class.
        if (mark == "-" and "+" in others) or (len(others) == 1 and mark != "NA"):
            gaps.remove(mark)
        elif counts[mark] >= 5 and (counts[mark] > len(texts) / 5 or mark in ("none", "Na")):
            raise ValueError(
                f"{source}: {counts[mark]:,} labels are {quoted(mark)}. If that is a class, give "
                f"--categorical labels; if it marks a gap, --missing {quoted(mark)}"
            )
    if changes := {} if exact else usual_spellings(texts[~pd.Index(texts).isin(gaps)]):
        pairs = [f"{quoted(odd)} as {quoted(usual)}" for odd, usual in changes.items()]
        given.notes.append(f"{source}: read {', '.join(pairs[:5])}{', …' * (len(pairs) > 5)}")
    return np.array([None if text in gaps else changes.get(text, text) for text in texts], object)


def likely_labels(table: Table) -> list[str]:
    """By their names, then the last, then those of two to five values."""
    names, columns = table.keys, table.columns
    named = [j for j in columns if _LIKELY.search(name_key(names[j]))]
    few = [j for j in columns if 2 <= len({*table.cells[:, j]}) <= 5]
    return [names[j] for j in dict.fromkeys([*named, columns[-1], *few[:2], columns[0]])][:4]


def _is_feature(table: Table, column: int, notes: list[str]) -> bool:
    if table.names is None or table.names[column]:
        return True
    if column > table.columns[0] or not all(table.cells[:, column]):
        problem = f"is in a column with no name; mend the row, or give --ignore {column + 1}"
        raise table.fault((table.cells[:, column] != "").argmax(), column, problem)
    notes.append(f"{table.path}: skipped {table.title(column)}, an index with no name")
    return False


def _places(table: Table, reading: dict[str, Any], needed: Sequence[str]) -> dict[str, int]:
    """Where the needed columns are: by name if both files have names, and else by position."""
    everything, keys = reading["columns"], table.keys
    if table.names is not None and reading.get("header"):
        if absent := [name for name in needed if name not in keys and not table.named(name)]:
            raise ValueError(
                f"{table.path} has no column {listed(absent)}, which the model needs; "
                f"it has {listed(filter(None, table.names))}"
            )
        if twice := [n for n in needed if len(table.named(n)) > 1 and f"{n} (2)" not in everything]:
            raise ValueError(f"{table.path} has two columns named {quoted(twice[0])}")
        return {name: (table.named(name) or [keys.index(name)])[0] for name in needed}
    if "words" in reading and {*table.cells[0]}.isdisjoint(reading["words"]):
        raise ValueError(f"{table.path} needs a header that names {listed(needed)}")
    unlabelled = [name for name in everything if name != reading.get("target")]
    start = int(bool(table.names and not table.names[0]))  # past an index
    fewest, most = max(table.columns) + 1 - start, table.cells.shape[1] - start
    orders = [each for each in (everything, unlabelled, [*reading["forms"]]) if len(each) >= fewest]
    found = [{n: start + each.index(n) for n in needed} for each in orders if len(each) <= most]
    if not found or found[0] != found[-1]:
        raise ValueError(
            f"{table.path} has {most} columns and no names that the model knows, so they must be "
            f"in the order of training: {len(everything)} with the label, or {len(unlabelled)} "
            f"without{'. An empty last one leaves it unclear which' * bool(found)}"
        )
    return found[0]
