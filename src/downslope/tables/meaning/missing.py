"""The ways of writing "no value": words, and numbers such as -999."""

import re
from collections.abc import Sequence

import numpy as np

from downslope.tables.labels import Floats

MISSING_ANYWHERE = frozenset(
    {"", "?", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NaT", "<NA>", "\\N"}
    | {"NULL", "null", "Null"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# In lower case. Among labels these are labels: a house's "None" is not an unknown house.
MISSING_AMONG_VALUES = frozenset(
    {word.lower() for word in MISSING_ANYWHERE}
    | {
        "none",
        "nil",
        "missing",
        "unknown",
        "n.a.",
        "n.a",
        "-nan",
        "0000-00-00",
        "-",
        "--",
        "–",
        "—",
        ".",
        "..",
    }
)
INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))

COUNTRY_CODE = re.compile("[A-Z]{2}|APAC|EMEA|LATAM")
"""Among these, "NA" is Namibia or North America."""

_NINES = [10.0**digits - 1 for digits in range(2, 10)] + [99.9, 999.9, 9999.9, 99.99, 999.99]
_CODES = frozenset([*_NINES, *(-code for code in _NINES), -9.0, -200.0, -999.25, -32768.0])


def is_blank(text: str) -> bool:
    """Whether a cell would be missing in a column of numbers or dates."""
    return text.strip().lower() in MISSING_AMONG_VALUES


def number_range(pieces: Sequence[Floats]) -> tuple[float, float]:
    """The least and greatest number, or NaN twice if there is none."""
    low = np.fmin.reduce([np.fmin.reduce(piece) for piece in pieces])
    return float(low), float(np.fmax.reduce([np.fmax.reduce(piece) for piece in pieces]))


def find_codes(pieces: Sequence[Floats], low: float, high: float) -> list[float]:
    """Conventional codes that repeat far outside the other values, which span low to high."""
    suspects: list[float] = []
    # Peel off every conventional value at either end, since -9999 may hide -999.
    while ends := sorted({low, high} & _CODES):
        suspects += ends
        low, high = number_range([np.where(np.isin(p, suspects), np.nan, p) for p in pieces])
    if not suspects or not low < high:
        return []
    sample = np.unique(np.concatenate([p[(p >= low) & (p <= high)][:1000] for p in pieces]))
    step = float(np.diff(sample).mean()) if len(sample) > 1 else high - low
    counts = {code: sum(np.count_nonzero(p == code) for p in pieces) for code in suspects}
    n_cells = sum(map(len, pieces))
    return [
        code
        for code, count in counts.items()
        # A code as ordinary as 99 is more likely a real value where it is common.
        if count > 1
        and _is_far(code, low, high, step)
        and not (0 < code < 100 and 5 * count > n_cells)
    ]


def _is_far(code: float, low: float, high: float, step: float) -> bool:
    if code > 0:
        # A cap lies at the end of a long tail, so only a very wide gap marks a code.
        return code - high > 8 * (high - low)
    return low - code > (min(high - low, 5 * step) if low >= 0 else high - low)
