"""How one column of a table becomes coordinates: numbers, dates, categories or words."""

import contextlib
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types

from cntk_lib.data.spelling import DOUBTFUL_GAPS, class_key, dates, is_gap, usual_spellings

_TRUTH = {"true": "1", "false": "0"}
_ANSWERS = {"yes": "1", "no": "0"}
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?")
_MOST_LEVELS = 200
_MOST_WORDS = 100
_SPELLING_SAMPLE = 5000
_FEW = 10  # fewer values than this say too little about a column's range
_DAY = pd.Timedelta(days=1)
_CYCLES = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}  # in days


def as_text(column: pd.Series, cased: bool = False) -> pd.Series:
    """One spelling for each value, and "" for a gap: 1.0, "1" and True are alike, as are cases."""

    def spelt(text: str) -> str:
        if is_gap(text) and text not in DOUBTFUL_GAPS:
            return ""
        key = class_key(text)
        return _TRUTH.get(key, text if cased and key.islower() else key)

    codes, values = pd.factorize(column.astype(object).map(str).where(column.notna(), ""))
    spellings = np.array([spelt(value.strip()) for value in values], dtype=object)
    return pd.Series(spellings[codes], dtype=object)


def case_matters(column: pd.Series) -> bool:
    """Whether values that differ only in their spelling are meant to differ."""
    column = column.head(_SPELLING_SAMPLE)
    texts = as_text(column, cased=True)
    if texts.nunique() == as_text(column).nunique():
        return False
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    return declared or not usual_spellings(texts[texts != ""].to_numpy())


def as_numbers(column: pd.Series) -> np.ndarray:
    """Float64 with NaN for gaps. Anything else raises `ValueError`."""
    if types.is_timedelta64_dtype(column):
        column = column / _DAY
    if types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    text = as_text(column)
    return _checked(column, text, pd.to_numeric(text, errors="coerce"), "a number")


def as_days(column: pd.Series, order: str) -> np.ndarray:
    """Days since 1970, from dates or text. ``order`` says if 1/2/2024 is "dmy" or "mdy"."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if types.is_datetime64_any_dtype(column):
        found = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        return ((found - pd.Timestamp(0)) / _DAY).to_numpy(np.float64, na_value=np.nan)
    found = pd.Series(dates([str(each).strip() for each in column], order))
    return _checked(column, as_text(column), (found - pd.Timestamp(0)) / _DAY, "a date")


def as_hours(column: pd.Series) -> np.ndarray:
    """Hours since midnight, from times of day such as 9:30 or 21:30:05."""

    def hours(text: str) -> float:
        if not _CLOCK.fullmatch(text):
            return math.nan
        return sum(float(part) / 60**place for place, part in enumerate(text.split(":")))

    text = as_text(column)
    return _checked(column, text, text.map(hours), "a time of day")


def date_order(column: pd.Series) -> str | None:
    """The order in which every value is a date, if there is one."""
    readings = {}
    for order in ("dmy", "mdy"):
        with contextlib.suppress(ValueError):
            as_days(column.head(20), order)  # most text fails here, at no cost
            readings[order] = as_days(column, order)
    if len(readings) > 1 and not np.array_equal(readings["dmy"], readings["mdy"], equal_nan=True):
        raise ValueError(
            f"the dates in column {column.name!r} may have the day or the month first: "
            "convert them with pandas.to_datetime"
        )
    return next(iter(readings), None)


def _checked(column: pd.Series, text: pd.Series, parsed: pd.Series, what: str) -> np.ndarray:
    if len(bad := np.flatnonzero(parsed.isna() & ~text.isin(["", *DOUBTFUL_GAPS]))):
        raise ValueError(
            f"column {column.name!r} has {str(column.iloc[bad[0]])[:40]!r} in row {bad[0]} "
            f"(from 0), where {what} is expected"
        )
    return parsed.to_numpy(np.float64, na_value=np.nan)


def gap_code(values: np.ndarray) -> float | None:
    """A value such as −999, −200 or 9999 that lies apart from all the others, and means a gap."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) < 3:
        return None
    for end, rest in [(0, distinct[1:]), (-1, distinct[:-1])]:
        code, text = float(distinct[end]), f"{distinct[end]:.10g}"
        nines = re.fullmatch(r"-?99+(\.9+)?", text)
        if nines or (re.fullmatch(r"-\d00+", text) and counts[end] > 1):
            apart = np.abs(rest - code).min()
            far = apart > np.ptp(rest) * (1 if len(rest) >= _FEW else 5)
            only_negative = code < 0 <= rest[0] and len(rest) >= _FEW
            if far or (only_negative and apart > 5 * np.median(np.diff(rest))):
                return code
    return None


