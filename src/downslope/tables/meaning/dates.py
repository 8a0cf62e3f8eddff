"""Dates and times of day as people write them, read as seconds since 1970 or since midnight."""

import re
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.tables.table import Kind

DAY = 86_400.0
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTH_NAMES, 1)}
_NAME = f"(?P<name>{'|'.join([*MONTH_NAMES, 'sept', *_MONTH_NUMBERS])})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>99?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>9999|99)"
_DATES = (
    r"(?P<year>9999)(?P<mark>[-/.])(?P<month>99?)(?P=mark)(?P<day>99?)",
    rf"(?P<first>99?)(?P<mark>[-/.])(?P<second>99?)(?P=mark){_YEAR}",
    rf"{_DAY}[-/. ]*{_NAME}[-/., ]*{_YEAR}",
    rf"{_NAME}[-/. ]*{_DAY}[-/., ]+{_YEAR}",
    rf"(?P<year>9999)[-/ ]{_NAME}[-/ ]{_DAY}",
    r"(?P<year>9999)年(?P<month>99?)月(?P<day>99?)日",
    r"(?P<year>9999)[-/](?P<month>99)",
    rf"{_NAME}(?:-|[/., ]+(?=9999)){_YEAR}",
)
_SECONDS = r"(?P<seconds>99)(?:[.,](?P<fraction>9{1,9}))?"
_CLOCK = rf"(?P<hours>99?)[:.](?P<minutes>99)(?:[:.]{_SECONDS})? ?(?P<half>[ap]\.?m\.?)?"
_ZONE = r" ?(?:z|utc|[a-z]{2,3}t)? ?(?:(?P<sign>[+-])(?P<zone_hours>99):?(?P<zone_minutes>99)?)?"
_COMPACT = r"(?P<year>9999)(?P<month>99)(?P<day>99)t(?P<hours>99)(?P<minutes>99)" + _SECONDS
_DATE_PATTERNS = (
    *(f"{_WEEKDAY}{date}(?:(?:t|,? +){_CLOCK}{_ZONE})?" for date in _DATES),
    _COMPACT + _ZONE,
    rf"{_WEEKDAY}{_NAME} +{_DAY} {_CLOCK}{_ZONE} (?P<year>9999)",
)
_TIME_PATTERN = r"(?=99?(?::|\.99\.))" + _CLOCK  # 18.30 alone is a number
# Most tables have no dates, and need not pay for compiling the patterns.
_DATE_LIKE = re.compile(rf"(?i)9[-/:t年]9|9\.9+\.9|{'|'.join(_MONTH_NUMBERS)}")


@lru_cache(maxsize=4096)
def date_shapes(shape: str) -> dict[Kind, re.Match[str]]:
    """Where the parts of a date or a time stand in values of this shape. 10.11.12 is either."""
    found = {}
    if "99" in shape and len(shape) <= 60 and _DATE_LIKE.search(shape):
        for kind, patterns in ((Kind.DATE, _DATE_PATTERNS), (Kind.TIME, [_TIME_PATTERN])):
            matches = (re.fullmatch(rf"(?i)\s*{pattern}\s*", shape) for pattern in patterns)
            if match := next(filter(None, matches), None):
                found[kind] = match
    return found


def read_dates(texts: list[str], shape: re.Match[str], day_first: bool) -> Floats:
    """The seconds of texts that share a shape, with NaN for any that the calendar lacks."""
    parts = {name: text for name, text in shape.groupdict().items() if text}
    letters = np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8)
    digits = (letters.reshape(len(texts), -1) - ord("0")).T

    def field(name: str, default: int = 0) -> NDArray[Any]:
        if name not in parts:
            return np.array([default])
        first, *others = digits[slice(*shape.span(name))]
        return np.asarray(reduce(lambda n, digit: 10 * n + digit, others, first.astype(np.int64)))

    hours, minutes, seconds = field("hours"), field("minutes"), field("seconds")
    valid = (hours <= (12 if "half" in parts else 24)) & (minutes < 60) & (seconds <= 60)
    if "half" in parts:
        hours = hours % 12 + (12 if parts["half"][0] in "pP" else 0)
    zone = (field("zone_hours") * 60 + field("zone_minutes")) * int(parts.get("sign", "") + "60")
    clock = np.where(valid, hours * 3600 + minutes * 60 + seconds - zone, np.nan)

    if "year" in parts:
        year, month, day = field("year"), field("month"), field("day", 1)
        if len(parts["year"]) == 2:
            year = year + np.where(year < 69, 2000, 1900)  # as POSIX does
        if "name" in parts:
            month = month + _MONTH_NUMBERS[parts["name"][:3].lower()]
        if "first" in parts:
            day, month = map(field, ("first", "second") if day_first else ("second", "first"))
        clock = clock + _midnights(year, month, day)
    return np.asarray(clock + field("fraction") / 10 ** len(parts.get("fraction", "")))


def _midnights(year: NDArray[Any], month: NDArray[Any], day: NDArray[Any]) -> Floats:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (year >= 1000) & (year < 3000) & (month >= 1) & (month <= 12)
    real &= days.astype("datetime64[M]") == months
    return np.asarray(np.where(real, days.astype(np.int64) * DAY, np.nan))


def from_packed(numbers: Floats) -> Floats:
    """Seconds from numbers such as 20240131, with NaN for any that is no such date."""
    plausible = (numbers >= 1900_01_01) & (numbers < 2100_01_01) & (numbers == np.floor(numbers))
    packed = np.where(plausible, numbers, 0).astype(np.int64)
    return _midnights(packed // 10_000, packed // 100 % 100, packed % 100)


def from_serial(numbers: Floats) -> Floats:
    """Seconds from a spreadsheet's count of days, with NaN outside the years 1927 to 2118."""
    plausible = (numbers >= 10_000) & (numbers < 80_000)
    return np.asarray(np.round((np.where(plausible, numbers, np.nan) - 25_569) * DAY))


def from_day_zero(seconds: Floats) -> Floats:
    """A workbook keeps a time as a moment of its first day, in 1899 or 1904. NaN for any other."""
    return np.where(np.isin(seconds // DAY, (-25_568, -24_107)), seconds % DAY, np.nan)


def time_text(seconds: float) -> str:
    return f"{seconds // 3600:02.0f}:{seconds % 3600 // 60:02.0f}"


def date_text(seconds: float) -> str:
    return str(np.datetime64(round(seconds), "s")).removesuffix("T00:00:00")
