"""From a source to a table: gather the pieces of every shard, then settle each column."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.phrases import listed
from downslope.progress import ProgressBar, report_reading
from downslope.rows.shelves import Drawers, Place, Shelf
from downslope.tables.gather import Gathered, Gatherer
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.meaning.drafts import Draft, Recipe, Settled, Survey
from downslope.tables.meaning.kinds import known_column, new_column
from downslope.tables.meaning.text import text_column
from downslope.tables.names import find_name, is_unnamed, place_of, split_names
from downslope.tables.options import ReadOptions
from downslope.tables.questions import Inquiry, Question, ask, inquire
from downslope.tables.sources import shards_of
from downslope.tables.table import Chunk, Column, Kind, Table


def read_table(
    source: Any,
    options: ReadOptions | None = None,
    expected: Iterable[Column] = (),
    optional: Iterable[Column] = (),
    place: Place | None = None,
    *,
    named: Iterable[str] = (),
) -> Table:
    """Parse a table, and decide what each column is.

    Args:
        source: A path, a glob, a list of either, "-" for standard input, a data frame, or a
            dictionary of columns.
        expected: Columns of an earlier table. Each must be here, and is read under that name and
            as that kind, by this source's own conventions.
        optional: The same, for columns that may be absent.
        place: Where the rows are read and kept. By default, in this process.
        named: What will be given to `Table.find`, so that a mistyped name can end the read early.
    """
    place, expected = place or Place(), list(expected)
    known = {column.name: column for column in (*optional, *expected)}
    needed = tuple(column.name for column in expected)
    gatherer = Gatherer(options or ReadOptions(), known, needed, tuple(map(str, named)))
    label, shards = shards_of(source, place)
    if len(shards) > 1:
        gatherer.names = place.run(gatherer.first_names, shards[0])
    with ProgressBar():
        pieces, gathered = place.fill(gatherer.pieces, shards, _shard_counter(len(shards)))
    table = _settled_table(label, pieces, gathered, gatherer)
    gatherer.check_expected(table.columns, label)
    for name in known.keys() & table.columns.keys():
        table.find(name)
    if not known:
        _refuse_totals(table)
    return table


def _shard_counter(n_shards: int) -> Callable[[Gathered], None]:
    began, sizes = time.monotonic(), []

    def count(found: Gathered) -> None:
        sizes.append(sum(found.sizes))
        report_reading(sum(sizes), len(sizes) / n_shards, time.monotonic() - began)

    return count


def _settled_table(
    source: str, pieces: Shelf[Drawers], gathered: list[Gathered], gatherer: Gatherer
) -> Table:
    bounds = list(accumulate((size for found in gathered for size in found.sizes), initial=0))
    if not bounds[-1]:
        raise DataError(f"{source} has no rows of data.")
    surveys = _merged_surveys([found for found in gathered if found.sizes])
    _apply_options(source, surveys, gatherer.options)
    known = gatherer.known
    names = [n for n, s in surveys.items() if n in known or not (s.is_empty and is_unnamed(n))]
    blanks = _blank_drafts(gathered)
    inquiries = (_settle(name, surveys[name], bounds, gatherer) for name in names)
    settled = inquire(pieces.map(_draft, blanks), inquiries, min(bounds[-1], MAX_LEVELS))

    columns = {column.name: column for column, _ in settled}
    if columns and not known and all(map(is_unnamed, columns)):
        width = place_of(list(columns)[-1])
        columns = {name: replace(c, table_width=width) for name, c in columns.items()}
    recipes = {column.name: recipe for column, recipe in settled if recipe}
    chunks = pieces.drain().map(_draft, blanks).map(partial(_finished, recipes)).keep()
    notes = tuple(note for found in gathered for note in found.notes)
    return Table(source, columns, chunks, tuple(bounds), notes)


def _merged_surveys(gathered: list[Gathered]) -> dict[str, Survey]:
    """Files read together may differ only by empty columns that have no name."""
    first, *others = gathered
    surveys = first.surveys
    for found in others:
        differing = surveys.keys() ^ found.surveys.keys()
        for name, survey in found.surveys.items():
            surveys.setdefault(name, Survey()).merge(survey)
        if not all(is_unnamed(name) and surveys[name].is_empty for name in differing):
            names = listed([name for name in surveys if name in differing])
            if found.source == first.source:
                raise DataError(f"Only some partitions of {found.source} have {names}.")
            raise DataError(
                f"{found.source} and {first.source} are read as one table, but only one of "
                f"them has {names}."
            )
    return surveys


def _apply_options(source: str, surveys: dict[str, Survey], options: ReadOptions) -> None:
    """Find the columns that the options name, and mark those that are to be categories."""
    for entry in options.missing:
        if (column := entry.rpartition("=")[0]).strip("<>!"):
            find_name(column, surveys, source, by_position=False)
    for name in split_names(options.categorical, surveys):
        surveys[find_name(name, surveys, source)].is_categorical = True


def _blank_drafts(gathered: list[Gathered]) -> list[Draft]:
    """Where each chunk stands, and what its file proves. A frame's partitions are one file."""
    proved: dict[str, frozenset[str]] = {}
    for found in gathered:
        proved[found.source] = proved.get(found.source, frozenset()) | found.conventions
    drafts: list[Draft] = []
    start = source_start = 0
    for found in gathered:
        if drafts and drafts[-1].source != found.source:
            source_start = 0
        file = proved[found.source], found.point_is_usual
        for size in found.sizes:
            drafts.append(Draft(start, size, found.source, source_start, {}, *file))
            start, source_start = start + size, source_start + size
    return drafts


