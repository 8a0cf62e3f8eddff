"""Column names: making them unique, and finding them as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from downslope.errors import DataError
from downslope.phrases import listed
from downslope.tables.labels import tidy


def name_key(name: str) -> str:
    """What all spellings of a name share: "Sale Price " is "sale_price"."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", tidy(name)).casefold())


def unnamed(position: int) -> str:
    """The name of a column that has none; `position` counts from 0."""
    return f"column{position + 1}"


def place_of(name: str) -> int:
    """The position, from 1, of a column that has no name."""
    return int(name.removeprefix("column"))


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"column\d+", name) is not None


def made_unique(names: Iterable[str]) -> list[str]:
    """The names, with " (2)", " (3)" and so on after repeats."""
    names = list(names)
    taken = set(names)
    repeats: dict[str, int] = {}
    unique = []
    for name in names:
        free = name
        while name in repeats and free in taken:
            repeats[name] += 1
            free = f"{name} ({repeats[name]})"
        repeats.setdefault(name, 1)
        taken.add(free)
        unique.append(free)
    return unique


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """The one name that is `wanted`, if need be ignoring letter case and stray spaces."""
    if wanted in names:
        return wanted
    key = name_key(wanted)
    alike = [name for name in names if name_key(name) == key]
    return alike[0] if len(alike) == 1 else None


def match_names(names: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """Each name, or the known name that it alone is a spelling of."""
    free = {name: name_key(name) for name in set(known).difference(names)}
    keys = {name: name_key(name) for name in set(names).difference(known)} if free else {}
    rivals = Counter([*free.values(), *keys.values()])
    by_key = {key: name for name, key in free.items() if rivals[key] == 2}
    return {name: by_key.get(keys[name], name) if name in keys else name for name in names}


def find_name(wanted: str, names: Collection[str], source: str, by_position: bool = True) -> str:
    """Like `match_name`, but also takes "last" or a position from 1, and raises DataError."""
    if (found := match_name(wanted, names)) is not None:
        return found
    if by_position and wanted == "last" and names:
        return list(names)[-1]
    if by_position and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return list(names)[int(wanted) - 1]
    raise no_such_column(wanted, names, source)


def split_names(given: Iterable[str], names: Collection[str]) -> list[str]:
    """The entries of an option, with "a,b" taken as two unless a column has that name."""
    return [
        part
        for entry in given
        for part in ([entry] if match_name(entry, names) else entry.split(","))
        if part.strip()
    ]


def no_such_column(wanted: str, names: Collection[str], source: str) -> DataError:
    by_key = {name_key(name): name for name in names}
    if names and all(map(is_unnamed, names)):
        advice = (
            f"It has no header row, so its columns are column1 to {list(names)[-1]}. "
            "If its first row does hold names, pass --header."
        )
    elif nearest := get_close_matches(name_key(wanted), by_key, n=1):
        advice = f"Did you mean {by_key[nearest[0]]!r}?"
    else:
        advice = f"Its columns are {listed(list(names), most=12)}."
    return DataError(f"{source} has no column {wanted!r}. {advice}")


def row_of(source: str, row: int) -> str:
    """Where a row stands, for a message; `row` counts from 0."""
    return f"row {row + 1:,} of {source}"
