"""The same table gives the same model in memory, spilled, and on a cluster."""

import gc
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from downslope.cli import main
from downslope.errors import DataError, OptionError
from downslope.rows.shelves import Shelf, stock
from downslope.training import load, train
from downslope.training.fitting import objective
from tests.training.tables import rows_of, written

N_ROWS, CUTS = 6000, [0, 1500, 1501, 4000, 6000]


@pytest.fixture(scope="module")
def table():
    """Sorted by label, with a level that only the last shard has and rows that have no target."""
    rng = np.random.default_rng(0)
    a, b, colour = rng.normal(50, 10, N_ROWS), rng.normal(size=N_ROWS), rng.integers(0, 3, N_ROWS)
    z = 0.08 * (a - 50) - 0.6 * b + 0.5 * colour
    columns = {
        "a": a,
        "b": np.where(rng.random(N_ROWS) < 0.05, np.nan, b),
        "colour": np.array(["blue", "green", "red"], object)[colour],
        "shop": rng.integers(0, 40, N_ROWS),
        "day": rng.integers(0, 300, N_ROWS),
        "w": rng.random(N_ROWS) + 0.5,
        "price": np.where(rng.random(N_ROWS) < 0.01, np.nan, np.exp(z + rng.normal(size=N_ROWS))),
        "y": np.where(rng.random(N_ROWS) < expit(z), "yes", "no"),
    }
    columns = rows_of(columns, columns["y"].argsort(kind="stable"))
    columns["colour"][-40:], columns["y"][-40::3] = "pink", "no"
    return columns


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    written(folder / "whole.csv", table)
    for i in range(len(CUTS) - 1):
        written(folder / f"part-{i}.csv", rows_of(table, slice(*CUTS[i : i + 2])))
    return folder


@pytest.fixture(params=["spilled", "cluster"])
def elsewhere(request):
    if request.param == "spilled":
        return {"memory": "1kB"}
    return {"scheduler": request.getfixturevalue("client")}


def assert_alike(found, expected, rel=1e-7):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for own, other in zip(found, expected, strict=True):
            assert_alike(own, other, rel)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=rel, abs=1e-9)
    else:
        assert found == expected


def assert_same_account(found, expected):
    """Where the rows are may change the solver's route, but not where it ends."""
    assert_alike(found | {"epochs": 0}, expected | {"epochs": 0}, rel=1e-6)


def least_loss(model):
    return model.run.result.history.loss[-1]


FEATURES = {"features": ["a", "b", "colour"]}
RUNS = {
    "classes": {"target": "y", "validation_size": 0.1},
    "groups": {"target": "y", "group": "shop", "weights": "w", "balance_classes": True},
    "time": {"target": "price", "time": "day", "log_target": True, "cv": 2},
}


@pytest.mark.parametrize("name", RUNS)
def test_the_split_the_optimum_and_all_that_is_said_are_the_same(folder, elsewhere, name):
    whole = train(folder / "whole.csv", **FEATURES, **RUNS[name])
    parts = train(folder / "part-*.csv", **FEATURES, **RUNS[name], **elsewhere)
    assert "colour=pink" in parts.coefficients
    assert parts.inference() is not None
    assert parts.run.sample.rows.tolist() == whole.run.sample.rows.tolist()
    assert least_loss(parts) == pytest.approx(least_loss(whole), rel=1e-7)
    assert_same_account(parts.to_dict(), whole.to_dict())


@pytest.mark.parametrize(
    "options", [{"penalty": "lasso"}, {"learning_curve": True}, {"quantile": 0.7}]
)
def test_spilling_changes_no_search_curve_or_baseline(folder, options):
    options = {"target": "price", **options}
    held, spilled = (
        train(folder / "part-*.csv", **FEATURES, **options, memory=memory) for memory in (None, 1)
    )
    assert_same_account(spilled.to_dict(), held.to_dict())


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
def test_stochastic_solvers_near_the_optimum_of_spilled_rows_sorted_by_label(folder, solver):
    best = train(folder / "whole.csv", "y", **FEATURES)
    found = train(folder / "part-*.csv", "y", **FEATURES, solver=solver, tol=1e-3, memory=1)
    assert found.metrics["train"]["log_loss"] == pytest.approx(least_loss(best), rel=2e-3)


def test_predictions_and_evaluation_are_the_same(folder, elsewhere):
    model = train(folder / "whole.csv", "price", **FEATURES)
    whole, parts = folder / "whole.csv", folder / "part-*.csv"
    with pytest.warns(match="'b': 2\\d\\d rows|'b': 3\\d\\d rows"):
        expected, found = model.predict_interval(whole), model.predict_interval(parts, **elsewhere)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    expected, found = model.evaluate(whole), model.evaluate(parts, **elsewhere)
    assert (found.skipped, found.notes) == (expected.skipped, expected.notes)
    assert_alike(found.scores.to_dict(), expected.scores.to_dict())


