"""The many spellings of one gap, one name, one class and one date."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

#: Marks of a missing value that may also name a class: no symptoms, a minus, North America.
DOUBTFUL_GAPS = frozenset({"None", "none", "NONE", "-", "NA", "Na", "na", "missing", "Missing"})
_GAP = re.compile(
    r"[?.–—]?|--+|n/a|n\.a\.|<na>|nan|nat|null|\\n|#(n/a|nv|div/0!|value!|ref!|num!|null!|name\?)",
    re.IGNORECASE,
)
_CLOCK = r"(?:[ T,]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|(?:\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d\d(?:\d\d)?)"
    + _CLOCK,
    re.IGNORECASE,
)
# With points and a short year, as in 10.30.00, it is more likely a time.
_EITHER_WAY = re.compile(
    rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|(?<!\.)\d\d)({_CLOCK})", flags=re.IGNORECASE
)


def quoted(text: object) -> str:
    """A user's text for a message: short, on one line, and free of control characters."""
    text = str(text)
    return repr(text if len(text) <= 40 else f"{text[:39]}…")


def listed(texts: Iterable[object], most: int = 12) -> str:
    names = [quoted(text) for text in texts]
    return ", ".join(names[:most]) + ", …" * (len(names) > most)


def rows_named(rows: np.ndarray) -> str:
    if len(rows) <= 5:
        return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}"
    return f"{len(rows):,} rows, from row {rows[0]}"


def is_gap(text: str) -> bool:
    """Whether this marks a missing value among numbers."""
    return text in DOUBTFUL_GAPS or bool(_GAP.fullmatch(text))


def name_key(name: str) -> str:
    """What is left of a column's name without its letter case and spacing."""
    return re.sub(r"[\s_#-]+", "", unicodedata.normalize("NFKC", name).casefold())


def class_key(name: str) -> str:
    """What "Yes", "yes" and "YES." have in common, or "2" and "2.0"."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)\.$", "", key)


def usual_spellings(texts: np.ndarray) -> dict[str, str]:
    """The commonest spelling of each text that has several.

    There are none if letter case carries the meaning, as in an alphabet or in AA, Aa and aa.
    """
    usual: dict[str, str] = {}
    counts = pd.Series(texts, dtype=object).value_counts(sort=False)
    for text in counts.sort_values(ascending=False, kind="stable").index:
        usual.setdefault(class_key(text), text)
    changes = {t: usual[class_key(t)] for t in counts.index if usual[class_key(t)] != t}
    return {} if len(usual) == 1 or sum(len(text) == 1 for text in changes) > 4 else changes


def is_date(text: str) -> bool:
    return bool(_PLAIN_DATE.fullmatch(text) or _EITHER_WAY.fullmatch(text))


def dates(texts: Iterable[str], order: str) -> np.ndarray:
    """Each text as a date, or NaT. ``order``, "dmy" or "mdy", says what 01/02/2024 means."""

    def year_first(text: str) -> str | None:
        if not (parts := _EITHER_WAY.fullmatch(text)):
            return text if _PLAIN_DATE.fullmatch(text) else None
        first, _, second, year, clock = parts.groups()
        month, day = (second, first) if order == "dmy" else (first, second)
        century = "" if len(year) == 4 else "19" if year >= "69" else "20"  # as strptime has it
        return f"{century}{year}-{month:0>2}-{day:0>2}{clock}" if int(month) <= 12 else None

    found = pd.to_datetime([*map(year_first, texts)], format="mixed", errors="coerce", utc=True)
    return found.tz_localize(None).to_numpy("datetime64[us]")
