"""A table's clusters, and what sets each apart."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.phrases import counted
from downslope.rows import Rows
from downslope.rows.sweeps.nearest import Centres, Labels, nearest
from downslope.solvers.result import History
from downslope.solvers.unlabelled.clusters import Clusters, find_clusters
from downslope.solvers.unlabelled.flat_map import FlatMap, flat_map
from downslope.solvers.unlabelled.silhouette import Silhouettes, Trial, best_count
from downslope.tables import Chunk, Encoder, Table
from downslope.tables.records import from_plain, require, to_plain
from downslope.training.data.scales import scales_for
from downslope.training.model_file import numbers
from downslope.training.predicting.outputs import Columns
from downslope.training.unlabelled.base import Account, UnlabelledModel
from downslope.training.unlabelled.options import ClusterOptions
from downslope.training.unlabelled.profile import Profile
from downslope.training.unlabelled.space import columns_counted, scaling_note
from downslope.training.wording.summary import Listing
from downslope.training.wording.text import percent

# Kaufman and Rousseeuw read a mean silhouette of no more than this as no real structure.
WEAK_SILHOUETTE = 0.25
_TINY_SHARE = 0.002


def cluster(data: Any, **options: Any) -> Clustering:
    """Find clusters of rows in a table: a path, a glob, a data frame or a dictionary of columns.

    `options` are those of `downslope cluster`, with underscores for hyphens: `clusters=5`.
    """
    return Clustering.trained(data, options)


@dataclass(frozen=True)
class Quality:
    """How good clusters are.

    Attributes:
        sizes: How many rows each has.
        inertia: The sum of the rows' squared distances from their centres.
        explained: The share of the variance that lies between the clusters.
        silhouette: Its mean over a sample of the rows.
    """

    sizes: tuple[int, ...]
    inertia: float
    explained: float
    silhouette: float
    converged: bool
    epochs: int

    def __post_init__(self) -> None:
        is_counted = self.sizes and min(self.sizes) >= 0 and 0 < sum(self.sizes) < 2**63
        require(is_counted, "the sizes are not counts")


class Course(NamedTuple):
    """What is known just after a run, and is no part of the model file."""

    history: History
    trials: list[Trial]
    flat_map: FlatMap


@dataclass(eq=False, repr=False)
class Clustering(UnlabelledModel):
    """A row belongs to the centre with the least ‖(features − centre)·scales‖.

    Clusters are numbered from 1, the largest first.

    Attributes:
        centres, means: (clusters, features). The means of the clusters' rows are within the
            tolerance of their centres.
    """

    command = "cluster"
    options_type = ClusterOptions

    scales: Floats
    centres: Floats
    means: Floats
    quality: Quality
    course: Course | None = field(default=None, kw_only=True)

    @classmethod
    def learn(cls, table: Table, encoder: Encoder, options: ClusterOptions) -> Self:
        rows, asked = Rows.of(table.chunks.map(encoder.encode)), options.grouping
        if asked.clusters != "auto" and int(asked.clusters) > rows.n_rows:
            raise DataError(f"--clusters {asked.clusters} is more than the {rows.n_rows:,} rows.")
        variances = rows.moments()[1]
        scales = scales_for(encoder, variances) if asked.scale else np.ones(rows.n_columns)
        silhouettes = Silhouettes(rows, scales)
        trials = silhouettes.trials(options.search.seed) if asked.clusters == "auto" else []
        count = best_count(trials) if trials else int(asked.clusters)
        found = _largest_first(find_clusters(rows, count, options.search, scales))
        loss = float(found.losses.sum())
        quality = Quality(
            tuple(np.rint(found.shares * rows.n_rows).astype(int).tolist()),
            loss * rows.n_rows,
            max(0.0, 1 - loss / (float(variances @ scales**2) or 1.0)),
            silhouettes.of(found.centres),
            found.converged,
            len(found.history),
        )
        notes = [*table.notes, *encoder.notes, scaling_note(encoder, scale=asked.scale)]
        if trials:
            notes.append(
                f"Chose {count} clusters, as none from 2 to {trials[-1].n_clusters} stand "
                "clearly further apart; see --clusters."
            )
        concerns = found.concerns()
        account = Account(table.n_rows, tuple(notes), (*map(str, concerns), *_warnings(quality)))
        course = Course(found.history, trials, flat_map(rows, found.centres, scales))
        parts = scales, found.centres, found.means, quality
        return cls(encoder, account, *parts, concerns=concerns, course=course)

    def parts(self) -> dict[str, Any]:
        columns = self.scales.tolist(), self.centres.T.tolist(), self.means.T.tolist()
        return {
            "quality": to_plain(self.quality),
            "features": [
                {"name": name, "scale": scale, "centres": centres, "means": means}
                for name, scale, centres, means in zip(self.encoder.names, *columns, strict=True)
            ],
        }

    @classmethod
    def from_parts(cls, encoder: Encoder, account: Account, record: dict[str, Any]) -> Self:
        quality, features = from_plain(Quality, record["quality"], "quality"), record["features"]
        shape = len(encoder.features), len(quality.sizes)
        scales = numbers([f["scale"] for f in features], shape[:1], "scales")
        centres, means = (
            numbers([f[k] for f in features], shape, k).T for k in ("centres", "means")
        )
        with np.errstate(over="ignore", invalid="ignore"):
            reach = np.abs([centres, means]) * scales**2 * np.abs([centres, means]) + scales**2
        require((reach < 1e290).all(), "the centres are too far out")
        return cls(encoder, account, scales, centres.copy(), means.copy(), quality)

    @property
    def names(self) -> list[str]:
        return ["cluster", "distance"]

    def columns(self, chunk: Chunk) -> Columns:
        block = self.encoder.encode(chunk)
        labels, squares = nearest(block, Centres.at(self.centres, self.scales**2, block.n_numbers))
        return {"cluster": labels + 1, "distance": np.sqrt(squares)}

    def predict(self, data: Any, **reading: Any) -> Labels:
        """Each row's cluster, from 1."""
        return self._predicted(self.predictions(data, **reading))["cluster"]

    @property
    def profile(self) -> Profile:
        return Profile(self.encoder, self.means, self.scales, self.quality.sizes)

    def headlines(self) -> list[str]:
        quality, columns = self.quality, columns_counted(self.encoder)
        return [
            f"{counted(len(quality.sizes), 'cluster')} of {counted(self.account.rows, 'row')}, "
            f"by {columns}",
            f"The clusters account for {percent(quality.explained)} of the variance. Their "
            f"silhouette is {quality.silhouette:z.2f}, where 1 is wholly apart.",
        ]

    def listings(self, most_features: int) -> list[Listing]:
        return [self.profile.overview(most_features), self.profile.table(most_features)]

    def findings(self) -> dict[str, Any]:
        quality, profiles = to_plain(self.quality), self.profile.by_cluster()
        clusters = [
            {"cluster": k + 1, "rows": size, "profile": profiles[k]}
            for k, size in enumerate(quality.pop("sizes"))
        ]
        course = self.course
        return dict(quality) | {
            "clusters": clusters,
            "history": course.history.loss.tolist() if course else None,
            "silhouettes": {str(t.n_clusters): t.silhouette for t in course.trials}
            if course
            else None,
        }


def _largest_first(found: Clusters) -> Clusters:
    order = np.argsort(-found.shares, kind="stable")
    names = ("centres", "means", "shares", "losses")
    return replace(found, **{name: getattr(found, name)[order] for name in names})


def _warnings(quality: Quality) -> list[str]:
    found, least = [], _TINY_SHARE * sum(quality.sizes)
    if len(quality.sizes) > 1 and quality.silhouette <= WEAK_SILHOUETTE:
        found.append(
            "The clusters do not stand apart: they cut one cloud of rows into parts, and another "
            "--seed may cut it elsewhere. Fewer columns (--features) may show real groups."
        )
    if len(quality.sizes) <= 50 and any(0 < size < least for size in quality.sizes):
        found.append(
            "A few far rows have a cluster to themselves. `downslope anomalies` lists such rows, "
            "and --log draws a long tail in."
        )
    return found
