import json
from itertools import count

import numpy as np
import pytest

import downslope as ds
from downslope.training.fitting import checkpoint

rng = np.random.default_rng(0)
X = rng.standard_t(3, size=(600, 3)) * [1, 30, 0.1]
TABLE = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": rng.poisson(np.exp(np.tanh(X[:, 0])))}


@pytest.fixture
def interrupted(monkeypatch, tmp_path):
    """Train until the third save, as if Ctrl-C came then. Gives the checkpoint."""
    path, save = tmp_path / "fit.checkpoint", checkpoint._Saver.save

    def train(**options):
        saves = count(1)

        def save_then_stop(self, result):
            save(self, result)
            if next(saves) == 3:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(checkpoint._Saver, "save", save_then_stop)
            patch.setattr(checkpoint._Saver, "is_due", lambda self: True)
            ds.train(TABLE, "y", checkpoint=path, **options)
        return path

    return train


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd"},
        {"solver": "minibatch", "optimizer": "adam", "learning_rate": 0.01, "schedule": "cosine"},
        {"solver": "batch", "loss": "huber", "early_stopping": True},
        {"solver": "minibatch", "learning_rate": "search"},
    ],
    ids=str,
)
def test_a_resumed_descent_equals_one_that_never_stopped(interrupted, options):
    options, seen = options | {"epochs": 8, "tol": None}, []
    path = interrupted(**options)
    resumed = ds.train(
        TABLE, "y", checkpoint=path, callback=lambda e: seen.append(e.epoch), **options
    )
    whole = ds.train(TABLE, "y", **options)
    assert seen == [4, 5, 6, 7, 8]
    assert resumed.coefficients == whole.coefficients
    np.testing.assert_array_equal(resumed.run.result.history.loss, whole.run.result.history.loss)
    assert not path.exists()


def test_the_tuned_solver_goes_on_from_where_it_was(interrupted):
    path = interrupted(loss="poisson")
    resumed, whole = (ds.train(TABLE, "y", loss="poisson", checkpoint=p) for p in (path, None))
    assert resumed.run.result.history.loss[0] == pytest.approx(whole.run.result.history.loss[2])
    assert resumed.coefficients == pytest.approx(whole.coefficients)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"drop": "c"},
        {"loss": "squared"},
        {"epochs": 9},
        {"positive": True},
        {"intercept": False},
    ],
)
def test_another_fits_checkpoint_is_refused_and_kept(interrupted, change):
    path = interrupted(loss="poisson")
    before = path.read_bytes()
    with pytest.raises(ds.DataError, match="other data or options"):
        ds.train(TABLE, "y", checkpoint=path, **({"loss": "poisson"} | change))
    assert path.read_bytes() == before


def test_another_penalty_or_reordered_targets_are_refused(interrupted):
    options = {"loss": "poisson", "alpha": 0.01, "test_size": 0}
    path = interrupted(**options)
    for table, change in [(TABLE, {"penalty": "lasso"}), (TABLE | {"y": TABLE["y"][::-1]}, {})]:
        with pytest.raises(ds.DataError, match="other data or options"):
            ds.train(table, "y", checkpoint=path, **options, **change)


def test_any_other_file_is_refused_and_kept(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ds.DataError, match="not a checkpoint"):
        ds.train(TABLE, "y", checkpoint=path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("name", ["walker", "previous", "extra_visits", "epoch", "trust", "best"])
def test_a_damaged_checkpoint_is_named(interrupted, name):
    path = interrupted(solver="sgd")
    saved = json.loads(path.read_text())
    saved["fits"]["0.0"]["state"][name] = [10**6]
    path.write_text(json.dumps(saved))
    with pytest.raises(ds.DataError, match="damaged"):
        ds.train(TABLE, "y", checkpoint=path, solver="sgd")
