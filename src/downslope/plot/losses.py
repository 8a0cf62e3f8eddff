"""The loss by epoch: of one run, of several, and of the learning-rate search."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from downslope.arrays import Floats
from downslope.errors import DivergenceError, OptionError
from downslope.plot.canvas import axes, labelled, legend, literal, log_scale, outline, style
from downslope.plot.palette import BLUE, GREEN, INK, MUTED, ORANGE, RED
from downslope.plot.sources import fitted, run_of
from downslope.solvers.result import History
from downslope.solvers.textbook.search import Verdict
from downslope.training.model import Model
from downslope.training.wording.text import number

_FEW_EPOCHS, _MANY_EPOCHS = 30, 10_000
# How far above its start a diverged run is followed, when other runs must stay legible.
_HEADROOM = 1e3
_LARGEST = 1e200
_VERDICTS = {
    Verdict.TOO_SLOW: ("s", BLUE),
    Verdict.GOOD: ("o", GREEN),
    Verdict.OSCILLATING: ("D", ORANGE),
    Verdict.DIVERGED: ("^", RED),
}


def loss(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss, and any validation loss, at the start of each epoch.

    `model` may also be a `DivergenceError`, a history, or what `minimize` returns.
    """
    history, ax = history_of(model), axes(ax)
    _line(ax, history.loss, label="training", **style(0))
    if history.validation_loss is not None:
        _line(ax, history.validation_loss, label="validation", **style(1))
        legend(ax)
    note = ""
    if isinstance(model, DivergenceError):
        note = f"diverged at learning rate {history.step[-1]:g}"
    return labelled(ax, "Loss by epoch", *_scaled(ax, len(history)), note)


def compare(models: Mapping[Any, Any], *, ax: Axes | None = None) -> Axes:
    """The training loss of several runs, by label. Each may be anything that `loss` takes."""
    if not isinstance(models, Mapping) or not models:
        raise OptionError("compare takes runs by label, as in {'rate 0.1': model, ...}.")
    histories, ax = [history_of(model) for model in models.values()], axes(ax)
    lines, ceiling = [], _HEADROOM * max(abs(history.loss[0]) for history in histories)
    for position, (name, history) in enumerate(zip(models, histories, strict=True)):
        label = literal(name) + " (diverged)" * isinstance(models[name], DivergenceError)
        lines.append(_line(ax, history.loss, label=label, **style(position)))
    names = _scaled(ax, max(map(len, histories)))
    if ax.get_ylim()[1] > ceiling > (least := min(np.nanmin(h.loss) for h in histories)) > 0:
        ax.set_ylim(least / (ceiling / least) ** 0.05, ceiling)
        log_scale(ax, "y")
    legend(ax, lines)
    return labelled(ax, "Runs compared", *names)


def rate_search(model: Any, *, ax: Axes | None = None) -> Axes:
    """Where each trial of `learning_rate="search"` ended. Diverged ones sit on the top edge."""
    owner = run_of(model).result if isinstance(model, Model) else model
    search = owner.search if hasattr(owner, "search") else fitted(model).rate_search_
    if search is None:
        raise OptionError("This model tried no rates. Fit it with learning_rate='search'.")
    ax = axes(ax)
    ended = [trial for trial in search.trials if trial.verdict is not Verdict.DIVERGED]
    ax.plot([t.rate for t in ended], [t.final_loss for t in ended], color=MUTED, linewidth=1)
    for verdict, (marker, colour) in _VERDICTS.items():
        if trials := [trial for trial in search.trials if trial.verdict is verdict]:
            heights, place = [trial.final_loss for trial in trials], ax.transData
            if verdict is Verdict.DIVERGED:
                heights, place = [0.97] * len(trials), ax.get_xaxis_transform()
            rates = [trial.rate for trial in trials]
            ax.plot(rates, heights, marker, color=colour, label=str(verdict), transform=place)
    ax.axvline(search.best, color=INK, linestyle=":", linewidth=1)
    ax.margins(y=0.12)
    log_scale(ax, "x")
    if all(trial.final_loss > 0 for trial in ended):
        log_scale(ax, "y")
    legend(ax, loc="lower left")
    note = f"chose {number(search.best, 3)}"
    return labelled(ax, "Learning-rate search", "learning rate", "loss after a short run", note)


def history_of(model: Any) -> History:
    if isinstance(model, Model):
        model = run_of(model).result
    found = model if isinstance(model, History) else getattr(model, "history", None)
    history: History = fitted(model).history_ if found is None else found
    if not len(history):
        raise OptionError("This fit ran no epochs to plot. Fit it with solver='batch'.")
    return history


def _line(ax: Axes, losses: Floats, **look: Any) -> Line2D:
    epochs = outline(losses)
    # Scaling an axis overflows well before a float does.
    shown = np.where(np.abs(losses[epochs]) < _LARGEST, losses[epochs], np.nan)
    marker = "o" if len(losses) <= _FEW_EPOCHS else ""
    return ax.plot(epochs + 1, shown, marker=marker, markersize=4, **look)[0]


def _scaled(ax: Axes, n_epochs: int) -> tuple[str, str]:
    """Set both scales, and give the axes' names. A loss that goes below 0 has no logarithm."""
    is_long, is_positive = n_epochs > _MANY_EPOCHS, ax.dataLim.ymin >= 0 and ax.dataLim.ymax > 0
    if is_long:
        log_scale(ax, "x")
    else:
        whole = ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        ax.xaxis.set_major_locator(whole)
    if is_positive:
        log_scale(ax, "y")
    return "epoch" + " (log scale)" * is_long, "loss" + " (log scale)" * bool(is_positive)
