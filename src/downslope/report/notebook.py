"""A model as a notebook shows it: the answer and the main tables, with no pictures."""

from __future__ import annotations

from downslope.report.answer import answer
from downslope.report.page import render
from downslope.training.model import Model
from downslope.training.summary import coefficient_table, main_part, score_table

_MOST_FEATURES = 15


def notebook_view(model: Model) -> str:
    training = model.training
    return render(
        "notebook.html",
        answer=answer(model),
        training=training,
        scores=score_table(training.scores, main_part(training)),
        coefficients=coefficient_table(model.predictor, _MOST_FEATURES),
    )
