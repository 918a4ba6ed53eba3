"""Read each column of a table as numbers, dates or text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cntk_lib.data import footers, numerals, spelling
from cntk_lib.data.spelling import quoted, rows_named
from cntk_lib.data.tables import Table

#: How a column was read: its "kind", and its "unit" or its "order" of day and month.
Form = dict[str, Any]
_FEW = 20  # so many values that recur are categories, even if most are numbers
_VOTERS = 10_000  # so many texts decide the decimal mark; one that disagrees is then an error


@dataclass(frozen=True)
class Options:
    """What a user says about a file that does not speak for itself, and our ``notes`` on it."""

    decimal: str | None
    dates: str | None
    missing: Sequence[str]
    categorical: Sequence[str] = ()
    classes: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, "dmy", "mdy"):
            raise ValueError(f"dates must be 'dmy' or 'mdy', not {self.dates!r}")


class Cells:
    """Each cell's number and unit, or gap. The ``columns`` decide the decimal mark.

    ``known`` is the mark to take if they read both ways; ``decimal`` is None if none has a mark.
    """

    def __init__(self, table: Table, columns: list[int], given: Options, known: str | None) -> None:
        self.table, self.given = table, given
        codes, texts, voters = table.codes, table.texts, np.zeros(len(table.texts), bool)
        voters[codes[:, columns]] = True
        self.decimal = given.decimal or self._decimal(texts[voters].tolist(), known)
        numbers = numerals.parse(texts.tolist(), mark := self.decimal or ".")
        units, gaps, rest = np.full(len(texts), "", object), np.isnan(numbers), np.isnan(numbers)
        bare, units[rest] = np.frompyfunc(numerals.without_unit, 1, 2)(texts[rest])
        numbers[rest] = numerals.parse(bare.tolist(), mark)
        gaps[rest] = [spelling.is_gap(text) or text in given.missing for text in texts[rest]]
        gaps |= np.isin(numbers, numerals.parse(given.missing, mark))
        numbers[gaps] = np.nan
        self._numbers, self._units, self._gaps = numbers, units, gaps

    def _column(self, column: int) -> list[np.ndarray]:
        """Each cell's text, number and unit, and whether it is a gap."""
        codes = self.table.codes[:, column]
        return [each[codes] for each in (self.table.texts, self._numbers, self._units, self._gaps)]

    def leave_out_footers(self, training: bool) -> None:
        table, is_value = self.table, np.isfinite(self._numbers) | self._gaps
        rows = footers.footnotes(table.cells, is_value[table.codes], table.lengths, training)
        rows[~rows] = footers.summaries(table.texts, self._numbers, table.codes[~rows], training)
        if rows.any():
            which, self.table = rows_named(table.rows[rows]), table.only(~rows)
            self.given.notes.append(f"{table.path}: left out {which}, as a summary or a footnote")

    def _decimal(self, texts: list[str], known: str | None) -> str | None:
        marked = [text for text in texts if "." in text or "," in text]
        marked = marked[: _VOTERS // 2] + marked[_VOTERS // 2 :: len(marked) // _VOTERS + 1]
        bare = [numerals.without_unit(text)[0] for text in marked]
        points, commas = numerals.parse(bare, "."), numerals.parse(bare, ",")
        if lead := np.isfinite(points).sum() - np.isfinite(commas).sum():
            return "." if lead > 0 else ","
        usual = "," if self.table.delimiter == ";" else "."
        doubts = [marked[k] for k in np.flatnonzero(abs(points - commas) > 0)]
        if not known and (odd := [text for text in doubts if usual not in text]):
            raise self._doubt(*np.argwhere(self.table.cells == odd[0])[0])
        return known or (usual if doubts else None)

    def _doubt(self, row: int, column: int) -> ValueError:
        problem = "may have a decimal mark or group thousands; give --decimal . or --decimal ,"
        return self.table.fault(row, column, problem)

    def form(self, column: int, lenient: bool = False) -> Form:
        """What the column holds. If ``lenient``, it is numbers only if every cell is one."""
        written, numbers, units, gaps = self._column(column)
        numeric, units = np.isfinite(numbers[~gaps]), units[~gaps]
        if numeric.all() and not any(units):
            return {"kind": "number", "unit": ""}
        cells = pd.Series(written[~gaps], dtype=object)
        unit = pd.Series(units[numeric]).mode().get(0, "")
        texts, strays = cells.unique(), cells[~numeric | (units != unit)].value_counts()
        if not lenient and 2 * sum(map(spelling.is_date, texts)) > len(texts):
            return {"kind": "date"}
        if len(texts) <= min(_FEW, len(cells) / 5):  # such as 1, 2, 3+ or 2WD, 4WD
            is_code = unit.isalpha() and unit.isupper()
            is_text = strays.min() > 1 or 2 * len(strays) > len(texts) or is_code
        else:  # a few strays among numbers are mistakes, which `read` names; many are codes
            is_text = len(strays) > max(10, len(texts) / 10) or 2 * len(strays) > len(texts)
            misspelt = not numeric.all() and all(map(numerals.is_number, cells[~numeric]))
            is_text &= not (misspelt or (numeric.all() and len({*units}) <= 3))
        is_text |= lenient and len(strays) > 0
        return {"kind": "text"} if is_text else {"kind": "number", "unit": unit}

    def read(self, column: int, form: Form, hint: str = "") -> Any:
        """The values, with NaN, NaT or None for a gap. ``form`` gains what was found out."""
        cells, values, units, gaps = self._column(column)
        if form["kind"] in ("text", "category"):
            # Among categories None and - are likely to be two more, and do no harm if they are not.
            words = pd.Index(cells).isin(spelling.DOUBTFUL_GAPS - {"NA", *self.given.missing})
            texts = np.where(gaps & ~words, np.array(None), cells)
            return pd.Categorical(texts) if form["kind"] == "category" else texts
        if form["kind"] == "date":
            values = self._dates(np.where(gaps, "", cells), column, form)
        else:
            # Rows to predict may leave the unit out, but 0.05 for 5% is another number.
            unit = form.get("unit", "")
            if (unit == "%" or any(units)) and (odd := np.isfinite(values) & (units != unit)).any():
                wanted = f"the unit {quoted(unit)}" if unit else "no unit"
                raise self.table.fault(odd.argmax(), column, f"should have {wanted}{hint}")
            if self.table.delimiter and not self.given.decimal:
                self._check_grouping(column, values)
            unread, truth = np.isnan(values), {"true": 1, "false": 0}
            values[unread] = [truth.get(text.lower(), np.nan) for text in cells[unread]]
        if not (bad := np.isnan(values) & ~gaps).any():
            return values
        text = cells[bad.argmax()]
        problem = f"is not a {form['kind']}; if it marks a gap, give --missing {quoted(text)}{hint}"
        if form["kind"] == "number" and numerals.is_number(text):
            problem = "is too large, or has another decimal mark than the rest"
        raise self.table.fault(bad.argmax(), column, problem)

    def _check_grouping(self, column: int, values: np.ndarray) -> None:
        """Among 941 and 870, 1.360 is hardly less than two, whatever other columns suggest."""
        large = values[abs(values) >= 100]
        if (large % 1).any() or (abs(large) >= 1000).any() or len({*large}) < 2:
            return
        small = np.flatnonzero(abs(values) < 100)
        cells = self.table.cells[:, column]
        grouped = [k for k in small if re.fullmatch(r"[-−]?[1-9]\d?[.,]\d{3}", cells[k])]
        rest = values[np.setdiff1d(small, grouped)]
        if grouped and len(rest) <= len(large) and not (rest % 1).any():
            raise self._doubt(int(grouped[0]), column)

    def _dates(self, cells: np.ndarray, column: int, form: Form) -> np.ndarray:
        rows, texts = pd.factorize(cells)
        read = {order: spelling.dates(texts, order)[rows] for order in ("dmy", "mdy")}
        if not (differ := read["dmy"].view(int) != read["mdy"].view(int)).any():
            return read["dmy"]
        lead = np.isnat(read["mdy"]).sum() - np.isnat(read["dmy"]).sum()
        shown = "dmy" if lead > 0 else "mdy" if lead < 0 else None
        dotted = "dmy" if "." in texts[rows[differ.argmax()]][:3] else None
        if not (order := self.given.dates or shown or form.get("order") or dotted):
            problem = "may start with the day or the month; give --dates dmy or --dates mdy"
            raise self.table.fault(differ.argmax(), column, problem)
        form["order"] = order
        return read[order]
