"""Estimators and `train`, given arrays that are on a GPU or told to use one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import downslope as ds
from downslope.errors import OptionError
from tests.reference import draw_target

HOUSES = Path(__file__).parents[3] / "examples" / "houses.csv"


def data(loss, n_rows, n_columns=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) + 3
    return X, draw_target(loss, X, rng), rng.integers(1, 4, n_rows) * 1.0


def same_model(ours, expected, tolerance=1e-7):
    assert type(ours.coef_) is np.ndarray
    np.testing.assert_allclose(ours.coef_, expected.coef_, atol=tolerance)
    np.testing.assert_allclose(ours.intercept_, expected.intercept_, atol=10 * tolerance)


@pytest.fixture(scope="module")
def torch(card):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("This PyTorch has no CUDA")
    return torch


def test_a_regressor_predicts_where_x_is(cupy, n_rows):
    X, y, weights = data("poisson", n_rows)
    there, offset = cupy.asarray(X), np.log(weights)
    expected = ds.PoissonRegressor().fit(X, y, weights, offset)
    model = ds.PoissonRegressor().fit(there, cupy.asarray(y), weights, cupy.asarray(offset))
    same_model(model, expected)
    predicted = model.predict(there, offset)
    assert isinstance(predicted, cupy.ndarray)
    np.testing.assert_allclose(predicted.get(), expected.predict(X, offset), rtol=1e-6)
    assert model.score(there, cupy.asarray(y)) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_a_classifier_predicts_where_x_is(cupy, n_rows, loss):
    X, y, weights = data(loss, n_rows)
    there, y = cupy.asarray(X), 10 * y.astype(int) - 3
    expected = ds.LogisticRegression(class_weight="balanced").fit(X, y, weights)
    model = ds.LogisticRegression(class_weight="balanced").fit(there, cupy.asarray(y), weights)
    same_model(model, expected)
    assert model.classes_.tolist() == expected.classes_.tolist()
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        found = getattr(model, method)(there).get()
        np.testing.assert_allclose(found, getattr(expected, method)(X), atol=1e-6)
    named = ds.LogisticRegression().fit(X, y.astype(str))
    assert named.predict(there).tolist() == named.predict(X).tolist()


def test_host_data_is_moved_and_timestamps_keep_their_digits(cupy):
    X = 1.7e12 + np.random.default_rng(0).integers(0, 20_000, (24, 1))
    for given in (X, sparse.csr_array(X)):
        model = ds.LinearRegression(device="cuda").fit(given, 0.002 * (X[:, 0] - 1.7e12))
        assert model.coef_[0] == pytest.approx(0.002, rel=1e-12)
        assert type(model.predict(given)) is np.ndarray


def test_held_out_rows_are_watched(cupy, n_rows):
    X, y, _ = data("logistic", n_rows)
    options = {"solver": "batch", "learning_rate": 0.5, "max_iter": 2, "tol": None}
    for extra, given in (({"validation_fraction": 0.3}, ()), ({}, (X[:9], y[:9]))):
        histories = [
            ds.LogisticRegression(random_state=0, **options, **extra)
            .fit(move(X), move(y), **dict(zip(("X_val", "y_val"), map(move, given), strict=False)))
            .history_.validation_loss
            for move in (cupy.asarray, np.asarray)
        ]
        np.testing.assert_allclose(*histories, rtol=1e-10)


def test_bad_input_is_named(cupy):
    X, y, weights = map(cupy.asarray, data("squared", 9))
    model = ds.Ridge().fit(X, y)
    for given, message in (
        ((X[:, 0], y), r"shape \(9,\)"),
        ((X, y[1:]), "X has 9 rows, but y has 8"),
        ((X, y, -weights), r"sample_weight is negative \(-\d\) in row 0"),
        ((X, cupy.where(cupy.arange(9) == 4, np.inf, y)), "y has infinity in row 4"),
        ((X * 1j, y), "real numbers"),
    ):
        with pytest.raises(ds.DataError, match=message):
            ds.Ridge().fit(*given)
    with pytest.raises(ds.DataError, match=r"in row 0 .* must not be negative"):
        ds.PoissonRegressor().fit(X, -weights)
    X[7, 1] = np.nan
    for call in (lambda: ds.Ridge().fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ds.DataError, match="NaN in row 7, column 1"):
            call()


def test_what_a_gpu_does_not_do_is_refused(cupy):
    X, y, _ = data("squared", 9)
    there = cupy.asarray(X)
    for call, message in (
        (lambda: ds.Ridge(solver="sgd").fit(there, y), "one row at a time"),
        (lambda: ds.Ridge(device="cpu").fit(there, y), "X is on cuda:0"),
        (lambda: ds.Ridge(device="cuda:99").fit(X, y), "no device 'cuda:99'"),
        (lambda: ds.Ridge(device="cuda").partial_fit(X, y), "cannot use a GPU"),
        (lambda: ds.Ridge().partial_fit(there, y), "move it to the host"),
        (lambda: ds.Ridge().fit(X, y).summary(there, y), "move it to the host"),
        (lambda: ds.LassoCV(device="cuda").fit(X, y), "cannot use a GPU"),
        (lambda: ds.LassoCV().fit(there, y), "move it to the host"),
    ):
        with pytest.raises(OptionError, match=message):
            call()


def test_the_cpu_needs_nothing_of_cuda_and_a_missing_gpu_is_named():
    script = """
