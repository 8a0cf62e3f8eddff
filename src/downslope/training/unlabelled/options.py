"""The options of `reduce`, `cluster` and `anomalies`, declared as those of `fit` are."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, get_type_hints

from downslope.checks import is_whole, require_whole
from downslope.errors import OptionError
from downslope.solvers.unlabelled.options import (
    SUPPORT,
    Search,
    count_or_share,
    read_contamination,
    read_support,
)
from downslope.tables.options import FeatureOptions, ReadOptions
from downslope.training.options.keywords import deal, flag
from downslope.training.options.whereabouts import Placement

# Options that build features for a model to bend with, and mean nothing to a distance.
FOR_FITS_ALONE = ("degree", "splines", "interact")
MOST_LISTED = 10_000


@dataclass(frozen=True, kw_only=True)
class Reducing:
    """Which components to keep.

    Attributes:
        components: How many to keep, or the share of the variance to keep. If not given, 0.9.
        scale: Put every number column in standard deviations first.
    """

    components: int | float | None = None
    scale: bool = True

    def __post_init__(self) -> None:
        if self.components is not None:
            count_or_share("components", self.components)


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """Which clusters to find.

    Attributes:
        clusters: How many, or auto for the number from 2 to 12 that stand apart best.
        scale: Put every number column in standard deviations first.
    """

    clusters: int | str = "auto"
    scale: bool = True

    def __post_init__(self) -> None:
        if self.clusters != "auto" and not is_whole(self.clusters):
            raise OptionError(f"clusters is auto or a whole number from 1, not {self.clusters!r}.")


@dataclass(frozen=True, kw_only=True)
class Detecting:
    """What to call an anomaly.

    Attributes:
        target: Judge this column alone, by how far it is from what the others predict.
        contamination: The share of the rows to call anomalies, or auto for those that stand out.
        support: The share of the rows, from 0.5 to 1, that is trusted to be clean.
        top: How many of the oddest rows to list.
    """

    target: str | None = None
    contamination: float | str = "auto"
    support: float = SUPPORT
    top: int = 20

    def __post_init__(self) -> None:
        read_contamination("contamination", self.contamination)
        read_support("support", self.support)
        require_whole("top", self.top)
        if self.top > MOST_LISTED:
            raise OptionError(f"top is {MOST_LISTED:,} at most. --output writes every row.")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What every command without a target is told. Each field is a record of options."""

    features: FeatureOptions
    reading: ReadOptions
    placement: Placement

    @classmethod
    def records(cls) -> dict[str, Any]:
        """The class of each part by name, with the command's own first."""
        parts = get_type_hints(cls)
        shared = get_type_hints(TableOptions)
        return {name: parts[name] for name in sorted(parts, key=shared.__contains__)}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        for name in keywords.keys() & FOR_FITS_ALONE:
            raise OptionError(f"{flag(name)} belongs to `fit` alone.")
        records = cls.records()
        return cls(**dict(zip(records, deal(keywords, records.values()), strict=True)))


@dataclass(frozen=True, kw_only=True)
class ReduceOptions(TableOptions):
    reducing: Reducing


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(TableOptions):
    grouping: Grouping
    search: Search


@dataclass(frozen=True, kw_only=True)
class AnomalyOptions(TableOptions):
    detecting: Detecting