def _draft(pieces: Mapping[str, Any], blank: Draft) -> Draft:
    return replace(blank, cells=pieces)


def _settle(name: str, survey: Survey, bounds: list[int], gatherer: Gatherer) -> Inquiry[Settled]:
    missing, detect_codes = gatherer.missing(name), not gatherer.options.keep_codes
    if name in gatherer.known:
        column = gatherer.known[name]
        column = replace(column, missing=missing, decisions=(), codes_found=(), is_id=False)
        return known_column(column, survey, bounds[-1], detect_codes)
    if survey.is_categorical and Kind.SPARSE not in survey.kinds:
        column = Column(name, Kind.CATEGORY, missing)
        return text_column(column, survey, bounds[-1], learned=False, refine=False)
    return new_column(name, missing, survey, bounds, detect_codes)


def _finished(recipes: dict[str, Recipe], draft: Draft) -> Chunk:
    cells = Drawers((name, recipe(draft)) for name, recipe in recipes.items())
    return Chunk(draft.start, draft.n_rows, draft.source, draft.source_start, cells)


def _refuse_totals(table: Table) -> None:
    """A row of totals under a label that is not known for one would ruin a fit without a sign."""
    numbers = (c for c in table.columns.values() if c.kind is Kind.NUMBER and not c.problem)
    highs = {column.name: column.high for column in numbers if column.high and column.high > 0}

    def last_row(chunk: Chunk) -> tuple[str, str, list[str]]:
        highest = [name for name, high in highs.items() if chunk.numbers(name)[-1] == high]
        return chunk.source, chunk.where(chunk.n_rows - 1), highest

    def terms_and_shares(chunk: Chunk) -> Any:
        columns = ((chunk.numbers(name), highs[name]) for name in suspects)
        sums = [(np.count_nonzero(cells > 0), np.nansum(cells / high)) for cells, high in columns]
        return np.array(sums) if chunk.source == source else np.zeros((len(suspects), 2))

    source, where, suspects = table.chunks.map(last_row)[-1]
    if len(suspects) < 2:
        return
    with np.errstate(over="ignore", invalid="ignore"):
        terms, shares = ask(table.chunks, Question(terms_and_shares)).T
    summed = [suspects[i] for i in np.flatnonzero((terms > 10) & (abs(shares - 2) < 1e-6))]
    if len(summed) > 1:
        raise DataError(
            f"The last row, {where}, holds the totals of {listed(summed)}. Delete it, or label it "
            "'Total'."
        )
