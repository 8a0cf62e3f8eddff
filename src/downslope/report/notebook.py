"""A model as a notebook shows it: the answer and the main tables, with no pictures."""

from __future__ import annotations

from typing import Any

from downslope.report.answer import Answer, answer
from downslope.report.page import render
from downslope.training.model import Model
from downslope.training.wording.summary import coefficient_table, main_part, score_table

_MOST_FEATURES = 15


def notebook_view(model: Any) -> str:
    if not isinstance(model, Model):
        title, verdict = model.headlines()
        return render(
            "notebook.html",
            answer=Answer(title, "", verdict, [], ""),
            worries=model.account.warnings,
            listings=model.listings(_MOST_FEATURES),
            notes=model.account.notes,
        )
    training = model.training
    return render(
        "notebook.html",
        answer=answer(model),
        worries=[finding.message for finding in training.findings],
        listings=[
            score_table(training.scores, main_part(training)),
            coefficient_table(model.predictor, _MOST_FEATURES),
        ],
        notes=training.notes,
    )
