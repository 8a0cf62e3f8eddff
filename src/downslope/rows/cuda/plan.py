"""How threads share out a part's rows and columns. The choices decide only speed."""

from __future__ import annotations

from functools import cache
from typing import Any

import cupy

from downslope.rows.cuda.part import Part

THREADS, WARP = 128, 32
# A thread keeps a sum for each score in its registers, so more are taken a group at a time.
MOST_SCORES = 16
_REGISTERS_PER_PROCESSOR = 2**16


def plan(part: Part, n_scores: int = 1, **others: Any) -> dict[str, Any]:
    """The constants that kernels are compiled with. Few are chosen from, so few are compiled.

    LANES threads score a row together, each for ROWS rows and STRIDES columns at once, which makes
    a TILE. Then a TEAM of threads shares out the columns, each taking COLUMNS for DEPTH rows at
    once. The next tile is asked for in steps of FETCH bytes.
    """
    numbers, is_many = part.numbers, n_scores > 3
    width = 0 if numbers is None else numbers.shape[1]
    entries = 0 if part.sparse is None else len(part.sparse[0]) // max(1, part.n_rows)
    by_column = bool(width > 1 and abs(numbers.strides[0]) < abs(numbers.strides[1]))
    across = entries if by_column else max(width, entries)
    lanes = 1 if across <= 4 else 4 if across <= 24 or is_many else 16
    team = 1 if width <= 2 else 4 if width <= 8 else 16 if width <= 32 or by_column else 64
    rows = 1 if by_column or (is_many and lanes == 1) else 2 if is_many else 4
    rows = 8 if lanes == 16 and n_scores == 1 else rows
    lanes, team = min(lanes, WARP), min(team, THREADS)
    return {
        "THREADS": THREADS,
        "WARP": WARP,
        "REGISTERS": 168 if is_many else 128 if lanes == 16 else 64,
        "N_SCORES": n_scores,
        "LANES": lanes,
        "ROWS": rows,
        "STRIDES": 2 if is_many else 4,
        "TILE": THREADS // lanes * rows,
        "TEAM": team,
        "COLUMNS": 2 if width > 1 else 1,
        "DEPTH": 2 if is_many else 4,
        "BY_COLUMN": by_column,
        "FETCH": 128 if width and numbers.flags.c_contiguous else 0,
        "SQUARES": False,
    } | others


def count_blocks(chosen: dict[str, Any], n_tiles: int) -> int:
    """As many as the card runs at once, or as there are tiles."""
    at_once = _REGISTERS_PER_PROCESSOR // (chosen["REGISTERS"] * chosen["THREADS"])
    return int(max(1, min(n_tiles, at_once * count_processors(cupy.cuda.Device().id))))


@cache
def count_processors(gpu: int) -> int:
    return int(cupy.cuda.Device(gpu).attributes["MultiProcessorCount"])
