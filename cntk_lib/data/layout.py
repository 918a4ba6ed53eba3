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
        rows = [[c.strip() for c in row] for row in islice(split(text, delimiter), _SAMPLE_ROWS)]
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

    def header_and_start(
        self, names: Collection[str], categories: Collection[str]
    ) -> tuple[int | None, int]:
        """The header's position, if there is one, and the position at which the data start."""
        if (header := self.header_naming(names)) is not None:
            return header, header + 1 + self._holds_units(header + 1)
        if {*categories} & {*self.rows[top := min(self.rows)]}:
            return None, top
        if not self.numeric:  # a name, unlike a category, does not recur in its column
            first, *rest = self.wide
            columns = zip_longest(self.rows[first], *(self.rows[i] for i in rest), fillvalue="")
            recurs = any(cells[0] and cells[0] in cells[1:] for cells in columns)
            return (None, first) if recurs or not rest else (first, first + 1)
        data = [i for i, row in self.wide.items() if self._is_data(row)] or [[*self.wide][-1]]
        start = next((i for i in data if len(self.rows[i]) >= self.width), data[0])
        above = [i for i in self.rows if i < start]
        while above and self._is_data_with_gaps(above[-1]):
            start = above.pop()
        if (above := above[-2:]) and self._holds_units(above[-1]) and above[0] in self.wide:
            # Of group names, names and units, the names are the most varied.
            above.sort(key=lambda i: len({*self.rows[i]} - {""}))
        if above and above[-1] in self.wide:
            return above[-1], start
        return (start, start + 1) if self._is_header_of_numbers(start) else (None, start)

    def count(self, values: bool) -> int:
        """How many cells below any title are numbers or dates, or how many are other text."""
        return sum(_is_value(c) == values for row in self.body for c in row if not is_gap(c))

    def is_ragged(self) -> bool:
        return len({len(row) for row in self.rows.values() if self._is_data(row)}) > 1

    def _measured(self, row: list[str]) -> list[str]:
        return [row[j] for j in self.numeric if j < len(row)]

    def _is_data(self, row: list[str]) -> bool:
        return _share_of_values(self._measured(row)) >= 0.5

    def _is_data_with_gaps(self, index: int) -> bool:
        """Unlike a title, it has every cell, and something beside its first."""
        row = self.rows[index]
        fits = all(is_gap(cell) or _is_value(cell) for cell in self._measured(row))
        more = any(row[1:]) or any(row[0] == other[0] for other in self.body) or _is_value(row[0])
        return len(row) >= self.width and fits and more and not self._holds_units(index)

    def _holds_units(self, index: int) -> bool:
        """Whether this row has text over the numbers, and nothing that the rows below have."""
        row, below = self.rows.get(index, []), [r for i, r in self.rows.items() if i > index]
        units = [cell for cell in self._measured(row) if not is_gap(cell)]
        if below and {*row} - {""} == {"-"}:
            return True
        columns = zip_longest(row, *below, fillvalue="")
        like_data = any(_is_value(c) or (not is_gap(c) and c in rest) for c, *rest in columns)
        return bool(below) and len(units) >= min(2, len(self.numeric)) > 0 and not like_data

    def _is_header_of_numbers(self, index: int) -> bool:
        """pandas' 0, 1, 2, …, or rising numbers such as wavelengths beside a label's name."""
        row = self.rows[index]
        numbers = [cell for cell in row if cell.replace(".", "", 1).isdecimal()]
        below = [cells for i, cells in self.wide.items() if i > index]
        columns = [*zip_longest(row, *below, fillvalue="")]
        if len(numbers) > 2 and numbers == [str(k) for k in range(len(numbers))]:
            is_typical = all(top in rest for top, *rest in columns)
            return bool(below) and not is_typical and len(numbers) == sum(map(is_number, row))
        named = any(
            not (is_gap(top) or _is_value(top) or top in rest)
            and (all(map(_is_value, rest)) or (len(numbers) > 5 and 5 * len({*rest}) <= len(rest)))
            for top, *rest in columns
            if rest
        )
        return named and len(numbers) > 1 and numbers == sorted({*numbers}, key=float)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


@lru_cache(maxsize=2**16)
def _is_value(cell: str) -> bool:
    return is_number(without_unit(cell)[0]) or is_date(cell)


def _share_of_values(cells: Collection[str]) -> float:
    return statistics.fmean([_is_value(cell) for cell in cells if not is_gap(cell)] or [0])


def find_layout(text: str, names: Collection[str], delimiters: str, usual: str | None) -> Layout:
    """The delimiter under which a row has one of the names, and the most cells are numbers."""
    layouts, failure = [], None
    for delimiter in delimiters:
        try:
            layouts.append(Layout.under(text, delimiter))
        except csv.Error as error:  # under the wrong delimiter, a long row is one huge cell
            failure = error
    if not layouts:
        raise ValueError(f"cannot be read as a table: {failure}")

    def named(layout: Layout) -> bool:
        return layout.header_naming(names) is not None

    marked = [each for each in layouts if each.delimiter != " "] or layouts
    several = [
        each for each in marked if max(map(len, each.body), default=0) > 1 or named(each)
    ] or marked[:1]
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
