"""Finish a column of text: find what is missing, and tell booleans, prose and ids apart."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.tables.labels import Labels, label_key, number_label
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.meaning.dates import date_text
from downslope.tables.meaning.drafts import Draft, Recipe, Settled, Survey
from downslope.tables.meaning.missing import COUNTRY_CODE, MISSING_ANYWHERE
from downslope.tables.meaning.pieces import Piece
from downslope.tables.questions import Inquiry, Question, distinct, first_entries, together
from downslope.tables.table import Column, Kind

FEW = 20

_MOST_COUNTRY_CODES, _MOST_SPELLINGS = 700, 2000
_DECIMAL = re.compile(r" *+[+-]?[0-9]*+\.[0-9]++ *+")
_BOOLEAN_WORDS = ({"true", "false", "t", "f"}, {"yes", "no", "y", "n"})


def text_column(
    column: Column, survey: Survey, n_rows: int, learned: bool, refine: bool
) -> Inquiry[Settled]:
    """A column as labels. If `refine`, a category may turn out to be some other kind of text."""
    name, missing = column.name, column.missing
    # Where 2.50 has become 2.5 in some chunks, it must not stay another label in the rest.
    respell = survey.has_bare_numbers and not learned
    if not learned:
        values = yield _spellings(lambda draft: _as_labels(draft.piece(name)), _MOST_COUNTRY_CODES)
        column = replace(column, na_is_label=_are_country_codes(values))
    blanks = MISSING_ANYWHERE - {"NA"} if column.na_is_label else MISSING_ANYWHERE

    def labels(draft: Draft) -> Labels:
        cells = _as_labels(draft.piece(name))
        if not blanks.isdisjoint(map(str.strip, cells.values)):
            cells = cells.without(np.array([v.strip() in blanks for v in cells.values], bool))
        cells = without_values(cells, missing)
        return cells.respelled(list(map(_as_number, cells.values))) if respell else cells

    n_missing, values = yield together(
        Question(lambda draft: int(np.count_nonzero(labels(draft).codes < 0))),
        _spellings(labels, _MOST_SPELLINGS),
    )
    column = replace(column, n_missing=n_missing)
    if refine and values:
        column = yield from _refined(column, labels, values, n_rows)
    return Settled(column, labels)


def without_values(labels: Labels, missing: Sequence[str]) -> Labels:
    """Empty the cells that hold one of `missing`, however it is spelled."""
    if not missing:
        return labels
    keys = set(map(label_key, missing))
    return labels.without(np.array([label_key(value) in keys for value in labels.values], bool))


def _as_labels(piece: Piece) -> Labels:
    if isinstance(piece.cells, Labels):
        return piece.cells
    labels = Labels.of_numbers(piece.cells)
    if piece.kind is Kind.DATE:
        return labels.respelled([date_text(float(value)) for value in labels.values])
    return labels


def _as_number(label: str) -> str:
    return number_label(float(label)) if _DECIMAL.fullmatch(label) else label


def _spellings(labels: Recipe, most: int) -> Question:
    """The distinct values, or a good many once they are more than `most`."""

    def look(draft: Draft) -> set[str]:
        values = labels(draft).values
        some = set(map(str.strip, values[: 2 * most]))
        return some if len(some) > most else set(map(str.strip, values))

    return Question(look, set.union, lambda values: len(values) > most)


def _are_country_codes(values: set[str]) -> bool:
    codes = values - (MISSING_ANYWHERE - {"NA"})
    few = 2 < len(codes) <= len(values) <= _MOST_COUNTRY_CODES
    return few and "NA" in codes and all(map(COUNTRY_CODE.fullmatch, codes))


def _refined(column: Column, labels: Recipe, values: set[str], n_rows: int) -> Inquiry[Column]:
    """`values` are all the distinct values, unless they are many."""
    n_distinct, n_present = len(values), min(MAX_LEVELS, n_rows - column.n_missing)
    if n_distinct <= FEW and any(set(map(label_key, values)) <= w for w in _BOOLEAN_WORDS):
        return replace(column, kind=Kind.BOOLEAN)
    if n_distinct > FEW:
        (words,) = yield first_entries(lambda draft: _mean_words(labels(draft).values), 1)
        if n_distinct > 100 and words >= 6:
            return replace(column, kind=Kind.TEXT)
        if n_distinct > _MOST_SPELLINGS:
            n_distinct = len((yield distinct(lambda d: _hashes(labels(d).values), MAX_LEVELS)))
        if n_distinct > n_present / 2 and words >= 2:
            return replace(column, kind=Kind.TEXT)
    return replace(column, is_id=n_distinct > max(2, 0.95 * n_present))


def _hashes(values: list[str]) -> NDArray[Any]:
    """Far smaller than the values, and the same in every process."""
    texts = map(str.encode, map(str.strip, values), repeat("utf-8"), repeat("surrogatepass"))
    return np.fromiter(map(zlib.crc32, texts), np.uint32, len(values))


def _mean_words(values: list[str]) -> list[float]:
    # Chinese and Japanese put no space between words, which are about two characters long.
    sample = values[:: 1 + len(values) // 500]
    counts = [len(v.split()) + len(re.findall("[぀-鿿]", v)) / 2 for v in sample]
    return [float(np.mean(counts))] if counts else []
