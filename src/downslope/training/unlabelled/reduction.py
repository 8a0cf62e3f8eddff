"""A table's principal components."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from downslope.arrays import Floats
from downslope.errors import ConvergenceWarning, DataError
from downslope.phrases import counted
from downslope.rows import Rows
from downslope.rows.sweeps.axes import coordinates
from downslope.solvers.unlabelled.components import UNSETTLED, Components, principal_components
from downslope.solvers.unlabelled.options import count_or_share
from downslope.tables import Chunk, Encoder, Table
from downslope.tables.records import require
from downslope.training.data.scales import scales_for
from downslope.training.model_file import numbers
from downslope.training.predicting.outputs import Columns
from downslope.training.unlabelled.base import Account, UnlabelledModel
from downslope.training.unlabelled.options import ReduceOptions
from downslope.training.unlabelled.space import columns_counted, scaling_note
from downslope.training.wording.summary import Listing
from downslope.training.wording.text import percent

USUAL_SHARE = 0.9
# The usual share of a table wider than this could take thousands of components.
_WIDE, _USUAL_IF_WIDE = 600, 20
_MOST_LATER, _MOST_ACROSS = 30, 8


def reduce(data: Any, **options: Any) -> Reduction:
    """Find the principal components of a table: a path, a glob, a data frame or a dictionary.

    `options` are those of `downslope reduce`, with underscores for hyphens: `components=3`.
    """
    return Reduction.trained(data, options)


@dataclass(eq=False, repr=False)
class Reduction(UnlabelledModel):
    """A row's components are ((features − means)·scales)·directions.

    Attributes:
        directions: (components, features), orthonormal.
        shares: Of the variance, for each component.
        later_shares: Those of the next few components, which were not kept, if they are known.
    """

    command = "reduce"
    options_type = ReduceOptions

    means: Floats
    scales: Floats
    directions: Floats
    shares: Floats
    later_shares: Floats

    @classmethod
    def learn(cls, table: Table, encoder: Encoder, options: ReduceOptions) -> Self:
        rows, asked = Rows.of(table.chunks.map(encoder.encode)), options.reducing
        scales = scales_for(encoder, rows.moments()[1]) if asked.scale else np.ones(rows.n_columns)
        found, choice = _components(rows, scales, asked.components)
        notes = (*table.notes, *encoder.notes, scaling_note(encoder, scale=asked.scale), *choice)
        concerns = [] if found.converged else [ConvergenceWarning(UNSETTLED)]
        account = Account(table.n_rows, notes, tuple(map(str, concerns)))
        later = found.later_variances[:_MOST_LATER] / (found.total_variance or 1.0)
        parts = found.means, scales, found.directions, found.shares, later
        return cls(encoder, account, *parts, concerns=concerns)

    def parts(self) -> dict[str, Any]:
        columns = self.means.tolist(), self.scales.tolist(), self.directions.T.tolist()
        return {
            "shares": self.shares.tolist(),
            "later_shares": self.later_shares.tolist(),
            "features": [
                {"name": name, "mean": mean, "scale": scale, "loadings": loadings}
                for name, mean, scale, loadings in zip(self.encoder.names, *columns, strict=True)
            ],
        }

    @classmethod
    def from_parts(cls, encoder: Encoder, account: Account, record: dict[str, Any]) -> Self:
        width, features = len(encoder.features), record["features"]
        shares, later = (
            numbers(record[key], (len(record[key]),), key) for key in ("shares", "later_shares")
        )
        every = np.append(shares, later)
        require(len(shares) and 0 <= every.min() <= every.max() < 2, "the shares are not shares")
        means, scales = (numbers([f[k] for f in features], (width,), k) for k in ("mean", "scale"))
        loadings = numbers([f["loadings"] for f in features], (width, len(shares)), "loadings")
        require(np.abs(loadings).max() < 2, "the loadings are not of unit length")
        return cls(encoder, account, means, scales, loadings.T.copy(), shares, later)

    @property
    def names(self) -> list[str]:
        return [f"component_{k + 1}" for k in range(len(self.shares))]

    @property
    def loadings(self) -> dict[str, list[float]]:
        """By feature name, its entry in each component's direction."""
        return dict(zip(self.encoder.names, self.directions.T.tolist(), strict=True))

    def columns(self, chunk: Chunk) -> Columns:
        found = coordinates(self.encoder.encode(chunk), self.means, self.directions * self.scales)
        return dict(zip(self.names, found.T, strict=True))

    def predict(self, data: Any, **reading: Any) -> Floats:
        """The (rows, components) coordinates."""
        return np.column_stack(list(self._predicted(self.predictions(data, **reading)).values()))

    transform = predict

    def headlines(self) -> list[str]:
        count, features = len(self.shares), counted(len(self.means), "feature")
        columns = columns_counted(self.encoder)
        return [
            f"{counted(count, 'principal component')} of {columns}",
            f"{'They hold' if count > 1 else 'It holds'} {percent(self.shares.sum())} of the "
            f"variance of {features} over {counted(self.account.rows, 'row')}.",
        ]

    def listings(self, most_features: int) -> list[Listing]:
        names, held = self.encoder.names, np.cumsum(self.shares)
        body = [[str(k + 1), percent(self.shares[k]), percent(held[k])] for k in range(len(held))]
        which = f": the first {most_features}" * (len(body) > most_features)
        heads = ["component", "share", "in all"]
        variance = Listing(f"Variance{which}", {"": [heads, *body[:most_features]]})

        directions = self.directions[:_MOST_ACROSS]
        shown = np.argsort(-(self.shares[:_MOST_ACROSS] @ directions**2), kind="stable")
        shown = shown[:most_features] if len(names) > most_features else np.arange(len(names))
        title = "Loadings"
        title += f" of the first {len(directions)} components" * (len(directions) < len(held))
        title += f": the {len(shown)} largest of {len(names):,}" * (len(shown) < len(names))
        heads = ["", *(str(k + 1) for k in range(len(directions)))]
        body = [[names[j], *(f"{value:z.2f}" for value in directions[:, j])] for j in shown]
        return [variance, Listing(title, {"": [heads, *body]})]

    def findings(self) -> dict[str, Any]:
        return {
            "components": len(self.shares),
            "shares": self.shares.tolist(),
            "loadings": self.loadings,
        }


def _components(
    rows: Rows, scales: Floats, asked: int | float | None
) -> tuple[Components, list[str]]:
    most = min(rows.n_rows, rows.n_columns)
    if asked is not None:
        if (wanted := count_or_share("components", asked)) > most:
            raise DataError(
                f"--components {wanted} is more than {counted(rows.n_rows, 'row')} of "
                f"{counted(rows.n_columns, 'feature')} have."
            )
        return principal_components(rows, wanted, scales), []
    note = f"Kept enough components for {USUAL_SHARE:.0%} of the variance"
    if most <= _WIDE:
        return principal_components(rows, USUAL_SHARE, scales), [f"{note}; see --components."]
    found = principal_components(rows, _USUAL_IF_WIDE, scales)
    count = 1 + np.count_nonzero(np.cumsum(found.shares) < USUAL_SHARE)
    kept, later = np.split(found.variances, [count])
    found = replace(
        found, directions=found.directions[:count], variances=kept, later_variances=later
    )
    return found, [f"{note}, or {_USUAL_IF_WIDE} at most; see --components."]
