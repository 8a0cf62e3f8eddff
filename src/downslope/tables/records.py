"""Frozen records to and from plain JSON values. Their field names are a file format."""

from __future__ import annotations

import math
from dataclasses import MISSING, Field, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from downslope.errors import DataError

Record = TypeVar("Record")

UNSAVED = {"saved": False}
"""Metadata for a field that describes one table and is no part of a model."""


def to_plain(value: Any) -> Any:
    """Dictionaries, lists, text and numbers. A class's `tag` is saved as "type"."""
    if is_dataclass(value):
        tag = {"type": value.tag} if hasattr(value, "tag") else {}
        return tag | {f.name: to_plain(getattr(value, f.name)) for f in _saved_fields(value)}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return value.value if isinstance(value, Enum) else value


def from_plain(kind: type[Record], plain: Any, where: str) -> Record:
    """The inverse of `to_plain`. Raises DataError unless `plain` has the shape of `kind`."""
    return cast(Record, _read(kind, plain, where))


def require(condition: object, complaint: str) -> None:
    """Check, in `__post_init__`, what a record's types cannot say."""
    if not condition:
        raise ValueError(complaint)


def _saved_fields(record: Any) -> list[Field[Any]]:
    return [field for field in fields(record) if field.metadata != UNSAVED]


_hints = cache(get_type_hints)


def _damaged(where: str, complaint: object) -> DataError:
    return DataError(f"The model is damaged at {where}: {complaint}. Train it again.")


def _read(kind: Any, plain: Any, where: str) -> Any:
    if kind is float and type(plain) in (int, float) and abs(plain) < 2**1024:
        if math.isfinite(plain):
            return float(plain)
    elif kind in (str, int, bool, NoneType):
        if type(plain) is kind:
            return plain
    elif isinstance(kind, UnionType):
        return _read(_choose(get_args(kind), plain, where), plain, where)
    elif get_origin(kind) is tuple and isinstance(plain, list):
        return tuple(_read(get_args(kind)[0], v, f"{where}[{i}]") for i, v in enumerate(plain))
    elif is_dataclass(kind) and isinstance(plain, dict):
        return _read_record(kind, plain, where)
    elif isinstance(kind, type) and issubclass(kind, Enum) and plain in [k.value for k in kind]:
        return kind(plain)
    raise _damaged(where, f"{plain!r:.40} does not belong there")


def _choose(kinds: tuple[Any, ...], plain: Any, where: str) -> Any:
    if NoneType in kinds:
        return NoneType if plain is None else kinds[0]
    tag = plain.get("type") if isinstance(plain, dict) else None
    for kind in kinds:
        if kind.tag == tag:
            return kind
    raise _damaged(where, f"the type {tag!r:.40} is not known")


def _read_record(kind: Any, plain: dict[str, Any], where: str) -> Any:
    values = {}
    for field in _saved_fields(kind):
        if field.name in plain:
            hint = _hints(kind)[field.name]
            values[field.name] = _read(hint, plain[field.name], f"{where}.{field.name}")
        elif field.default is MISSING:
            raise _damaged(where, f"{field.name!r} is missing")
    try:
        return kind(**values)
    except ValueError as complaint:
        raise _damaged(where, complaint) from None
