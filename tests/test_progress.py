import io
import re
import signal
import sys
import threading

import pytest

import downslope as ds
from downslope import progress
from downslope.tables import read_table
from tests.solvers.textbook.helpers import SOLVERS, line


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, quiet_seconds, **options):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    ds.Lasso(0.1, **options).fit(*line())
    return stream.getvalue()


def test_a_bar_shows_for_a_long_fit_on_a_terminal(monkeypatch):
    assert "epoch 7 of 7" in shown(monkeypatch, Terminal(), 0, solver="sgd", max_iter=7, tol=None)
    assert "Training: epoch" in shown(monkeypatch, Terminal(), 0)


def test_reading_shows_its_pace_and_the_time_left(monkeypatch, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("x,y\n" + "1,2\n" * 700)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    read_table(tmp_path / "*.csv")
    assert re.search(r"Reading: 1,400 rows, [\d,]+ a second, 0:00:00 left", terminal.getvalue())


def test_it_is_silent_when_piped_or_quick(monkeypatch):
    assert not shown(monkeypatch, io.StringIO(), 0, solver="sgd")
    assert not shown(monkeypatch, Terminal(), 1e9, solver="sgd")


@pytest.fixture
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored."""
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_interrupt_ends_a_compiled_run(solver, interruptible):
    X, y = line(5000)
    model = ds.LinearRegression(solver=solver, tol=None, max_iter=1).fit(X, y)
    before = model.coef_
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        model.set_params(max_iter=10**12).fit(X, y)
    assert model.coef_ is before
