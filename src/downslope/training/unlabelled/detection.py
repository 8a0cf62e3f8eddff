"""A table's odd rows, and which columns make them so."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.phrases import counted, listed
from downslope.rows import Rows
from downslope.solvers.unlabelled.bulk import NO_BULK, find_bulk
from downslope.solvers.unlabelled.cutoff import choose_limit
from downslope.solvers.unlabelled.expectation import find_expectation
from downslope.solvers.unlabelled.options import read_contamination
from downslope.tables import Chunk, Encoder, Table
from downslope.tables.records import from_plain, require
from downslope.training.predicting.outputs import Columns, Fallbacks
from downslope.training.unlabelled.base import Account, UnlabelledModel
from downslope.training.unlabelled.census import Census, OddRow, take_census
from downslope.training.unlabelled.inspector import Inspector, as_text, encoder_to_inspect
from downslope.training.unlabelled.options import AnomalyOptions
from downslope.training.unlabelled.space import columns_counted
from downslope.training.wording.summary import Listing
from downslope.training.wording.text import number, percent

_CROWD = 0.05


def anomalies(data: Any, target: str | int | None = None, **options: Any) -> Detection:
    """Find the odd rows of a table: a path, a glob, a data frame or a dictionary of columns.

    `options` are those of `downslope anomalies`, with underscores for hyphens: `top=100`.
    """
    return Detection.trained(data, {"target": target, **options})


@dataclass(eq=False, repr=False)
class Detection(UnlabelledModel):
    """A row is an anomaly if its distance is beyond `limit`.

    Attributes:
        count: How many of the training rows are.
        census: The oddest of them, and more to draw. None once loaded.
    """

    command = "anomalies"
    options_type = AnomalyOptions

    inspector: Inspector
    count: int
    census: Census | None = field(default=None, kw_only=True)

    @classmethod
    def encoder_for(cls, table: Table, options: AnomalyOptions) -> Encoder:
        return encoder_to_inspect(table, options.features, options.detecting.target)

    @classmethod
    def learn(cls, table: Table, encoder: Encoder, options: AnomalyOptions) -> Self:
        asked = options.detecting
        target = None if asked.target is None else table.find(asked.target)
        inspector = Inspector(encoder, target, NO_BULK, 0.0)
        rows = Rows.of(table.chunks.map(inspector.encoded))
        if target is not None:
            model = find_expectation(rows, inspector.target_column, asked.support)
            inspector = replace(inspector, yardstick=model)
        else:
            inspector = replace(inspector, yardstick=find_bulk(rows, asked.support))
            if any(table.columns[name].n_missing for name in inspector.number_columns):
                rows = Rows.of(table.chunks.map(inspector.block))
        share = read_contamination("contamination", asked.contamination)
        inspector = replace(inspector, limit=choose_limit(rows, inspector.yardstick, share))
        census = take_census(table, inspector, asked.top)
        notes = (*table.notes, *encoder.notes, *_notes(table, inspector, share))
        warnings = _warnings(census, table.n_rows) if share is None else ()
        account = Account(table.n_rows, notes, warnings)
        return cls(encoder, account, inspector, census.count, census=census)

    def parts(self) -> dict[str, Any]:
        return {"anomalies": self.count, **self.inspector.to_record()}

    @classmethod
    def from_parts(cls, encoder: Encoder, account: Account, record: dict[str, Any]) -> Self:
        count = from_plain(int, record["anomalies"], "anomalies")
        require(0 <= count <= account.rows, "there are more anomalies than rows")
        return cls(encoder, account, Inspector.from_record(encoder, record), count)

    @property
    def limit(self) -> float:
        return self.inspector.limit

    @property
    def ranked(self) -> list[OddRow]:
        """The oddest training rows, the very oddest first. The model file keeps none."""
        return self.census.oddest if self.census else []

    @property
    def names(self) -> list[str]:
        return ["anomaly", "distance", "reasons"]

    def columns(self, chunk: Chunk) -> Columns:
        block = self.inspector.block(chunk)
        distances = self.inspector.distances(block)
        is_odd, reasons = distances > self.limit, np.full(chunk.n_rows, "", object)
        reasons[is_odd] = list(
            map(as_text, self.inspector.reasons(chunk, block, is_odd.nonzero()[0]))
        )
        return {"anomaly": is_odd.astype(np.int8), "distance": distances, "reasons": reasons}

    def _with_fallbacks(self, chunk: Chunk) -> tuple[Columns, Fallbacks]:
        return self.columns(chunk), self.inspector.fallbacks(chunk)

    def predict(self, data: Any, **reading: Any) -> Mask:
        """Whether each row is an anomaly."""
        return self._predicted(self.predictions(data, **reading))["anomaly"].astype(bool)

    def distances(self, data: Any, **reading: Any) -> Floats:
        """How odd each row is. It is NaN where the target, if there is one, is missing."""
        return self._predicted(self.predictions(data, **reading))["distance"]

    def headlines(self) -> list[str]:
        target, limit = self.inspector.target, number(self.limit, 3)
        columns = columns_counted(self.encoder, less=target is not None)
        rule = f"Judged by {columns}, an anomaly is at a distance of over {limit} from the bulk."
        if target is not None:
            rule = f"An anomaly's {target} is at a distance of over {limit} from its prediction"
            rule += f" by {columns}."
        found = f"{self.count:,} {'anomaly' if self.count == 1 else 'anomalies'}"
        share = percent(self.count / self.account.rows)
        return [f"{found} in {counted(self.account.rows, 'row')} ({share})", rule]

    def listings(self, most_features: int) -> list[Listing]:
        if not (census := self.census) or not census.oddest:
            return []
        has_files = len({odd.source for odd in census.oddest}) > 1 or len(self.inputs) > 1
        heads = ["row", *filter(None, [census.id_column]), "distance", "why"]
        body = [
            [
                f"{odd.row:,}" + f" of {odd.source}" * has_files,
                *([odd.id or ""] if census.id_column else []),
                number(odd.distance, 3),
                as_text(odd.reasons),
            ]
            for odd in census.oddest
        ]
        title = f"The {counted(len(body), 'oddest row')}"
        if self.count < len(body):
            title += " (not all are anomalies)" if self.count else " (none is an anomaly)"
        return [Listing(title, {"": [heads, *body]}, ends_in_prose=True)]

    def findings(self) -> dict[str, Any]:
        return {
            "target": self.inspector.target,
            "anomalies": self.count,
            "limit": self.limit,
            "by_column": dict(self.census.by_column.most_common()) if self.census else None,
            "ranked": [asdict(odd) | {"anomaly": odd.distance > self.limit} for odd in self.ranked],
        }


def _notes(table: Table, inspector: Inspector, share: float | None) -> list[str]:
    notes, target = [], inspector.target
    gappy = [name for name in inspector.number_columns if table.columns[name].n_missing]
    if target is None and gappy:
        notes.append(f"A row is judged without its missing cells, in {listed(gappy)}.")
    if target is not None and (n_missing := table.columns[target].n_missing):
        notes.append(f"{counted(n_missing, 'row')} with no {target!r} cannot be judged.")
    if share is None:
        notes.append(
            "The limit is where distances stand out; --contamination sets a share instead."
        )
    return notes


def _warnings(census: Census, n_rows: int) -> tuple[str, ...]:
    if census.count <= max(_CROWD * n_rows, 10):
        return ()
    names = [name for name, _ in census.by_column.most_common(3)]
    return (
        f"So many anomalies are likelier a long tail or a second group, mostly in {listed(names)}. "
        "--log draws a long tail in, and `downslope cluster` finds groups.",
    )
