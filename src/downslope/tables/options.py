"""How to read a table and which features to build. Field names are keywords and flags."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from downslope.checks import require_whole
from downslope.errors import OptionError


@dataclass(frozen=True)
class ReadOptions:
    """Settings that override what is worked out from the file. None means "work it out".

    A field that holds several values also takes a single value or any iterable.

    Attributes:
        sheet: The name of an Excel sheet, or its position counted from 1.
        header: Whether the table has a row of column names.
        skip_lines: How many lines stand above the table.
        separator: The character between cells; also "tab" or "space".
        encoding: The name of the text encoding.
        decimal: The decimal mark, "." or ",".
        day_first: Whether 03/04/2024 is in April.
        missing: Values that stand for a missing cell, each `VALUE` or `COLUMN=VALUE`.
        keep_codes: Take numbers such as -999 at face value.
        categorical: Columns to read as categories, whatever they hold.
    """

    sheet: str | int | None = None
    header: bool | None = None
    skip_lines: int | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    keep_codes: bool = False
    categorical: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _store_as_texts(self, "missing", "categorical")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.skip_lines is not None:
            require_whole("--skip-lines", self.skip_lines, least=0)
        if self.separator is not None:
            mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator, self.separator)
            if len(mark) != 1 or mark in '"\r\n':
                raise OptionError(f"--separator is one character, 'tab' or 'space', not {mark!r}.")
            object.__setattr__(self, "separator", mark)
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
            except LookupError:
                raise OptionError(
                    f"--encoding {self.encoding!r} is not known. Try utf-8, cp1252 or utf-16."
                ) from None


@dataclass(frozen=True)
class FeatureOptions:
    """Which columns to use and what to build from them.

    A field that holds several values also takes a single value or any iterable. `splines` also
    takes True for "all", or a mapping from columns to their knots.

    Attributes:
        features: Use these columns and no others, even ones that look like row ids.
        drop: Leave these columns out.
        log: Replace these number columns by their logarithm.
        degree: Add all products of number columns up to this degree.
        splines: Let effects curve: "all" or a number of knots for every number column, or
            `COLUMN` or `COLUMN=KNOTS` for one.
        interact: Add the products of two columns, so that one's effect can depend on the other.
    """

    features: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    degree: int = 1
    splines: tuple[str, ...] = ()
    interact: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        splines: Any = self.splines
        if isinstance(splines, bool):
            object.__setattr__(self, "splines", "all" if splines else None)
        _store_as_texts(self, "features", "drop", "log", "splines", "interact")
        require_whole("--degree", self.degree, least=1)


def _store_as_texts(options: object, *fields: str) -> None:
    for field in fields:
        given = getattr(options, field)
        if given is None:
            given = ()
        elif isinstance(given, Mapping):
            given = [f"{key}={value}" for key, value in given.items()]
        elif isinstance(given, str) or not isinstance(given, Iterable):
            given = [given]
        texts = (":".join(map(str, v)) if isinstance(v, tuple | list) else str(v) for v in given)
        object.__setattr__(options, field, tuple(texts))
