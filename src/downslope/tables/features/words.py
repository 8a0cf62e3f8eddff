"""Free text as hashed words. Saved models depend on what a word is and on how it hashes."""

import re
import unicodedata
import zlib
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from downslope.tables.features.matrices import csr
from downslope.tables.labels import Labels

N_BUCKETS = 2**24

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han characters, each taken as a word
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0e7f"  # Indic and Thai marks, which `\w` leaves out
_WORD = rf"\n|[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]+|[{_VOWEL_SIGNS}]+)+"
_ASCII_WORD = "[a-z0-9]+|\n"  # the same words, found several times faster


class WordBuckets(NamedTuple):
    """A row for each distinct text and then an empty one; and the words, with their buckets."""

    matrix: Any
    words: list[str]
    buckets: NDArray[np.int64]


_remembered: WeakKeyDictionary[Labels, WordBuckets] = WeakKeyDictionary()


def bucket_of(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace")) % N_BUCKETS


def word_buckets(labels: Labels) -> WordBuckets:
    """Which buckets each text has a word in. This is remembered, since every fold needs it."""
    if labels not in _remembered:
        _remembered[labels] = _split(labels.values)
    return _remembered[labels]


def _split(texts: list[str]) -> WordBuckets:
    joined = "".join(f"\n{text.replace(chr(10), ' ')}" for text in [*texts, ""])
    plain = unicodedata.normalize("NFKC", joined).casefold()
    tokens = Labels.of(re.findall(_ASCII_WORD if plain.isascii() else _WORD, plain))
    buckets = np.array([bucket_of(word) for word in tokens.values])
    is_break = tokens.codes == 0  # the first token is a line break
    lengths = np.diff(np.flatnonzero(is_break), append=len(is_break)) - 1
    columns = buckets[tokens.codes[~is_break]]
    matrix = csr(lengths, columns, np.ones(len(columns)), N_BUCKETS)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return WordBuckets(matrix, tokens.values[1:], buckets[1:])
