"""From flat keywords to records of options, and how messages speak of them.

Messages are written, and saved, with flags. A Python caller sees them `worded` with keywords.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, TypeVar

from downslope.checks import is_finite
from downslope.errors import DataError, OptionError

Record = TypeVar("Record")

# Fields named as scikit-learn names them, and what tables and commands call them.
RENAMED = {"max_iter": "epochs", "random_state": "seed"}
# Flags that are methods of a model in Python.
_METHODS = {"model": "save", "report": "report"}
_SWITCHES = {"balance_classes", "day_first", "early_stopping", "header", "keep_codes"}
_SWITCHES |= {"log_target", "positive"}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_FLAG = re.compile(
    rf"""(?x)
    (?<!\w) (?: {_QUOTED} | `[^`]*` )  # the user's own text, or a whole command: left alone
    | (?<![^\s(]) -- (?!output) (?P<name>[a-z][a-z0-9-]+) (?! [\w-] | \.\w )
    (?: \ (?P<literal> \d+(?:\.\d+)?\b | {_QUOTED} )
      | \ (?P<choice> [.,] | (?: auto|none|classical|robust|ridge|elastic-net
                               | squared|poisson|gamma|tweedie|huber|quantile )\b )
      | (?P<is> \ is\  | \ must\  )
    )?"""
)

on_command_line = ContextVar("on_command_line", default=False)


def deal(keywords: Mapping[str, Any], records: Collection[Any]) -> list[Any]:
    """One of each record, filled with those of the flat keywords that it declares."""
    _refuse_unknown(keywords := renamed(keywords), records)
    return [_filled(record, keywords) for record in records]


def keywords_of(record: Any) -> dict[str, str]:
    """A record's field names, by the keywords that set them."""
    return {RENAMED.get(field.name, field.name): field.name for field in fields(record)}


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def worded(message: str) -> str:
    """The message with `drop=` for `--drop`, unless a command is running."""
    return message if on_command_line.get() else _FLAG.sub(_as_keyword, message)


@contextmanager
def errors_worded() -> Iterator[None]:
    try:
        yield
    except (DataError, OptionError) as error:
        if type(error) in (DataError, OptionError):
            error.args = (worded(str(error)),)
        raise


def _as_keyword(found: re.Match[str]) -> str:
    if not found["name"]:
        return found[0]
    name = found["name"].replace("month-first", "no-day-first").replace("-", "_")
    if found["is"]:
        return name + found["is"]
    if name.startswith("no_") or name in _SWITCHES:
        return f"{name.removeprefix('no_')}={name in _SWITCHES}"
    return f"{name}={found['literal'] or (repr(found['choice']) if found['choice'] else '')}"


def renamed(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {RENAMED.get(name, name): value for name, value in keywords.items()}


def _filled(record: type[Record], keywords: Mapping[str, Any]) -> Record:
    own = keywords_of(record)
    try:
        return record(**{own[name]: value for name, value in keywords.items() if name in own})
    except OptionError as error:
        # Estimators share some records, and have other names for their fields.
        flags = {name: flag(keyword) for keyword, name in own.items()}
        message = re.sub(r"^\w+|\w+_\w+", lambda word: flags.get(word[0], word[0]), str(error))
        raise OptionError(message) from None


def _refuse_unknown(keywords: Collection[str], records: Collection[Any]) -> None:
    known = [name for record in records for name in keywords_of(record)]
    for name in keywords:
        if name not in known:
            advice = "".join(
                f" Did you mean {near!r}?" for near in get_close_matches(name, known, 1)
            )
            if name in _METHODS:
                advice = f" Call {_METHODS[name]}(path) on the result."
            raise OptionError(f"There is no option {name!r}.{advice}")


def require_switches(record: Any) -> None:
    """Or "no", being true, would turn one on."""
    for field in fields(record):
        value = getattr(record, field.name)
        if field.type == "bool":
            if hasattr(value, "__len__") or value not in (0, 1, None):
                raise OptionError(f"{flag(field.name)} is True or False, not {value!r}.")
            object.__setattr__(record, field.name, field.default if value is None else bool(value))


def require_number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> None:
    if not is_finite(value):
        raise OptionError(f"{flag(name)} is a finite number, not {value!r}.")
    if not least <= float(value) <= most:
        limits = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise OptionError(f"{flag(name)} is {limits}, not {value!r}.")
