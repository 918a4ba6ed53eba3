"""Find the delimiter and the header of a table from its first rows."""

import csv
import io
import re
import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, zip_longest

from cntk_lib.data.numerals import is_number, without_unit
from cntk_lib.data.spelling import is_date, is_gap, name_key

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 40_000
# The comma comes late, since it also appears inside the numbers of the other kinds.
DELIMITERS = "\t;|, "


def split(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def single_spaced(text: str) -> str:
    """For columns that are lined up with spaces and tabs. NumPy puts # before their names."""
    return re.sub(r"(?m)^# |^ | $", "", re.sub(r"[ \t]+", " ", text))


@dataclass
class Layout:
    """The first rows under one delimiter. ``rows`` holds those that are not blank, by position."""

    delimiter: str
    rows: dict[int, list[str]]
    widest: int

    @staticmethod
    def under(text: str, delimiter: str) -> "Layout":
        if delimiter == " ":
            text = single_spaced("".join(islice(io.StringIO(text), _SAMPLE_ROWS)))
        try:
            rows = [[c.strip() for c in r] for r in islice(split(text, delimiter), _SAMPLE_ROWS)]
        except csv.Error:  # under the wrong delimiter, a long row is one huge cell
            rows = []
        widest = max(map(len, rows), default=0)
        filled = ((index, row) for index, row in enumerate(rows) if any(row))
        most = max(12, _SAMPLE_CELLS // (widest + 1))
        return Layout(delimiter, dict(islice(filled, most)), widest)

    def __post_init__(self) -> None:
        #: How many cells an ordinary row fills.
        plain = [_filled(row) for row in self.rows.values() if not row[0].startswith(("#", "```"))]
        self.width = statistics.median_high(plain or [*map(_filled, self.rows.values())] or [0])
        self.wide = {i: row for i, row in self.rows.items() if 2 * _filled(row) > self.width}
        #: Rows that lie below any title.
        self.body = [*self.wide.values()][len(self.wide) // 2 :]
        columns = zip_longest(*self.body, fillvalue="")
        self.numeric = [j for j, cells in enumerate(columns) if _share_of_values(cells) >= 0.5]

    def header_naming(self, names: Collection[str]) -> int | None:
        """The row that has the most of these names among its cells."""
        keys, top = {*map(name_key, names)}, next(iter(self.wide), None)
        found = {
            index: (len(keys.intersection(map(name_key, row))), min(_filled(row), self.width))
            for index, row in self.wide.items()
            if keys and (index == top or not self._is_data(row))  # numbers may name columns
        }
        best = max(found, key=found.__getitem__, default=None)
        return best if best is not None and found[best][0] else None

    def header_and_start(self, names: Collection[str], few: bool) -> tuple[int | None, int]:
        """The header's position, if any, and that of the data, which may be a ``few`` odd rows."""
        if (header := self.header_naming(names)) is not None:
            return header, header + 1 + self._holds_units(header + 1)
        row = self.rows[top := min(self.rows)]
        if few and 2 * _filled(row) >= self.width and self._fits(row) and len(row) >= self.width:
            return (top, top + 1) if self._names_numbers(top) else (None, top)
        if not self.numeric:  # a name, unlike a category, does not recur in its column
            first, *rest = self.wide
            recurs = any(top and top in below for top, *below in self._columns(first))
            return (None, first) if recurs or not rest else (first, first + 1)
        data = [i for i, row in self.wide.items() if self._is_data(row)] or [[*self.wide][-1]]
        start = next((i for i in data if len(self.rows[i]) >= self.width), data[0])
        above = [i for i in self.rows if i < start]
        # Unlike a title, a row of data with gaps has something beside its first cell.
        while above and self._fits(row := self.rows[above[-1]]) and len(row) >= self.width:
            if not (any(row[1:]) or _is_value(row[0]) or row[0] in (r[0] for r in self.body)):
                break
            start = above.pop()
        if (above := above[-2:]) and self._holds_units(above[-1]) and above[0] in self.wide:
            # Of group names, names and units, the names are the most varied.
            above.sort(key=lambda i: len({*self.rows[i]} - {""}))
        if above and above[-1] in self.wide:
            return above[-1], start
        return (start, start + 1) if self._names_numbers(start) else (None, start)

    def count(self, values: bool) -> int:
        """How many cells below any title are numbers or dates, or how many are other text."""
        return sum(_is_value(c) == values for row in self.body for c in row if not is_gap(c))

    def is_ragged(self) -> bool:
        return len({len(row) for row in self.rows.values() if self._is_data(row)}) > 1

    def _measured(self, row: list[str]) -> list[str]:
        return [row[j] for j in self.numeric if j < len(row) and not is_gap(row[j])]

    def _is_data(self, row: list[str]) -> bool:
        return _share_of_values(self._measured(row)) >= 0.5

    def _fits(self, row: list[str]) -> bool:
        return all(map(_is_value, self._measured(row)))

    def _columns(self, index: int) -> Iterator[tuple[str, ...]]:
        """From this row down."""
        below = (row for i, row in self.wide.items() if i > index)
        return zip_longest(self.rows[index], *below, fillvalue="")

    def _holds_units(self, index: int) -> bool:
        """Whether this row has text over the numbers, and nothing that the rows below have."""
        if index not in self.rows or index == max(self.rows):
            return False
        columns, row = self._columns(index), self.rows[index]
        units = self._measured(row) + [cell for cell in row if cell == "-"]
        like_data = any(_is_value(c) or (not is_gap(c) and c in rest) for c, *rest in columns)
        return len(units) >= min(2, len(self.numeric)) > 0 and not like_data

    def _names_numbers(self, index: int) -> bool:
        """pandas' 0, 1, 2, …, or many rising numbers such as wavelengths, beside a label's name."""
        numbers = [cell for cell in self.rows[index] if cell.replace(".", "", 1).isdecimal()]
        new = [top for top, *rest in self._columns(index) if rest and top not in rest]
        if len(numbers) > 2 and numbers == [str(k) for k in range(len(numbers))]:
            return bool(new) and len(numbers) == sum(map(is_number, self.rows[index]))
        named = any(
            not (is_gap(top) or _is_value(top) or top in rest) and 5 * len({*rest}) <= len(rest)
            for top, *rest in self._columns(index)
            if rest
        )
        return named and len(numbers) > 5 and numbers == sorted({*numbers}, key=float)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


@lru_cache(maxsize=2**16)
def _is_value(cell: str) -> bool:
    return is_number(without_unit(cell)[0]) or is_date(cell)


def _share_of_values(cells: Collection[str]) -> float:
    return statistics.fmean([_is_value(cell) for cell in cells if not is_gap(cell)] or [0])


def find_layout(text: str, names: Collection[str], delimiters: str, usual: str | None) -> Layout:
    """The delimiter under which a row has one of the names, and the most cells are numbers."""
    layouts = [Layout.under(text, delimiter) for delimiter in delimiters]

    def named(layout: Layout) -> bool:
        return layout.header_naming(names) is not None

    marked = [each for each in layouts if each.delimiter != " "] or layouts
    several = [
        each for each in marked if max(map(len, each.body), default=0) > 1 or named(each)
    ] or [max(marked, key=lambda each: bool(each.rows))]
    best = max(several, key=lambda each: (named(each), each.count(True), each.delimiter == usual))
    spaced = layouts[-1]
    if spaced.delimiter != " " or spaced.width < 2 or named(best) > named(spaced):
        return best
    if best.widest == 1 or best.width == 1:
        grouped = len(next(iter(spaced.rows.values()))) == 1 and not best.count(values=False)
        return spaced if (spaced.numeric or named(spaced)) and not grouped else best
    # Spaces also stand inside names and numbers, so they must do better than the others.
    mixed = any(best.delimiter in c and not _is_value(c) for row in spaced.body for c in row)
    if mixed or spaced.is_ragged() or spaced.count(values=True) < best.count(values=True):
        return best
    gain = best.count(values=False) - spaced.count(values=False)
    lined_up = best.delimiter == "\t" and best.is_ragged() and gain == 0
    return spaced if gain > 0 or lined_up else best
