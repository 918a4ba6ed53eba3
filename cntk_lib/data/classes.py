"""Labels that are text: which mark a missing label, and which spell the same class."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cntk_lib.data.spelling import DOUBTFUL_GAPS, is_gap, quoted, usual_spellings


def tidy_classes(
    texts: np.ndarray, missing: Sequence[str], exact: bool, source: str, notes: list[str]
) -> np.ndarray:
    """One spelling for each class, and None for no label. If ``exact``, each text is a class."""
    counts = Counter(texts)
    gaps = {text for text in counts if text in ("", *missing) or (is_gap(text) and not exact)}
    others = counts.keys() - gaps
    # Beside + or a single other class, as in None and Fraud, the mark is the second class.
    if doubtful := sorted(gaps & DOUBTFUL_GAPS - {*missing}, key=lambda t: (-counts[t], t)):
        mark = doubtful[0]
        if (mark == "-" and "+" in others) or (len(others) == 1 and mark != "NA"):
            gaps.remove(mark)
        elif counts[mark] >= 5 and (counts[mark] > len(texts) / 5 or mark in ("none", "Na")):
            raise ValueError(
                f"{source}: {counts[mark]:,} labels are {quoted(mark)}. If that is a class, give "
                f"--categorical labels; if it marks a gap, --missing {quoted(mark)}"
            )
    labelled = np.array([text for text in texts if text not in gaps], object)
    if changes := {} if exact else usual_spellings(labelled):
        pairs = [f"{quoted(odd)} as {quoted(usual)}" for odd, usual in changes.items()]
        notes.append(f"{source}: read {', '.join(pairs[:5])}{', …' * (len(pairs) > 5)}")
    return np.array([None if text in gaps else changes.get(text, text) for text in texts], object)