import os, sys, numpy as np, downslope as ds
from downslope.errors import OptionError
os.environ["CUDA_VISIBLE_DEVICES"] = ""
X = np.random.default_rng(0).normal(size=(9, 2))
ds.Ridge().fit(X, X[:, 0]).predict(X)
assert not {"cupy", "downslope.rows.cuda"} & set(sys.modules)
for device in ("cuda", "gpu"):
    try:
        ds.Ridge(device=device).fit(X, X[:, 0])
    except OptionError as error:
        print(error)
"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    missing, misspelt = found.stdout.splitlines()
    assert "NVIDIA GPU" in missing
    assert "must be 'cpu', 'cuda'" in misspelt


def test_x_is_not_copied(card, torch):
    X = torch.randn(2_000_000, 64, device="cuda")
    y, pool = X[:, 0] + torch.randn_like(X[:, 0]) > 0, card.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    first, second = (ds.LogisticRegression().fit(own, y) for own in (X, card.from_dlpack(X)))
    assert pool.total_bytes() - before < X.nbytes
    assert first.coef_.tolist() == second.coef_.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int32"])
def test_tensors_give_tensors(torch, dtype):
    X, y, _ = data("multinomial", 5000, 7)
    X = torch.tensor(4 * X, device="cuda").to(getattr(torch, dtype))
    host = X.double().cpu().numpy()
    X.requires_grad_(X.is_floating_point())
    model = ds.LogisticRegression().fit(X, torch.tensor(y, device="cuda").long())
    same_model(model, expected := ds.LogisticRegression().fit(host, y))
    assert model.predict(X).device == X.device
    assert model.predict(X).tolist() == expected.predict(host).tolist()
    np.testing.assert_allclose(
        model.predict_proba(X).cpu(), expected.predict_proba(host), atol=1e-6
    )


def test_work_queued_on_other_streams_is_waited_for(card, torch):
    X, y = torch.zeros(100_000, 3, device="cuda"), torch.zeros(100_000, device="cuda")
    ds.Ridge().fit(torch.randn_like(X), y).predict(X)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), card.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(10**9)
        y += X.normal_().sum(dim=1)
        model = ds.Ridge().fit(X, y)
        assert float((model.predict(X) - y).abs().max()) < 1e-3
    np.testing.assert_allclose(model.coef_, 1, atol=1e-3)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_matrices_on_the_device(card, torch):
    from cupyx.scipy import sparse as gpu_sparse

    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40)) * (rng.random((3000, 40)) < 0.2)
    X[:, 5] = 1.7e12 + rng.integers(0, 1000, 3000)
    y = draw_target("squared", X, rng) + 0.01 * (X[:, 5] - 1.7e12)
    expected, tensor = ds.Lasso(0.01).fit(X, y), torch.tensor(X, device="cuda")
    csr = gpu_sparse.csr_matrix(sparse.csr_matrix(X))
    for given in (csr, csr.tocsc(), tensor.to_sparse_csr(), tensor.to_sparse()):
        model = ds.Lasso(0.01).fit(given, y)
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)
        np.testing.assert_allclose(model.predict(given).tolist(), model.predict(X), atol=1e-4)
    csr.indices[-1] = 40
    with pytest.raises(ds.DataError, match="malformed"):
        ds.Lasso().fit(csr, y)


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso"}, {"solver": "minibatch"}])
def test_a_table_gives_the_model_of_the_cpu(card, options):
    cpu, gpu = (ds.train(HOUSES, target="price", device=d, **options) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.predict(HOUSES), cpu.predict(HOUSES), rtol=1e-3)
