"""Text cells as dictionary codes, and when two spellings are the same label."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Codes, Floats, Mask

MISSING = -1
"""The code of an empty cell."""
UNKNOWN = -2
"""The code of a label that is not among those asked for."""

TRUTH = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "1": 1.0}
TRUTH |= {"false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0, "0": 0.0}

_WHOLE_NUMBER = re.compile(r"(-?)(?:0(?=[0-9]))*+([0-9]++)(?:\.0{1,2}|,0{1,2}|\.0{4,})?")
FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TYPOGRAPHY = FULL_WIDTH | str.maketrans("‘’“”–—−", "''\"\"---")
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))


def tidy(text: str) -> str:
    """The text without stray spaces or invisible marks, its accents composed."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def label_key(text: str) -> str:
    """What all spellings of a label share: "Red. " is "red", and "020" and "20.0" are "20"."""
    key = tidy(text if text.isascii() else text.translate(_TYPOGRAPHY)).casefold()
    key = key.removesuffix(".") or key
    whole = _WHOLE_NUMBER.fullmatch(key)
    return whole[1] + whole[2] if whole else key


def number_label(value: float) -> str:
    """The shortest text that reads back as `value`, with no ".0"."""
    return repr(float(value) + 0.0).removesuffix(".0")


def number_in(label: str) -> float | None:
    """The finite number that a label spells plainly, with either decimal mark."""
    if re.match(r"[^1-9]*+[1-9][0-9]*+,[0-9]{3}$", label):
        return None  # 1,000 may be one or a thousand
    try:
        value = float(label.replace(",", "."))
    except ValueError:
        return None
    return value if np.isfinite(value) else None


def in_natural_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then other labels alphabetically."""

    def place(label: str) -> tuple[bool, float, str]:
        value = number_in(label)
        return value is None, value or 0.0, label.casefold()

    return sorted(labels, key=place)


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of text: row i holds `values[codes[i]]`, or nothing where the code is MISSING.

    No two values are equal.
    """

    codes: NDArray[np.signedinteger[Any]]
    values: list[str]

    @classmethod
    def of(cls, cells: Sequence[Any] | NDArray[Any]) -> Labels:
        """Encode cells that are text, or None where missing."""
        seen: defaultdict[Any, int] = defaultdict(count().__next__)
        seen[None] = MISSING
        codes = np.fromiter(map(seen.__getitem__, cells), np.int32, len(cells))
        return cls(codes, list(seen)[1:])

    @classmethod
    def of_numbers(cls, numbers: Floats) -> Labels:
        present = ~np.isnan(numbers)
        values, inverse = np.unique(numbers[present], return_inverse=True)
        codes = np.full(len(numbers), MISSING, np.int32)
        codes[present] = inverse
        return cls(codes, [number_label(value) for value in values.tolist()])

    def respelled(self, values: list[str]) -> Labels:
        """The same rows with new text for each value, which may be the same for several."""
        merged = Labels.of(values)
        is_same = len(merged.values) == len(values)
        return Labels(self.codes if is_same else self.spread(merged.codes, MISSING), merged.values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Mask | slice) -> Labels:
        """The chosen rows, with only the values that they hold."""
        part = Labels(self.codes[rows], self.values)
        return part.without(part.counts() == 0)

    def __reduce__(self) -> Any:
        return Labels, (self.codes, self.values)

    @cached_property
    def keys(self) -> list[str]:
        return [label_key(value) for value in self.values]

    def counts(self, weights: Floats | None = None) -> NDArray[Any]:
        """How many rows, or how much weight, each value has."""
        return np.bincount(self.codes + 1, weights, minlength=len(self.values) + 1)[1:]

    def spread(self, by_value: NDArray[Any], missing: float) -> NDArray[Any]:
        """One entry a row, from one entry a value."""
        return np.append(by_value, np.array([missing], by_value.dtype)).take(self.codes)

    def without(self, unwanted: Mask) -> Labels:
        """The same rows, empty where they held an unwanted value."""
        if not unwanted.any():
            return self
        renumbered = np.where(unwanted, MISSING, np.cumsum(~unwanted) - 1).astype(np.int32)
        kept = [self.values[i] for i in np.flatnonzero(~unwanted).tolist()]
        return Labels(self.spread(renumbered, MISSING), kept)


class LabelIndex:
    """Finds labels in a list, however they are spelled."""

    def __init__(self, labels: Sequence[str]) -> None:
        keys = list(map(label_key, labels))
        self._by_key = {key: position for position, key in enumerate(keys)}
        self._by_spelling = {s: self._by_key[key] for s, key in zip(labels, keys, strict=True)}

    @cached_property
    def _by_number(self) -> dict[float | None, int]:
        # A second chance, for 2.50 against 2.5 and for true against yes or 1.
        yes_or_no = self._by_key.keys() <= TRUTH.keys()
        read = TRUTH.get if yes_or_no else number_in
        return {read(key): position for key, position in self._by_key.items()}

    def _position(self, label: str) -> int:
        if label in self._by_spelling:
            return self._by_spelling[label]
        if (key := label_key(label)) in self._by_key:
            return self._by_key[key]
        number = TRUTH.get(key) if len(self._by_key) <= 2 and key in TRUTH else number_in(key)
        return UNKNOWN if number is None else self._by_number.get(number, UNKNOWN)

    def positions(self, labels: Labels) -> Codes:
        """Each distinct value's position in the list, or UNKNOWN."""
        return np.array(list(map(self._position, labels.values)), np.int32)

    def codes(self, labels: Labels) -> Codes:
        """Each row's position in the list, or MISSING, or UNKNOWN."""
        return labels.spread(self.positions(labels), MISSING)


class LabelTally:
    """Adds up rows by label over any number of chunks. Spellings of one label count together."""

    def __init__(self, by_spelling: Counter[str]) -> None:
        self._by_spelling = by_spelling

    @classmethod
    def of(cls, labels: Labels, weights: NDArray[Any] | None = None) -> LabelTally:
        amounts = labels.counts(weights).tolist()
        return cls(Counter(dict(compress(zip(labels.values, amounts, strict=True), amounts))))

    def __len__(self) -> int:
        """How many spellings there are."""
        return len(self._by_spelling)

    def merge(self, later: LabelTally) -> LabelTally:
        self._by_spelling.update(later._by_spelling)
        return self

    @property
    def spellings(self) -> list[list[str]]:
        """Those of each label."""
        by_key = defaultdict(list)
        for spelling in self._by_spelling:
            by_key[label_key(spelling)].append(spelling)
        return list(by_key.values())

    def totals(self) -> dict[str, float]:
        """The total of each label, under its commonest spelling."""
        amount = self._by_spelling.__getitem__
        return {
            tidy(min(spellings, key=lambda s: (-amount(s), s))): sum(map(amount, spellings))
            for spellings in self.spellings
        }
