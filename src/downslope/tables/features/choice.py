"""Feature options, checked against a table and put in terms of its columns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from downslope.errors import OptionError
from downslope.tables.limits import MAX_KNOTS
from downslope.tables.names import find_name, match_name, split_names
from downslope.tables.options import FeatureOptions
from downslope.tables.table import Kind, Table

_CURVED_KINDS = (Kind.NUMBER, Kind.DATE, Kind.TIME)


@dataclass(frozen=True)
class Choice:
    """The columns to use, in the table's order, and what to do with them.

    Attributes:
        ids: Columns that are left out because they only tell rows apart.
        knots: How many knots each column with splines has, or None for the usual number.
    """

    used: list[str]
    ids: list[str]
    logged: list[str]
    knots: dict[str, int | None]
    pairs: list[tuple[str, str]]


def choose(table: Table, options: FeatureOptions, exclude: Iterable[str]) -> Choice:
    def find(entries: Iterable[str]) -> list[str]:
        names = split_names(entries, table.columns)
        return [find_name(name, table.columns, table.source) for name in names]

    excluded, asked, logged = set(exclude), find(options.features), find(options.log)
    for name in excluded.intersection(asked):
        raise OptionError(f"--features names {name!r}, which is the target or has another role.")
    dropped = excluded.union(find(options.drop))
    offered = [name for name in table.columns if name not in dropped]
    if wanted := set(asked):
        offered = [name for name in offered if name in wanted]
    everywhere, knots = _knots(table, options.splines)
    pairs = [_pair(table, entry) for entry in split_names(options.interact, table.columns)]
    paired = [name for pair in pairs for name in pair]

    _check(table, "--log", logged, offered, (Kind.NUMBER,))
    _check(table, "--splines", knots, offered, _CURVED_KINDS)
    _check(table, "--interact", paired, offered, tuple(Kind))
    named = {*asked, *logged, *knots, *paired}
    ids = [name for name in offered if table.columns[name].is_id and name not in named]
    if len(ids) == len(offered):  # what numbers the rows of a lone series is its x
        ids = [name for name in ids if table.columns[name].kind is not Kind.NUMBER]
    unused = set(ids)
    used = [table.find(name) for name in offered if name not in unused]
    for count in everywhere:
        knots = {name: count for name in used if table.columns[name].kind is Kind.NUMBER} | knots
    unique_pairs = {frozenset(pair): pair for pair in pairs}
    return Choice(used, ids, logged, knots, list(unique_pairs.values()))


def _check(
    table: Table, flag: str, names: Iterable[str], offered: list[str], kinds: tuple[Kind, ...]
) -> None:
    for name in names:
        if name not in offered:
            raise OptionError(f"{flag} names {name!r}, which is not among the features.")
        if (kind := table.columns[table.find(name)].kind) not in kinds:
            raise OptionError(f"{flag} needs numbers, but {name!r} is a {kind} column.")


def _knots(table: Table, entries: Iterable[str]) -> tuple[list[int | None], dict[str, int | None]]:
    """The counts of knots asked for every number column, and for single columns."""
    everywhere: list[int | None] = []
    by_column: dict[str, int | None] = {}
    for entry in split_names(entries, table.columns):
        name, count = entry, None
        if not match_name(entry, table.columns):
            before, _, after = entry.rpartition("=")
            if after.strip().isdecimal():
                name, count = before or "all", int(after)
        if count is not None and not 2 <= count <= MAX_KNOTS:
            raise OptionError(f"--splines takes 2 to {MAX_KNOTS:,} knots, not {count:,}.")
        if name == "all" and (count or name not in table.columns):
            everywhere = [count]
        else:
            by_column[find_name(name, table.columns, table.source)] = count
    return everywhere, by_column


def _pair(table: Table, entry: str) -> tuple[str, str]:
    cuts = [(entry[:i], entry[i + 1 :]) for i, letter in enumerate(entry) if letter == ":"]
    if not cuts:
        raise OptionError(f"--interact takes two columns as A:B, not {entry!r}.")
    # A name may have a colon of its own.
    cut = max(cuts, key=lambda cut: sum(bool(match_name(side, table.columns)) for side in cut))
    left, right = (find_name(side, table.columns, table.source) for side in cut)
    if left == right:
        raise OptionError(f"--interact {entry} names one column twice. Use --degree or --splines.")
    return left, right
