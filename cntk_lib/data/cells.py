"""Read each column of a table as numbers, dates or text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cntk_lib.data import numerals, spelling
from cntk_lib.data.spelling import quoted
from cntk_lib.data.tables import Table

#: How a column was read: its "kind", and its "unit" or its "order" of day and month.
Form = dict[str, Any]
_GROUPED = re.compile(r"[-−]?[1-9]\d?[.,]\d{3}")
_TRUTH = {"true": 1, "false": 0}
_FEW = 20  # so many values that recur are categories, even if most are numbers


@dataclass(frozen=True)
class Conventions:
    """What a user may say about a file that does not speak for itself."""

    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, "dmy", "mdy"):
            raise ValueError(f"dates must be 'dmy' or 'mdy', not {self.dates!r}")


class Cells:
    """The meaning of each distinct text in some columns, which share a decimal mark.

    ``known`` is the mark to take if the numbers read both ways. ``decimal`` stays None if nothing
    depends on it.
    """

    def __init__(
        self,
        table: Table,
        columns: list[int],
        given: Conventions,
        known: str | None = None,
    ) -> None:
        self.table, self.given = table, given
        used = np.zeros(len(table.texts), bool)
        used[table.codes[:, columns]] = True
        parts = [numerals.without_unit(text) for text in table.texts[used]]
        bare = [number for number, _ in parts]
        self.decimal = given.decimal or self._decimal(bare, columns, known)
        self.numbers, self.units = np.full(len(used), np.nan), np.full(len(used), "", object)
        self.numbers[used] = numerals.parse(bare, self.decimal or ".")
        self.units[used] = [unit for _, unit in parts]
        codes = numerals.parse(given.missing, self.decimal or ".")
        self.declared = np.isin(self.numbers, codes) | pd.Index(table.texts).isin(given.missing)
        self.numbers[self.declared] = np.nan
        self.gaps, unread = self.declared.copy(), np.isnan(self.numbers)
        self.gaps[unread] |= np.fromiter(map(spelling.is_gap, table.texts[unread]), bool)

    def _decimal(self, texts: list[str], columns: list[int], known: str | None) -> str | None:
        mark, doubts = numerals.decimal_mark(texts)
        if mark or known or not doubts:
            return mark or known
        usual = "," if self.table.delimiter == ";" else "."
        if odd := [text for text in doubts if usual not in text]:
            holds = np.array([numerals.without_unit(t)[0] == odd[0] for t in self.table.texts])
            row, k = np.argwhere(holds[self.table.codes[:, columns]])[0]
            raise self._doubt(row, columns[k])
        return usual

    def form(self, column: int, lenient: bool = False) -> Form:
        """What the column holds. If ``lenient``, it is numbers only if every cell is one."""
        codes = self.table.codes[:, column]
        if np.isfinite(self.numbers[codes]).all() and not self.units[codes].any():
            return {"kind": "number", "unit": ""}
        codes, counts = np.unique(codes, return_counts=True)
        codes, counts = codes[~self.gaps[codes]], counts[~self.gaps[codes]]
        numeric, units = np.isfinite(self.numbers[codes]), self.units[codes]
        unit = ""
        if units.any():
            unit = pd.Series(counts * numeric).groupby(units).sum().idxmax()
        strays = ~numeric | (units != unit)
        few = len(codes) <= min(_FEW, counts.sum() / 5)
        if not strays.any():
            is_code = few and unit.isalpha() and unit.isupper()  # 2WD and 4WD
            return {"kind": "text"} if is_code else {"kind": "number", "unit": unit}
        texts = self.table.texts[codes]
        if not lenient and 2 * sum(map(spelling.is_date, texts)) > len(texts):
            return {"kind": "date"}
        # A few stray cells among numbers are mistakes, and `read` names them. Many are codes.
        misspelt = not numeric.all() and all(map(numerals.is_number, texts[~numeric]))
        quantities = numeric.all() and len({*units}) <= 3 and not few
        categories = few and (counts[strays].min() > 1 or strays.mean() > 0.5)
        many = strays.sum() > max(10, len(codes) / 10) or numeric.mean() < 0.5
        if lenient or ((categories or many) and not (quantities or (misspelt and not few))):
            return {"kind": "text"}
        return {"kind": "number", "unit": unit}

    def read(self, column: int, form: Form, hint: str) -> Any:
        """The values, with NaN, NaT or None for a gap. ``form`` gains what was found out."""
        if form["kind"] in ("text", "category"):
            return self._text(column, form)
        codes, unit = self.table.codes[:, column], form.get("unit", "")
        if form["kind"] == "date":
            bad = np.isnat(values := self._dates(column, form))
        else:
            values, units = self.numbers[codes], self.units[codes]
            self._check_grouping(column, values)
            unread = np.isnan(values)
            values[unread] = [
                _TRUTH.get(t.lower(), np.nan) for t in self.table.texts[codes[unread]]
            ]
            # Rows to predict may leave the unit out, but 0.05 for 5% is another number.
            bare = unit != "%" and not units.any()
            bad = np.isnan(values) | ((units != unit) & (not bare))
        if not (bad := bad & ~self.gaps[codes]).any():
            return values
        text = self.table.texts[code := codes[bad.argmax()]]
        problem = f"is not a {form['kind']}; if it marks a gap, give --missing {quoted(text)}{hint}"
        if form["kind"] == "number" and np.isfinite(self.numbers[code]):
            problem = f"should have {f'the unit {quoted(unit)}' if unit else 'no unit'}{hint}"
        elif form["kind"] == "number" and numerals.is_number(text):
            problem = "is too large, or has another decimal mark than the rest"
        raise ValueError(f"{self.table.place(bad.argmax(), column)}: {quoted(text)} {problem}")

    def _check_grouping(self, column: int, values: np.ndarray) -> None:
        """Among 941 and 870, 1.360 is hardly less than two, whatever other columns suggest."""
        large = abs(values) >= 100
        if self.given.decimal or len({*values[large]}) < 2 or (values[large] % 1).any():
            return
        rows = np.flatnonzero(abs(values) < 100)
        texts = self.table.texts[self.table.codes[rows, column]]
        grouped = np.array([bool(_GROUPED.fullmatch(text)) for text in texts], bool)
        whole = (values[rows[~grouped]] % 1 == 0).all() and (~grouped).sum() <= large.sum()
        if grouped.any() and whole and abs(values[large]).max() < 1000:
            raise self._doubt(rows[grouped.argmax()], column)

    def _doubt(self, row: int, column: int) -> ValueError:
        return ValueError(
            f"{self.table.place(row, column)}: the mark in {quoted(self.table.cells(column)[row])} "
            "may be decimal or group thousands; name the decimal one with --decimal . or "
            "--decimal ,"
        )

    def _dates(self, column: int, form: Form) -> np.ndarray:
        rows, codes = pd.factorize(self.table.codes[:, column])
        texts = np.where(self.gaps[codes], "", self.table.texts[codes])
        read = {order: spelling.dates(texts, order) for order in ("dmy", "mdy")}
        differ = read["dmy"].view(int) != read["mdy"].view(int)
        if not differ.any():
            return read["dmy"][rows]
        lead = np.isnat(read["mdy"]).sum() - np.isnat(read["dmy"]).sum()
        first = texts[differ.argmax()]
        shown = "dmy" if lead > 0 else "mdy" if lead < 0 else None
        order = self.given.dates or shown or form.get("order") or ("dmy" * ("." in first[:3]))
        if not order:
            raise ValueError(
                f"{self.table.place(differ[rows].argmax(), column)}: {quoted(first)} may start "
                "with the day or the month; give --dates dmy or --dates mdy"
            )
        form["order"] = order
        return read[order][rows]

    def _text(self, column: int, form: Form) -> Any:
        codes = self.table.codes[:, column]
        cells = pd.Series(self.table.texts[codes], dtype=object)
        # Among categories None and - are likely to be two more, and do no harm if they are not.
        words = cells.isin(spelling.DOUBTFUL_GAPS - {"NA"}).to_numpy()
        cells[self.declared[codes] | (self.gaps[codes] & ~words)] = None
        return pd.Categorical(cells) if form["kind"] == "category" else cells.to_numpy()
