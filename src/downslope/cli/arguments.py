"""The command line's grammar. Flags and their help come from the records that declare options."""

from __future__ import annotations

import inspect
import re
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Any, NoReturn

from downslope import __version__
from downslope.cli.mistakes import about_unknown_command, about_unknown_word
from downslope.tables.options import ReadOptions
from downslope.training.options.fit import Options
from downslope.training.options.keywords import flag, keywords_of
from downslope.training.options.whereabouts import Placement

_DATA = "CSV or other text, Parquet, Excel, JSON or LIBSVM; a glob; or - for standard input."
_TITLES = {
    "goal": "what to predict",
    "validation": "rows to hold out",
    "coefficients": "coefficients and their penalty",
    "features": "features",
    "reading": "reading the table",
    "descent": "how to descend",
    "placement": "where to keep the rows",
    "computing": "where to fit",
    "reducing": "components",
    "grouping": "clusters",
    "search": "how to descend",
    "detecting": "anomalies",
}
_METAVARS = {"test": "FILE", "interact": "A:B", "missing": "VALUE", "splines": "SPEC"}
_METAVARS |= {"sheet": "NAME", "separator": "MARK", "decimal": "MARK", "learning_rate": "RATE"}
_METAVARS |= {"memory": "SIZE", "scheduler": "ADDRESS", "checkpoint": "FILE", "components": "K"}
_METAVARS |= {"clusters": "K", "contamination": "SHARE", "support": "SHARE"}
_METAVARS |= dict.fromkeys(
    ("target", "weights", "exposure", "group", "time", "features", "drop", "log", "categorical"),
    "COLUMN",
)
_LISTS = ("features", "drop", "log", "categorical")


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(**settings, allow_abbrev=False, argument_default=SUPPRESS)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")

    def refuse(self, word: str) -> NoReturn:
        flags = [name for action in self._actions for name in action.option_strings]
        self.error(about_unknown_word(word, flags, self.format_usage()))


