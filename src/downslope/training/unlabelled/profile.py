"""What each cluster's rows are like, in the file's units."""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats
from downslope.tables import Encoder, Kind
from downslope.training.unlabelled.space import cell_text, number_terms, unscaled
from downslope.training.wording.summary import Listing
from downslope.training.wording.text import percent

_MOST_ACROSS, _MOST_TRAITS = 12, 3


class Profile:
    """A number has its mean (for a logarithm, its geometric mean), and a level its share."""

    def __init__(
        self, encoder: Encoder, means: Floats, scales: Floats, sizes: tuple[int, ...]
    ) -> None:
        self._features, self._terms = encoder.features, number_terms(encoder)
        self._kinds = {column.name: column.kind for column in encoder.columns}
        self._sizes, self._shares = sizes, np.array(sizes, np.float64) / sum(sizes)
        self._means, self._overall = means, self._shares @ means
        self._gaps = (means - self._overall) * scales
        self._is_level = np.array([feature.kind == "level" for feature in self._features])

    def by_cluster(self) -> list[dict[str, float | str]]:
        """Dates and times are text."""

        def value(j: int, mean: float) -> float | str:
            if (term := self._terms.get(j)) is None:
                return mean
            is_moment = self._kinds[term.column] in (Kind.DATE, Kind.TIME)
            return self._text(j, mean) if is_moment else unscaled(term, mean)

        return [
            {self._name(j): value(j, mean) for j, mean in enumerate(own)}
            for own in self._means.tolist()
        ]

    def overview(self, most: int) -> Listing:
        body = [
            [str(k + 1), f"{size:,}", percent(self._shares[k]), self._traits(k) if size else ""]
            for k, size in enumerate(self._sizes[:most])
        ]
        title = "Clusters" + f": the largest {most}" * (len(self._sizes) > most)
        heads = ["", "rows", "share", "what sets it apart"]
        return Listing(title, {"": [heads, *body]}, ends_in_prose=True)

    def table(self, most: int) -> Listing:
        shown = np.argsort(-(self._shares @ self._gaps**2), kind="stable")[:most].tolist()
        means = np.vstack((self._overall, self._means[:_MOST_ACROSS]))
        body = [[self._name(j), *(self._text(j, mean) for mean in means[:, j])] for j in shown]
        title = "Means"
        title += f" of the largest {_MOST_ACROSS} clusters" * (len(self._sizes) > _MOST_ACROSS)
        title += ", with the features that differ most first"
        title += f" ({len(shown)} of {len(self._features):,})" * (len(shown) < len(self._features))
        return Listing(title, {"": [["", "all", *map(str, range(1, len(means)))], *body]})

    def _traits(self, k: int) -> str:
        gaps, traits = self._gaps[k], {}
        # Of a category, the level that a cluster has says more than one that it lacks.
        sizes = np.where(self._is_level, 2**0.5 * gaps.clip(0), np.abs(gaps))
        for j in np.argsort(-sizes, kind="stable")[: 4 * _MOST_TRAITS].tolist():
            column = self._features[j].columns[0]
            key = column if self._features[j].kind in ("level", "number") else self._name(j)
            if sizes[j] > 0.25 * sizes.max() and key not in traits:
                traits[key] = self._trait(j, k)
        return ", ".join(list(traits.values())[:_MOST_TRAITS])

    def _trait(self, j: int, k: int) -> str:
        name, text = self._name(j), self._text(j, self._means[k, j])
        if j not in self._terms or self._kinds[name] is Kind.BOOLEAN:
            return f"{name} ({text})"
        is_moment = self._kinds[name] in (Kind.DATE, Kind.TIME)
        words = ("early", "late") if is_moment else ("low", "high")
        return f"{words[int(self._gaps[k, j] > 0)]} {name} ({text})"

    def _name(self, j: int) -> str:
        name = self._terms[j].column if j in self._terms else self._features[j].name
        return f"feature {name}" if self._features[j].kind == "sparse" else name

    def _text(self, j: int, mean: float) -> str:
        if (term := self._terms.get(j)) is None:
            is_amount = self._features[j].kind == "sparse"
            return cell_text(Kind.NUMBER, mean, 3) if is_amount else f"{mean:z.0%}"
        if (kind := self._kinds[term.column]) is Kind.BOOLEAN:
            return f"{mean:z.0%}"
        # A column far from 0 needs more digits to show how its clusters differ.
        own = self._means[:, j]
        extra = np.log10(max(1.0, np.abs(own).max() / (np.ptp(own) or np.inf)))
        digits = 3 + int(min(extra, 12 if kind is Kind.NUMBER else 0))
        mean = 0.0 if abs(mean) < 1e-12 * np.abs(own).max() else mean
        return cell_text(kind, unscaled(term, mean), digits)
