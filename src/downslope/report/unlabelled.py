"""The report on a table's components, clusters or anomalies."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from downslope import plot
from downslope.phrases import counted
from downslope.plot.unlabelled import culprits, silhouettes
from downslope.report.command import reproduction
from downslope.report.document import MOST_COLUMNS, MOST_NOTES
from downslope.report.figures import Picture, picture
from downslope.report.page import render
from downslope.tables import Encoder
from downslope.tables.features.terms import Calendar, Category
from downslope.training.files import check_destination, replacing
from downslope.training.unlabelled import Clustering, Detection, Reduction
from downslope.training.unlabelled.base import UnlabelledModel

_MOST_FEATURES = 60


def write_unlabelled(model: Any, path: Path) -> None:
    check_destination(path, model.inputs)
    (title, verdict), origin = model.headlines(), model.origin
    page = render(
        "unlabelled.html",
        title=title,
        verdict=verdict,
        worries=model.account.warnings,
        pictures=_pictures(model),
        listings=model.listings(_MOST_FEATURES),
        # The pictures number the clusters, so what each one is comes first.
        n_leading=int(isinstance(model, Clustering)),
        columns=list(_treatments(model.encoder).items()),
        notes=model.account.notes,
        most_columns=MOST_COLUMNS,
        most_notes=MOST_NOTES,
        command=origin and reproduction(origin.source, origin.options, model.command),
    )
    with replacing(path) as file:
        file.write(page)


def _pictures(model: UnlabelledModel) -> list[Picture]:
    wanted: list[tuple[str, Any, Any]] = []
    if isinstance(model, Reduction):
        wanted.append(("Components past a sharp bend add little.", plot.scree, model))
        wanted.append(("Features of one colour in a column rise together.", plot.loadings, model))
    if isinstance(model, Clustering) and (course := model.course):
        caption = "Clusters that overlap here may still be apart in other directions."
        wanted.append((caption, plot.clusters, model))
        if len(course.trials) > 1:
            wanted.append(("The higher, the better they stand apart.", silhouettes, course.trials))
        if len(course.history) > 2:
            caption = "The loss is a row's mean squared distance from its centre."
            wanted.append((caption, plot.loss, course.history))
    if isinstance(model, Detection) and (census := model.census):
        wanted.append(("Rows beyond the limit are the anomalies.", plot.anomalies, model))
        if len(census.by_column) > 1:
            wanted.append(("Each anomaly's strongest reason.", culprits, census.by_column))
    return [picture(*each) for each in wanted]


def _treatments(encoder: Encoder) -> dict[str, str]:
    """Here no level is measured against another."""
    found = encoder.treatments
    for term in encoder.terms:
        if isinstance(term, Category):
            found[term.column] = f"category of {counted(len(term.names()), 'level')}"
        elif isinstance(term, Calendar):
            found[term.column] = found[term.column].replace(f" against {term.reference}", "")
    return found
