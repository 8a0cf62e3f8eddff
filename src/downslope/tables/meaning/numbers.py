"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (30), 45 %, 7 kg, 1.2k."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats

CURRENCY = r"(?:US|[ACR])?[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY"
# Without a space before it, only a known unit counts: "1A" and "2nd" are labels. So is "1. Low".
UNITS = r"%|°[CF]?|[kmµ]?g|[kcm]?m[²³]?|m?[sl]|min|h|lbs?|ft|mph|km/h|k?Hz|k?Wh?|[kKMG]B|hp|cc"

_DIGITS = {
    ".": r"(?:9+|9{1,3}(?P<group>[, '])(?:9{2,3}(?P=group))*999)(?:\.9*)?|\.9+",
    ",": r"(?:9+|9{1,3}(?P<group>[. '])(?:999(?P=group))*999)(?:,9+)?|,9+",
}
_PATTERNS = {
    mark: re.compile(
        rf"\s*(?P<open>\()?(?P<sign>[+-])? ?(?:(?P<currency>{CURRENCY}) *)?"
        rf"(?(open)|(?P<late_open>\()?)(?P<late_sign>-)?(?P<digits>(?:{digits})(?:[eE][+-]?9+)?)"
        rf"(?P<end_sign>-)?(?: ?(?P<unit>{CURRENCY}|{UNITS})|(?<!\.) (?P<word>[^\W\d_]{{1,12}}))?"
        r"(?(open)\)|(?(late_open)\)))\s*"
    )
    for mark, digits in _DIGITS.items()
}
_POWERS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_ABBREVIATED = re.compile(
    rf"(?P<start>\s*[(+−-]?(?:(?P<before>{CURRENCY}) ?-?)?[0-9]+(?P<fraction>[.,][0-9]+)*)"
    rf"(?P<size>{'|'.join(_POWERS)})(?P<end>(?: ?(?P<after>{CURRENCY}))?\)?\s*)"
)
_MANY = 20
_SIGNS = ("open", "late_open", "sign", "late_sign", "end_sign")


class NumberShape(NamedTuple):
    digits: slice
    group: str
    negative: bool
    unit: str


@lru_cache(maxsize=4096)
def number_shape(shape: str, decimal: str) -> NumberShape | None:
    """How to read values of this shape with this decimal mark, if they are numbers."""
    match = _PATTERNS[decimal].fullmatch(shape)
    if not match:
        return None
    signs = [match[name] for name in _SIGNS if match[name]]
    if len(signs) > 1:
        return None
    unit = (match["currency"] or "") + (match["unit"] or match["word"] or "")
    negative = bool(signs) and signs != ["+"]
    return NumberShape(slice(*match.span("digits")), match["group"] or "", negative, unit)


def read_numbers(texts: list[str], shape: NumberShape, decimal: str) -> Floats:
    """The values of texts that share a shape, with NaN for any that cannot be read so."""
    digits = shape.digits
    if digits.stop - digits.start < len(texts[0]):
        texts = [text[digits] for text in texts]
    if shape.group or decimal == ",":
        texts = "\n".join(texts).replace(shape.group, "").replace(",", ".").split("\n")
    numbers = np.array(texts, np.float64)
    if shape.group:
        numbers[numbers < 1000] = np.nan  # 0,125 has no thousands separator
    return -numbers if shape.negative else numbers


def n_abbreviated(texts: list[str]) -> int:
    return sum(map(bool, map(_ABBREVIATED.fullmatch, texts)))


def written_out(texts: list[str], are_numbers: bool) -> list[str]:
    """The texts with 1.2k as 1.2e3, or the same list if nothing shows that such cells are numbers.

    "4K" and "2B" may be labels, unless others have a fraction, a currency or a small k, or there
    are many thousands.
    """
    joined = "".join(texts)
    if not any(size in joined for size in _POWERS) or not re.search("[0-9][kKMBb]", joined):
        return texts
    matches = list(map(_ABBREVIATED.fullmatch, texts))
    found = list(filter(None, matches))
    are_numbers |= any(
        m["fraction"] or m["before"] or m["after"] or m["size"] == "k" for m in found
    )
    are_numbers |= sum(match["size"] == "K" for match in found) > _MANY
    if not (found and are_numbers):
        return texts
    pairs = zip(matches, texts, strict=True)
    return [m["start"] + _POWERS[m["size"]] + m["end"] if m else text for m, text in pairs]


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY, unit) is not None
