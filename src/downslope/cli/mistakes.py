"""What to say about a command line that was not understood."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches

# What other tools, or Downslope's own estimators, call the same thing.
_ALSO_CALLED = {
    "fit": "train regress classify",
    "evaluate": "eval score test",
    "reduce": "pca",
    "cluster": "kmeans",
    "anomalies": "outliers",
    "--target": "t y label response",
    "--output": "o out",
    "--model": "m o out output save",
    "--learning-rate": "lr rate eta",
    "--epochs": "max-iter iterations",
    "--seed": "random-state",
    "--separator": "sep delimiter",
    "--drop": "exclude ignore",
    "--cv": "folds",
    "--alpha": "lambda",
    "--clusters": "k n-clusters",
    "--components": "k n-components",
}


def about_unknown_command(word: str, commands: Collection[str]) -> str:
    if meant := _meant(word, [*commands, "--help", "--version"]):
        return f"There is no command {word!r}. Did you mean {meant}?"
    return f"The command comes first, and is one of {', '.join(commands)}, not {word!r}."


def about_unknown_word(word: str, flags: Collection[str], usage: str) -> str:
    if not word.startswith("-"):
        advice = "Quote a name that has spaces, and join several names with commas."
    elif meant := _meant(word.partition("=")[0], flags):
        advice = f"Did you mean {meant}?"
    else:
        advice = f"The form is: {usage.removeprefix('usage:').strip()}"
    return f"{word!r} was not expected. {advice}"


def _meant(word: str, known: Collection[str]) -> str | None:
    """Hyphens in front are left out of the comparison, or any two short flags would be alike."""
    word = word.lstrip("-").lower().replace("_", "-")
    for name, others in _ALSO_CALLED.items():
        if name in known and word in others.split():
            return name
    bare = {name.lstrip("-"): name for name in known}
    begun = [name for name in bare if len(word) > 2 and name.startswith(word)]
    nearest = get_close_matches(word, bare, n=1, cutoff=0.75) or begun
    return bare[nearest[0]] if nearest else None