def test_the_command_fits_reports_and_predicts_anywhere(folder, elsewhere, tmp_path, capsys):
    ((name, value),) = elsewhere.items()
    where = [f"--{name}", value if name == "memory" else value.scheduler.address]
    whole, parts = str(folder / "whole.csv"), str(folder / "part-*.csv")
    saved, page = str(tmp_path / "m.json"), tmp_path / "r.html"

    def output(*words):
        assert main(words) == 0
        return capsys.readouterr().out

    asked = "--target", "y", "--features", "a,colour", "--json"
    expected = json.loads(output("fit", whole, *asked, "--test", whole))
    writes = ["--model", saved, *["--report", str(page)] * (name == "memory")]
    found = json.loads(output("fit", parts, *asked, "--test", parts, *writes, *where))
    assert_same_account(found, expected)
    assert name != "memory" or "pink" in page.read_text(encoding="utf-8")
    lines = output("predict", saved, parts, *where).splitlines()[1:]
    assert [line.partition(",")[0] for line in lines] == load(saved).predict(whole).tolist()
    scored = json.loads(output("evaluate", saved, parts, "--json", *where))
    assert scored["metrics"] == pytest.approx(expected["metrics"]["test"])


def test_a_dask_frame_is_trained_on_where_the_current_client_keeps_it(table, client, monkeypatch):
    import dask.dataframe as dd
    import pandas as pd

    frame = pd.DataFrame(table)
    expected = train(frame, "y", **FEATURES)
    assert_alike(train(dd.from_pandas(frame, 3), "y", **FEATURES).metrics, expected.metrics)
    # Nothing is held in this process.
    monkeypatch.setattr(stock.Stock, "add", None)
    with client.as_current():
        found = train(dd.from_pandas(frame, 3), "y", **FEATURES)
    assert_alike(found.coefficients, expected.coefficients, rel=1e-6)


@pytest.mark.parametrize("options", [{"solver": "sgd"}, {"batch_size": 64}])
def test_a_cluster_refuses_stochastic_solvers_before_any_reading(client, options):
    with pytest.raises(OptionError, match="'auto'"):
        train("no such file.csv", "y", scheduler=client, **options)


def test_a_cluster_refuses_a_gpu_before_any_reading(client):
    with pytest.raises(OptionError, match="workers' CPUs"):
        train("no such file.csv", "y", scheduler=client, device="cuda")


def test_a_worker_killed_in_the_middle_of_a_fit_changes_nothing(folder, client, monkeypatch):
    expected, solve = train(folder / "whole.csv", "y", **FEATURES), objective.solve
    killed = []

    def solve_after_a_loss(*arguments, **keywords):
        held = client.has_what()
        killed.append(worker := max(held, key=lambda address: len(held[address])))
        os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGKILL)
        return solve(*arguments, **keywords)

    monkeypatch.setattr(objective, "solve", solve_after_a_loss)
    found = train(folder / "part-*.csv", "y", **FEATURES, scheduler=client)
    client.wait_for_workers(2, timeout=60)
    assert killed and killed[0] not in client.has_what()
    assert_same_account(found.to_dict(), expected.to_dict())


def spill_files():
    """This process's open and mapped files that have no name."""
    links = [str(each.readlink()) for each in Path("/proc/self/fd").iterdir() if each.is_symlink()]
    lines = [*links, *Path("/proc/self/maps").read_text().splitlines()]
    return sum(line.endswith("(deleted)") for line in lines)


def test_a_model_holds_no_rows_and_no_connection(folder, elsewhere):
    def n_shelves():
        return sum(type(each) is Shelf for each in gc.get_objects())

    gc.collect()
    before = n_shelves()
    model = train(
        folder / "part-*.csv", "y", **FEATURES, solver="batch", epochs=2, tol=None, **elsewhere
    )
    gc.collect()
    assert n_shelves() == before
    assert pickle.loads(pickle.dumps(model)).coefficients == model.coefficients


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")
@pytest.mark.parametrize("fault", [None, KeyboardInterrupt, DataError])
def test_no_spill_file_outlives_a_run(folder, fault):
    def callback(epoch):
        during.append(spill_files())
        if fault:
            raise fault

    gc.collect()
    before, during, kept = spill_files(), [], []
    options = {"solver": "batch", "epochs": 1, "tol": None, "memory": 1, "callback": callback}
    try:
        kept.append(train(folder / "part-*.csv", "y", **FEATURES, **options))
    except (KeyboardInterrupt, DataError) as error:
        # A notebook keeps the last exception, and with it every frame that it passed through.
        kept.append(error)
    assert during[0] > before >= spill_files()


def test_being_killed_while_saving_leaves_the_earlier_model_whole(folder, tmp_path):
    path = tmp_path / "m.json"
    train(folder / "whole.csv", "y", **FEATURES).save(path)
    earlier = path.read_bytes()
    program = """
import os, signal, sys, downslope as ds
from dataclasses import replace
model = ds.load(sys.argv[1])
model.training = replace(model.training, notes=("changed",))
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
model.save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == earlier
