"""Numbers as people write them: with a decimal point or comma, grouped digits, and a unit."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

_SPACERS = " '’\u00a0\u2009\u202f"
_OTHER = {".": ",", ",": "."}
_QUANTITY = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−])?(?P<currency>[$€£¥₹])?\s?(?P<inner>[-+−])?"
    rf"(?P<digits>[\d.,][\d.,{_SPACERS}]{{0,40}}(?:[eE][-+]?\d+)?)(?P<after>-)?"
    r"(?P<unit>(?:[^\W\d]|[%‰°$€£¥₹/])[^\d\s()]{0,9})?(?(open)\))"
)


def _style(decimal: str, group: str) -> tuple[re.Pattern[str], dict[int, str | None]]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACERS}]\d{{3}})+)"
    pattern = rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+−]?\d+)?"
    plain = dict.fromkeys(map(ord, group + _SPACERS)) | {ord(decimal): ".", ord("−"): "-"}
    return re.compile(pattern), plain


_STYLES = {decimal: _style(decimal, group) for decimal, group in _OTHER.items()}


def parse(texts: Iterable[str], decimal: str) -> np.ndarray:
    """The value of each text, or NaN where it is not a finite number with this decimal mark."""
    (pattern, plain), group = _STYLES[decimal], _OTHER[decimal]

    def value(text: str) -> float:
        if group not in text and "_" not in text:  # most numbers need no pattern, which is slow
            try:
                return float(text.replace(",", "."))
            except ValueError:
                pass
        return float(text.translate(plain)) if pattern.fullmatch(text) else math.nan

    values = np.fromiter(map(value, texts), float)
    return np.where(np.isfinite(values), values, np.nan)


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern, _ in _STYLES.values())


def without_unit(text: str) -> tuple[str, str]:
    """The number and the unit in "39.1 mm", "-$5", "(200)" or "200-". Other text has no unit."""
    if is_number(text) or not (parts := _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text))):
        return text, ""
    signs = [sign for sign in parts.group("open", "sign", "inner", "after") if sign]
    if len(signs) > 1 or not is_number(digits := parts["digits"].strip()):
        return text, ""
    minus = "-" if signs and signs != ["+"] else ""
    return minus + digits, (parts["currency"] or "") + (parts["unit"] or "")
