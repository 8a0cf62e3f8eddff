"""The words for "no value"."""

import re

MISSING_ANYWHERE = frozenset(
    {"", "?", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NaT", "<NA>", "\\N"}
    | {"NULL", "null", "Null"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# In lower case. Among labels these are labels: a house's "None" is not an unknown house.
MISSING_AMONG_VALUES = frozenset(
    {word.lower() for word in MISSING_ANYWHERE}
    | {"none", "nil", "missing", "unknown", "n.a.", "n.a", "-nan", "0000-00-00"}
    | {"-", "--", "–", "—", ".", ".."}
)
INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))

COUNTRY_CODE = re.compile("[A-Z]{2}|APAC|EMEA|LATAM")
"""Among these, "NA" is Namibia or North America."""


def is_blank(text: str) -> bool:
    """Whether a cell would be missing in a column of numbers or dates."""
    return text.strip().lower() in MISSING_AMONG_VALUES
