"""Find the rows of a table that are not data: totals, means and footnotes."""

import re
import warnings
from functools import partial

import numpy as np

from cntk_lib.data.tables import Table

_SUMMARY = re.compile(
    r"(.* )?((sub-?)?totals?|totale|sum|summe|gesamt|somme|all|overall|mean|average|avg|mittelwert"
    r"|moyenne|median|std|stdev|sd|min|minimum|max|maximum|count|合計|合计)\b.{0,20}",
    re.IGNORECASE,
)
_LUCK = 1e-4  # a row of data may resemble a summary with this probability


def summaries(table: Table, numbers: np.ndarray, training: bool) -> np.ndarray:
    """Which rows sum up others. ``numbers`` has the value of each of the table's texts, or NaN.

    A word such as Total shows them, if the row's numbers bear it out. Without one, only the last
    rows are suspected, and of being a mean only in ``training``.
    """
    values, found = numbers[table.codes], np.zeros(len(table.rows), bool)
    words, totals = np.isnan(numbers), np.zeros(len(numbers), bool)
    words[words] = [bool(_SUMMARY.fullmatch(text)) for text in table.texts[words]]
    totals[words] = ["total" in text.lower() for text in table.texts[words]]
    # Any other word that recurs is a category; and of a few rows to predict, one that is rated
    # Average may well lie midway.
    words &= np.bincount(table.codes.ravel(), minlength=len(words)) == 1
    worded = (totals | (words & (training or len(values) > 8)))[table.codes]
    named, rounding = worded.any(1), partial(_rounding, table)
    if named.any() and not named.all():
        plain, top = values[~named], 0
        whole, seen = _statistics(plain), {row.tobytes() for row in plain}
        numeric = np.isfinite(plain).mean(0) > 0.5
        varies = (whole[4] < whole[5]) | (len(plain) == 1)
        for row in np.flatnonzero(named).tolist():
            at_end, expected = row == 0 or named[row:].all(), []
            if at_end:
                expected += [*whole[: 2 if len(plain) < 8 else None]]
            if totals[table.codes[row]].any() and values[row].tobytes() not in seen:
                expected.append(np.nansum(values[top:row], 0))  # a subtotal
            close = _close(values[row], np.reshape(expected, (-1, len(varies))), rounding(row))
            telling = close[np.isfinite(values[row]) & varies]
            found[row] = telling.sum() > len(telling) * (0.6 if at_end else 0.99)
            found[row] |= (worded[row] & numeric).any()
            top = row + 1 if found[row] else top
    rest = np.flatnonzero(~found)
    for count in (2, 1):
        above = values[rest[:-count]]
        if len(above) >= 3 and all(
            _luck(values[row], above, rounding(row), training) < _LUCK for row in rest[-count:]
        ):
            found[rest[-count:]] = True
            break
    return found


def footnotes(table: Table, numbers: np.ndarray, gaps: np.ndarray, training: bool) -> np.ndarray:
    """The last rows, if each has one cell of text that could not be a value of its column."""
    found = np.zeros(len(table.rows), bool)
    filled = (table.texts != "")[table.codes]
    for row in range(len(found) - 1, 0, -1):
        (cells,) = filled[row].nonzero()
        if len(cells) != 1 or filled[:row].any(0).sum() < 2:
            break
        column = table.codes[:, cells[0]]
        odd = table.lengths[row] == 1 or (training and " " in table.texts[column[row]])
        odd |= np.isfinite(numbers[column[:row]]).mean() > 0.5
        is_value = gaps[column[row]] or np.isfinite(numbers[column[row]])
        if is_value or not odd or column[row] in column[:row]:
            break
        found[row] = True
    return found


def _rounding(table: Table, row: int) -> np.ndarray:
    """Half a unit in the last place of each cell, and a little more."""
    decimals = [re.search(r"[.,](\d+)", text) for text in table.texts[table.codes[row]]]
    return np.array([0.51 * 10.0 ** -(len(found[1]) if found else 0) for found in decimals])


def _statistics(values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # a column of text has none
        each = [f(values, 0) for f in (np.nansum, np.nanmean, np.nanmedian)]
        each += [np.nanstd(values, 0, ddof=1), np.nanmin(values, 0), np.nanmax(values, 0)]
    return np.array([*each, np.isfinite(values).sum(0)])


def _close(row: np.ndarray, statistics: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    return (abs(row - statistics) <= rounding + 1e-4 * abs(statistics)).any(0)


def _luck(row: np.ndarray, above: np.ndarray, rounding: np.ndarray, means: bool) -> float:
    """Roughly, the probability that a row of data is as near to sums and means as this one."""
    total, mean, _, _, low, high, count = _statistics(above)
    telling = np.isfinite(row) & (low < high)
    with np.errstate(all="ignore"):
        far = np.maximum(total - high, low - total) > high - low
        is_sum = abs(row - total) <= rounding + np.where(far, 0.01, 1e-4) * abs(total)
        is_mean = abs(row - mean) <= rounding + 1e-3 * (high - low)
        alike = (abs(above - row) <= rounding).sum(0) / count
        luck = np.maximum(alike, np.minimum(1, 4 * rounding / (high - low) + 4e-3))
        luck = np.where(is_sum & far, luck / count**2, luck)
    if not (is_sum | is_mean)[telling].all() or not (means or (is_sum & far)[telling].any()):
        return 1
    return float(luck[telling].prod())