@dataclass
class Number:
    """The value, with the median for a gap; and if training rows had gaps, 1 where there is one."""

    median: float
    flagged: bool
    code: float | None = None

    @classmethod
    def fit(cls, values: np.ndarray, code: float | None = None) -> Self:
        known = values[~np.isnan(values) & (values != code)]
        return cls(float(np.median(known)), len(known) < len(values), code)

    def __call__(self, column: pd.Series) -> np.ndarray:
        return self.filled(as_numbers(column), column.name)

    def filled(self, values: np.ndarray, name: object) -> np.ndarray:
        if len(bad := np.flatnonzero(np.isinf(values))):
            raise ValueError(f"column {name!r} is infinite in row {bad[0]} (from 0)")
        gaps = np.isnan(values) | (values == self.code)
        return np.column_stack([np.where(gaps, self.median, values), *[gaps] * self.flagged])


class Truth(Number):
    """True and False, which a new table may spell as yes and no."""

    def __call__(self, column: pd.Series) -> np.ndarray:
        text = as_text(column).replace(_ANSWERS)
        values = _checked(column, text, pd.to_numeric(text, errors="coerce"), "True or False")
        return self.filled(values, column.name)


class Clock(Number):
    """A time of day, in hours."""

    def __call__(self, column: pd.Series) -> np.ndarray:
        return self.filled(as_hours(column), column.name)


@dataclass
class Date(Number):
    """The time in days, and its place in each cycle that the training rows go round twice."""

    cycles: list[str] = field(default_factory=list)
    order: str = "dmy"

    @staticmethod
    def of(values: np.ndarray, order: str) -> "Date":
        known, base = values[~np.isnan(values)], Number.fit(values)
        cycles = [
            name
            for name, days in _CYCLES.items()
            if np.ptp(known) >= 2 * days and np.ptp(known % days) > days / 4
        ]
        return Date(base.median, base.flagged, None, cycles, order)

    def __call__(self, column: pd.Series) -> np.ndarray:
        days = self.filled(as_days(column, self.order), column.name)
        angles = [2 * math.pi * days[:, 0] / _CYCLES[name] for name in self.cycles]
        # Rounded, or a quarter turn would give 6e-17 and count as a value of its own.
        waves = [wave(angle).round(9) for angle in angles for wave in (np.cos, np.sin)]
        return np.column_stack([days, *waves])


@dataclass
class Category:
    """1 for the row's category and 0 for the others, so a new category is all zeros."""

    levels: list[str]
    #: Whether letter case carries meaning, as in the genotypes AA, Aa and aa.
    cased: bool = False

    @staticmethod
    def fit(column: pd.Series) -> "Category":
        cased = case_matters(column)
        return Category(_commonest(Counter(as_text(column, cased)), _MOST_LEVELS), cased)

    def __call__(self, column: pd.Series) -> np.ndarray:
        text = as_text(column, self.cased)
        if {*self.levels} <= {"", *_ANSWERS}:  # then True and False are no new categories
            text = text.replace({bit: word for word, bit in _ANSWERS.items()})
        codes = pd.Index(self.levels, dtype=object).get_indexer(text)
        return codes[:, None] == np.arange(len(self.levels))


@dataclass
class Words:
    """For each of the commonest words, 1 if the text has it."""

    words: list[str]

    @staticmethod
    def fit(text: pd.Series) -> "Words":
        counts = Counter(word for each in text for word in _words(each))
        least = max(3, len(text) // 200)
        shared = {word: count for word, count in counts.items() if least <= count < len(text)}
        return Words(_commonest(shared, _MOST_WORDS))

    def __call__(self, column: pd.Series) -> np.ndarray:
        text = column.astype(object).where(column.notna(), "").map(str)
        rows = [[word in found for word in self.words] for found in map(_words, text)]
        return np.array(rows, bool).reshape(len(column), len(self.words))


Encoding = Number | Date | Category | Words


def _words(text: str) -> set[str]:
    """Runs of letters that stand alone: those inside a serial number are no words."""
    return set(re.findall(r"\b[^\W\d_]{2,}\b", unicodedata.normalize("NFKC", text).casefold()))


def _commonest(counts: dict[str, int], most: int) -> list[str]:
    return sorted(counts, key=lambda each: (-counts[each], each))[:most]
