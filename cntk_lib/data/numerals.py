"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

import re
from collections.abc import Sequence

import numpy as np

_SPACERS = " '’\u00a0\u2009\u202f"


def _style(decimal: str, group: str) -> tuple[re.Pattern[str], dict[int, str | None]]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACERS}]\d{{3}})+)"
    pattern = rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+−]?\d+)?"
    plain = dict.fromkeys(map(ord, group + _SPACERS)) | {ord(decimal): ".", ord("−"): "-"}
    return re.compile(pattern), plain


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full-width characters
_QUANTITY = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−])?(?P<currency>[$€£¥₹])?\s?(?P<inner>[-+−])?"
    rf"(?P<digits>[\d.,][\d.,{_SPACERS}]{{0,40}}(?:[eE][-+]?\d+)?)(?P<after>-)?"
    r"(?P<unit>(?:[^\W\d]|[%‰°$€£¥₹℃/])[^\d\s()]{0,9})?(?(open)\))"
)


def parse(texts: Sequence[str], decimal: str) -> np.ndarray:
    """The value of each text, or NaN where it is not a finite number with this decimal mark."""
    pattern, plain = _STYLES[decimal]
    found = (float(t.translate(plain)) if pattern.fullmatch(t) else np.nan for t in texts)
    values = np.fromiter(found, float, len(texts))
    return np.where(np.isfinite(values), values, np.nan)


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern, _ in _STYLES.values())


def decimal_mark(texts: Sequence[str]) -> tuple[str | None, list[str]]:
    """The mark that reads the most texts. In a tie, None and those that read both ways."""
    marked = [text for text in texts if "." in text or "," in text]
    points, commas = parse(marked, "."), parse(marked, ",")
    if lead := np.isfinite(points).sum() - np.isfinite(commas).sum():
        return "." if lead > 0 else ",", []
    return None, [marked[k] for k in np.flatnonzero(np.abs(points - commas) > 0)]


def without_unit(text: str) -> tuple[str, str]:
    """A plainly written number and its unit, from "39.1 mm", "-$5", "(200)" or "200-".

    Any other text comes back as it is, with no unit.
    """
    if is_number(text) or not (parts := _QUANTITY.fullmatch(text.translate(_NARROW))):
        return text, ""
    signs = [sign for sign in parts.group("open", "sign", "inner", "after") if sign]
    digits = parts["digits"].strip()
    if len(signs) > 1 or not is_number(digits):
        return text, ""
    minus = "-" if signs and signs != ["+"] else ""
    return minus + digits, (parts["currency"] or "") + (parts["unit"] or "")
