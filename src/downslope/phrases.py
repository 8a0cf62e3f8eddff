"""Counts and lists of names, as messages put them."""

from collections.abc import Sequence


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 6) -> str:
    """Quoted names for a sentence. Quoting also disarms terminal control characters."""
    shown = [quoted(name) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
