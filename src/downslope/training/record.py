"""What training found, as plain records for summaries and reports to draw on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from downslope.arrays import Floats
from downslope.solvers.result import Result
from downslope.tables import Chunk
from downslope.tables.records import require
from downslope.training.options.fit import Options
from downslope.training.scoring.scores import PredictedRows, Scores


@dataclass(frozen=True)
class RowCounts:
    """These add up to the table's rows, and those of a test table if there is one."""

    train: int
    validation: int
    test: int
    skipped: int


@dataclass(frozen=True)
class PenaltyChoice:
    """`kind` is "none", "ridge", "lasso" or "elastic-net"; `reason` completes a sentence."""

    kind: str
    alpha: float
    l1_ratio: float
    reason: str

    @property
    def description(self) -> str:
        chosen = "No penalty"
        if self.kind != "none":
            share = f", L1 share {self.l1_ratio:g}" if self.kind == "elastic-net" else ""
            chosen = f"{self.kind.capitalize()} penalty (alpha {self.alpha:.3g}{share})"
        return f"{chosen}, {self.reason}."


@dataclass(frozen=True)
class Finding:
    """Something to worry about. `message` says what, and names the option that would help."""

    kind: str
    message: str
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stop:
    """Why training stopped. `reason` completes the sentence "Training ..."."""

    reason: str
    converged: bool
    epochs: int


@dataclass(frozen=True)
class Training:
    """The account of a training run that the model file keeps.

    Attributes:
        notes: What was decided for the user.
        cv: The mean over `n_folds` folds of the training rows.
    """

    rows: RowCounts
    stop: Stop
    penalty: PenaltyChoice
    train: Scores
    test: Scores | None = None
    validation: Scores | None = None
    cv: Scores | None = None
    n_folds: int = 0
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        shapes = {(*scores.keys(), len(scores.confusion)) for scores in self.scores.values()}
        require(len(shapes) == 1 and self.train.metrics, "its scores do not match")

    @property
    def scores(self) -> dict[str, Scores]:
        """The scores that there are, by the name of their rows."""
        parts = {"train": self.train, "validation": self.validation, "cv": self.cv}
        return {name: s for name, s in (parts | {"test": self.test}).items() if s is not None}

    @property
    def messages(self) -> list[str]:
        return [*self.notes, *(finding.message for finding in self.findings)]

    @property
    def leaks(self) -> tuple[str, ...]:
        """The columns that give the target away."""
        return tuple(name for f in self.findings if f.kind == "leak" for name in f.columns)


@dataclass(frozen=True)
class PenaltyCurve:
    """The held-out loss of each strength tried, as (folds, alphas). An alpha of 0 is no penalty."""

    alphas: Floats
    losses: Floats


@dataclass(frozen=True)
class CurvePoint:
    """One fit of a learning curve. `train.n_rows` is its size."""

    train: Scores
    held_out: Scores


@dataclass(frozen=True)
class Run:
    """What is known just after training, but is too bulky or too private for the model file.

    Attributes:
        inputs: The files that were read.
        source: The table's files as they were named; empty for a data frame.
        result: What the solver returned, with its history.
        concerns: Its warnings, which are also among the findings.
        examples: A bounded sample of the training rows, as the table held them.
        class_weights: What each class's rows were multiplied by in the loss, if anything.
        folds: The scores of each fold of `--cv`.
    """

    options: Options
    inputs: tuple[Path, ...]
    source: tuple[str, ...]
    result: Result
    concerns: tuple[Warning, ...]
    sample: PredictedRows
    examples: Chunk
    class_weights: Floats | None = None
    penalty_curve: PenaltyCurve | None = None
    folds: tuple[Scores, ...] = ()
    learning_curve: tuple[CurvePoint, ...] = ()


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on another table."""

    scores: Scores
    skipped: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        scores = (f"{m.name} {m.value:.4g}" for m in self.scores.metrics if m.value is not None)
        return f"<downslope.Evaluation of {self.scores.n_rows:,} rows: {', '.join(scores)}>"