def parse(argv: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """The command's name and the arguments that were given. Exits on --help or a mistake."""
    parser = _Parser(
        prog="downslope",
        description="Train linear models on tables, or find components, clusters and anomalies.",
        epilog="Start with: downslope fit DATA --target COLUMN. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"downslope {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    words = sys.argv[1:] if argv is None else argv
    for declare in (_fit, _predict, _evaluate, _reduce, _cluster, _anomalies, _explore):
        summary = inspect.getdoc(declare)
        own = commands.add_parser(name := declare.__name__[1:], help=summary, description=summary)
        # Declaring every command's flags would slow each of them down.
        if name in words:
            declare(own)
    if words and not words[0].startswith("-") and words[0] not in commands.choices:
        parser.error(about_unknown_command(words[0], commands.choices))
    found, unknown = parser.parse_known_args(words)
    arguments = vars(found)
    command = arguments.pop("command", None)
    if unknown:
        commands.choices.get(command, parser).refuse(unknown[0])
    if command is None:
        parser.exit(2, parser.format_help())
    # Left to argparse, this would come first and hide a misspelling of the flag.
    if command == "fit" and "target" not in arguments:
        commands.choices[command].error("Name the column to predict with --target COLUMN.")
    return command, arguments


def _fit(parser: ArgumentParser) -> None:
    """Train a model on a table and show how good it is."""
    parser.usage = "%(prog)s DATA --target COLUMN [--model FILE] [--report FILE] [options]"
    _add_data_and_results(parser)
    for name, record in Options.records().items():
        # One seed serves the splits and the descent.
        _add_record(parser, _TITLES[name], record, without=["seed"] * (name == "descent"))


def _predict(parser: ArgumentParser) -> None:
    """Write a saved model's prediction for each row of a table, as CSV."""
    _add_model_and_data(parser)
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="Write here and not to standard output."
    )
    parser.add_argument(
        "--interval",
        type=_reader({"float"}),
        nargs="?",
        const=0.95,
        metavar="LEVEL",
        help="Add the columns lower and upper, at this level (0.95 if not given).",
    )


def _evaluate(parser: ArgumentParser) -> None:
    """Score a saved model on a table that has the target."""
    _add_model_and_data(parser)
    _add_json(parser)


def _explore(parser: ArgumentParser) -> None:
    """Write an interactive page that shows gradient descent fitting a line."""
    parser.usage = "%(prog)s [DATA --target COLUMN --feature COLUMN] --output FILE [options]"
    help_ = f"{_DATA} Without it, the page shows invented houses."
    parser.add_argument("data", metavar="DATA", nargs="*", help=help_)
    parser.add_argument("--target", metavar="COLUMN", help="The number column to predict.")
    parser.add_argument("--feature", metavar="COLUMN", help="The one to predict it from.")
    parser.add_argument("--output", type=Path, metavar="FILE", required=True, help="The HTML page.")
    _add_record(parser, _TITLES["reading"], ReadOptions, without=["categorical"])


def _reduce(parser: ArgumentParser) -> None:
    """Find the few combinations of a table's columns that hold most of its variance."""
    from downslope.training.unlabelled.options import ReduceOptions

    _add_unlabelled(parser, ReduceOptions, "[--components K]", "components")


def _cluster(parser: ArgumentParser) -> None:
    """Sort a table's rows into groups of similar ones, and describe each group."""
    from downslope.training.unlabelled.options import ClusterOptions

    _add_unlabelled(parser, ClusterOptions, "[--clusters K]", "cluster")


def _anomalies(parser: ArgumentParser) -> None:
    """List a table's oddest rows, and the columns that make them so."""
    from downslope.training.unlabelled.options import AnomalyOptions

    _add_unlabelled(parser, AnomalyOptions, "[--target COLUMN]", "distance and reasons")


def _add_unlabelled(parser: ArgumentParser, options: Any, own: str, outputs: str) -> None:
    from downslope.training.unlabelled.options import FOR_FITS_ALONE

    parser.usage = f"%(prog)s DATA {own} [--output FILE] [--report FILE] [options]"
    _add_data_and_results(parser)
    help_ = f"Write each row's {outputs} here, as CSV."
    parser.add_argument("--output", type=Path, metavar="FILE", help=help_)
    for name, record in options.records().items():
        _add_record(parser, _TITLES[name], record, without=FOR_FITS_ALONE)


def _add_data_and_results(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    parser.add_argument("--model", type=Path, metavar="FILE", help="Save the model here.")
    parser.add_argument("--report", type=Path, metavar="FILE", help="Write an HTML report here.")
    _add_json(parser)


def _add_model_and_data(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA [options]"
    parser.add_argument("model", type=Path, metavar="MODEL", help="A file that --model wrote.")
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    _add_record(parser, _TITLES["reading"], ReadOptions, without=["categorical"])
    _add_record(parser, _TITLES["placement"], Placement)


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="Print JSON, not text.")


def _add_record(
    parser: ArgumentParser, title: str, record: Any, without: Collection[str] = ()
) -> None:
    group, helps = parser.add_argument_group(title), attribute_lines(record)
    declared = {field.name: field for field in fields(record)}
    for keyword, name in keywords_of(record).items():
        if keyword in without:
            continue
        field, text = declared[name], helps.get(name, "")
        if field.default is True:
            text += " On by default."
        elif field.default is not False and field.default not in (MISSING, None, ()):
            text += f" Default: {field.default}."
        settings = _settings(keyword, field)
        if settings.get("action") == "append":
            text += " Repeat it, or use commas." if keyword in _LISTS else " May be repeated."
        group.add_argument(flag(keyword), dest=keyword, help=text.replace("%", "%%"), **settings)
        if keyword == "day_first":
            group.add_argument(
                "--month-first",
                dest=keyword,
                action="store_false",
                help="Read 03/04/2024 as in March.",
            )


def attribute_lines(record: Any) -> dict[str, str]:
    """What a record's docstring says of each field, under "Attributes"."""
    section = (inspect.getdoc(record) or "").partition("Attributes:\n")[2]
    entries = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", section, re.MULTILINE)
    return {name: " ".join(text.replace("`", "").split()) for name, text in entries}


def _settings(keyword: str, field: Field[Any]) -> dict[str, Any]:
    """How argparse should read a field, going by its annotation."""
    annotation = field.type.__name__ if type(field.type) is type else str(field.type)
    kinds = set(re.findall(r"\w+", annotation))
    if kinds <= {"bool", "None"}:
        only_on = field.default is False or keyword == "day_first"
        return {"action": "store_true" if only_on else BooleanOptionalAction}
    is_text = keyword in ("sheet", "memory") or not kinds & {"int", "float"}
    settings = {"metavar": _METAVARS.get(keyword, "NAME" if is_text else "N")}
    if keyword == "splines":
        return settings | {"action": "append", "nargs": "?", "const": "all"}
    if "tuple" in kinds:
        return settings | {"action": "append"}
    return settings if is_text else {**settings, "type": _reader(kinds)}


def _reader(kinds: set[str]) -> Callable[[str], Any]:
    """Reads a number, or where the annotation allows, "none" or any other word."""
    number, wanted = (float, "a number") if "float" in kinds else (int, "a whole number")
    counts_too = {"int", "float"} <= kinds

    def read(text: str) -> Any:
        if text.lower() == "none" and "None" in kinds:
            return None
        try:
            return int(text) if counts_too and text.isdecimal() else number(text)
        except ValueError:
            if "str" in kinds:
                return text
            raise ArgumentTypeError(f"{text!r} is not {wanted}.") from None

    return read
