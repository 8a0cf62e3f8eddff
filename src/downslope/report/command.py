"""The command, or the call, that repeats a run."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from downslope.training.options.keywords import RENAMED, flag
from downslope.training.pipeline import named_files

_NEGATIONS = {"day_first": "--month-first"}


def reproduction(source: Sequence[str], options: object, command: str = "fit") -> str:
    """A shell command, or Python where a data frame or a function was given."""
    given = _given(options)
    plain = {name: value for name, value in given.items() if _is_plain(name, value)}
    if source and len(plain) == len(given):
        files = [f"./{name}" if name.startswith("-") and name != "-" else name for name in source]
        flags = [word for name, value in given.items() for word in _words(name, value)]
        return shlex.join(["downslope", command, *files, *flags])
    data = repr(source[0] if len(source) == 1 else list(source)) if source else "data"
    keywords = (
        f"{name}={value!r}" if name in plain or name == "init" else f"{name}={name}"
        for name, value in given.items()
    )
    return f"ds.{'train' if command == 'fit' else command}({', '.join([data, *keywords])})"


def _given(options: object) -> dict[str, Any]:
    """The options that differ from their defaults, by keyword."""
    given = {}
    for record in vars(options).values():
        for field in fields(record):
            value = getattr(record, field.name)
            if field.name == "test" and (files := named_files(value)):
                value = files[0] if len(files) == 1 else value
            value = value.item() if getattr(value, "ndim", None) == 0 else value
            if not (_is_plain(field.name, value) and value == field.default):
                given[RENAMED.get(field.name, field.name)] = value
    return given


def _is_plain(name: str, value: Any) -> bool:
    """Whether a flag can say it."""
    if isinstance(value, tuple):
        return name not in ("init", "test")
    return value is None or isinstance(value, str | int | float)


def _words(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(name) if value else _NEGATIONS.get(name, flag(f"no_{name}"))]
    if isinstance(value, tuple):
        return [word for item in value for word in _words(name, item)]
    text = "none" if value is None else str(value)
    return [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
