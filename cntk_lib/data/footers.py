"""Find the rows of a table that are not data: totals, means and footnotes."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

_SUMMARY = re.compile(
    r"(?i)(.* )?((sub-?)?totals?|totale|sum|summe|gesamt|somme|all|overall|mean|average|avg"
    r"|mittelwert|moyenne|median|std|stdev|sd|min|minimum|max|maximum|count|合計|合计)\b.{0,20}"
)
_LUCK = 1e-4  # a row of data may resemble a summary with this probability


def summaries(
    texts: np.ndarray, values: np.ndarray, codes: np.ndarray, training: bool
) -> np.ndarray:
    """Which rows sum up others: the last two, or those with a word such as Total, may do so."""
    is_word, totals = np.isnan(values), np.zeros(len(texts), bool)
    is_word[is_word] = [bool(_SUMMARY.fullmatch(text)) for text in texts[is_word]]
    totals[is_word] = ["total" in text.lower() for text in texts[is_word]]
    # Another word that recurs is a category, and one of a few rows to predict may be rated Average.
    is_word &= np.bincount(codes.ravel(), minlength=len(texts)) == 1
    worded, numbers = (totals | is_word & (training or len(codes) > 8))[codes], values[codes]
    named, found = worded.any(1), np.zeros(len(codes), bool)
    if named.any() and len(plain := numbers[~named]):
        found = (worded & (np.isfinite(plain).mean(0) > 0.5)).any(1)  # where a number belongs
        whole, (first, last) = _statistics(plain), np.flatnonzero(~named)[[0, -1]]
        for top, row in pairwise([-1, *np.flatnonzero(named)]):
            expected = whole[: 0 if first < row < last else 2 if len(plain) < 8 else None]
            if row - top > 2 and totals[codes[row]].any():
                expected = np.vstack([expected, np.nansum(numbers[top + 1 : row], 0)])  # a subtotal
            close = abs(numbers[row] - expected) <= _rounding(texts[codes[row]]) + 1e-4 * abs(
                expected
            )
            telling = close.any(0)[np.isfinite(numbers[row]) & (whole[2] < whole[3])]
            found[row] |= telling.sum() > len(telling) * (0.99 if first < row < last else 0.6)
    rest = np.flatnonzero(~found)
    for count in (2, 1):
        above, ends = numbers[rest[:-count]], rest[-count:]
        fits = (_is_summary(texts[codes[k]], numbers[k], above, training) for k in ends)
        if len(above) > 2 and all(fits):
            found[ends] = True
    return found


def footnotes(
    cells: np.ndarray, is_value: np.ndarray, lengths: np.ndarray, training: bool
) -> np.ndarray:
    """The last rows, if each is a remark that could not be a value of the column it starts in."""
    found = np.zeros(len(cells), bool)
    for row in range(len(cells) - 1, 0, -1):
        filled, short = np.flatnonzero(cells[row]), lengths[row] < lengths[0]
        if len(filled) != 1 and not (len(filled) and short and ": " in cells[row, filled[0]]):
            break
        text, among_numbers = cells[row, j := filled[0]], is_value[:row, j].all()
        odd = among_numbers or text == "```" or (" " in text and (training or short))
        if (
            not odd
            or is_value[row, j]
            or text in cells[:row, j]
            or sum(map(any, cells[:row].T)) < 2
        ):
            break
        found[row] = True
    return found


def _rounding(cells: np.ndarray) -> np.ndarray:
    """Half a unit in the last place of each cell, and a little more."""
    return 0.51 * 0.1 ** np.array([len("".join(re.findall(r"[.,](\d+)", t)[-1:])) for t in cells])


def _statistics(values: np.ndarray) -> np.ndarray:
    names = ["sum", "mean", "min", "max", "median", "std", "count"]
    return np.array([pd.DataFrame(values).agg(name) for name in names])


def _is_summary(cells: np.ndarray, row: np.ndarray, above: np.ndarray, means: bool) -> bool:
    """Whether this row is nearer to the sums, or also the ``means``, than luck would bring it."""
    total, count = np.nansum(above, 0), np.isfinite(above).sum(0)
    low, high, rounding = np.fmin.reduce(above), np.fmax.reduce(above), _rounding(cells)
    telling = np.isfinite(row) & (low < high)
    with np.errstate(all="ignore"):
        far = np.maximum(total - high, low - total) > high - low
        is_sum = abs(row - total) <= rounding + np.where(far, 0.01, 1e-4) * abs(total)
        is_mean = abs(row - total / count) <= rounding + 1e-3 * (high - low)
        alike = (abs(above - row) <= rounding).sum(0) / count
        luck = np.maximum(alike, np.minimum(1, 4 * rounding / (high - low) + 4e-3))
        luck = np.where(is_sum & far, luck / count**2, luck)[telling].prod()
    fits = (is_sum | is_mean)[telling].all() and (means or (is_sum & far)[telling].any())
    return bool(fits and luck < _LUCK)
