"""Choose the words of a free-text column that become features."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.tables.features.matrices import column_totals
from downslope.tables.features.summaries import Chosen, Totals, added_totals
from downslope.tables.features.words import word_buckets
from downslope.tables.labels import Labels
from downslope.tables.questions import Inquiry, Question

MOST_WORDS = 20_000

_MOST_COUNTED = 2**20


def common_words(name: str, n_rows: float, least: float) -> Inquiry[tuple[str, ...]]:
    """The commonest buckets that are in `least` rows but not in all, each named by a word in it."""
    (buckets, totals), (_, marks) = yield _counts(name, None)
    if len(buckets) > _MOST_COUNTED:
        # With new words in every row the count would grow with the rows, so a sample names the
        # words to count. Those that it misses are far too rare to be among the commonest.
        buckets, totals = yield Question(partial(_in_sample, name), added_totals)
        likely = buckets[np.argsort(totals, kind="stable")[-_MOST_COUNTED:]]
        (buckets, totals), (_, marks) = yield _counts(name, likely)
    # Words that always come together, as in "Los Angeles", have one total of random marks.
    distinct = np.unique(totals + 1j * marks, return_index=True)[1]
    useful = distinct[(totals[distinct] >= least) & (totals[distinct] < n_rows)]
    kept = buckets[useful[-MOST_WORDS:]]
    if not len(kept):
        return ()
    words = yield Question(
        partial(_first_words, name, kept), lambda a, b: b | a, lambda found: len(found) == len(kept)
    )
    return tuple(sorted(words.values()))


def _counts(name: str, only: NDArray[Any] | None) -> Question:
    """For each bucket, how many rows have it, and the total of those rows' marks."""

    def look(rows: Chosen) -> list[Totals]:
        labels, marked = rows.chunk.labels(name), rows.counts * (1 + rows.marks % 2**36)
        found = [_totals(labels, amounts) for amounts in (rows.counts, marked)]
        wanted = slice(None) if only is None else np.isin(found[0][0], only)
        return [(buckets[wanted], totals[wanted]) for buckets, totals in found]

    return Question(
        look, lambda a, b: list(map(added_totals, a, b)), lambda a: len(a[0][0]) > _MOST_COUNTED
    )


def _in_sample(name: str, rows: Chosen) -> Totals:
    return _totals(rows.chunk.labels(name), np.bincount(rows.picks, minlength=rows.chunk.n_rows))


def _totals(labels: Labels, amounts: NDArray[Any]) -> Totals:
    return column_totals(word_buckets(labels).matrix, np.append(labels.counts(amounts), 0))


def _first_words(name: str, wanted: NDArray[Any], rows: Chosen) -> dict[int, str]:
    found = word_buckets(rows.chunk.labels(name))
    positions = np.flatnonzero(np.isin(found.buckets, wanted))[::-1].tolist()
    return {int(found.buckets[position]): found.words[position] for position in positions}
