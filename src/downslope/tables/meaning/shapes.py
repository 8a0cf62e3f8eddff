"""Read many values at once by their shape: "12.50 kg" and "31.75 kg" are both "99.99 kg".

A column of numbers or dates has few shapes, however many values. Each shape is matched once, and
says where the digits stand in all of its values.
"""

from collections.abc import Iterator

import numpy as np

from downslope.arrays import Indices
from downslope.tables.labels import FULL_WIDTH, Labels

_LOOK_ALIKES = FULL_WIDTH | str.maketrans("\xa0\u2009\u202f\u3000\t\0−–’", "      --'")
_NINES = str.maketrans("012345678", "9" * 9)
_JOINT = "\x1f"


def by_shape(values: list[str]) -> Iterator[tuple[str, Indices, list[str]]]:
    """Each shape, with the positions of its values and those values in plain characters."""
    joined = _JOINT.join(values)
    if joined.count(_JOINT) >= len(values):
        joined = _JOINT.join(value.replace(_JOINT, "?") for value in values)
    plain = joined.translate(_LOOK_ALIKES)
    texts = np.array(plain.split(_JOINT), object)
    shapes = Labels.of(plain.translate(_NINES).split(_JOINT))
    groups = np.split(np.argsort(shapes.codes, kind="stable"), np.cumsum(shapes.counts())[:-1])
    for shape, positions in zip(shapes.values, groups, strict=True):
        yield shape, positions, texts[positions].tolist()
