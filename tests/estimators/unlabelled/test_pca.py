import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import decomposition

import downslope as ds


def correlated(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, n_columns)).cumsum(axis=1)


def assert_matches_svd(model, X):
    centred = X - X[0]
    centred -= centred.mean(axis=0)
    _, values, vectors = np.linalg.svd(centred, full_matrices=False)
    count = model.n_components_
    vectors = vectors[:count] * np.sign(np.vecdot(vectors[:count], model.components_))[:, None]
    np.testing.assert_allclose(model.singular_values_, values[:count], rtol=1e-9)
    np.testing.assert_allclose(model.components_, vectors, atol=1e-9)
    np.testing.assert_allclose(
        model.explained_variance_ratio_, values[:count] ** 2 / sum(values**2)
    )
    # `mean_` can be no nearer than the spacing of the numbers.
    within = 1e-9 * values[0] + 4 * np.spacing(np.abs(X).max())
    np.testing.assert_allclose(model.transform(X), centred @ vectors.T, atol=within)


@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize(
    ("shape", "count", "solver"),
    [
        ((3000, 20), None, "auto"),
        ((900, 150), 4, "auto"),
        ((720, 710), 3, "auto"),
        ((40, 300), 39, "auto"),
        ((200, 300), 5, "arpack"),
    ],
)
def test_matches_an_svd(shape, count, solver, offset):
    X = correlated(*shape) + offset
    assert_matches_svd(ds.PCA(count, svd_solver=solver).fit(X), X)


@pytest.mark.parametrize("shape", [(20, 300), (20, 20)])
def test_the_last_component_of_few_rows_has_no_variance(shape):
    X = correlated(*shape)
    model, values = ds.PCA().fit(X), np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(model.singular_values_, values, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(20), atol=1e-11)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)


def test_small_components_keep_their_digits():
    X = correlated(2000, 6)
    in_mixed_units = X * 10.0 ** np.arange(-2, 4)
    assert_matches_svd(ds.PCA().fit(in_mixed_units), in_mixed_units)
    X[:, 5] = X[:, 0] + 1e-5 * X[:, 5]
    assert_matches_svd(ds.PCA().fit(X), X)


def test_dependent_and_constant_columns_have_no_variance_and_spoil_no_other():
    X = correlated(2000, 4)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.full(2000, 7.1), X[:, 2] + 1e-4 * X[::-1, 3]])
    model, values = ds.PCA().fit(X), np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(model.singular_values_, values, rtol=1e-9, atol=1e-11 * values[0])
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(7), atol=1e-12)


def test_sparse_rows_with_a_column_of_timestamps():
    X = sparse.random(800, 700, 0.02, "lil", random_state=0) * 1.0
    X[:, 300] = 1e7 + correlated(800, 1)
    X = sparse.csr_array(X @ sparse.diags(1 / np.sqrt(1 + np.arange(700))))
    model = ds.PCA(3).fit(X)
    assert_matches_svd(model, X.toarray())
    np.testing.assert_allclose(model.transform(X), model.transform(X.toarray()), atol=1e-9)


@pytest.mark.parametrize("solver", ["auto", "arpack"])
@pytest.mark.parametrize("wanted", [3, 0.9, 0.999])
def test_agrees_with_scikit_learn(wanted, solver):
    X = correlated(500, 60)
    ours = ds.PCA(wanted, whiten=True, svd_solver=solver).fit(X)
    theirs = decomposition.PCA(wanted, whiten=True, svd_solver="full").fit(X)
    for name in ("components_", "explained_variance_", "mean_", "noise_variance_", "n_components_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    scores = theirs.transform(X)
    np.testing.assert_allclose(ours.transform(X), scores, atol=1e-7)
    np.testing.assert_allclose(
        ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-7
    )


def test_a_frame_keeps_its_column_order_with_levels_in_place():
    frame = pd.DataFrame({"kind": list("abcab") * 20, "size": np.arange(100.0) % 7})
    written = pd.get_dummies(frame)[["kind_a", "kind_b", "kind_c", "size"]].to_numpy(float)
    np.testing.assert_allclose(
        ds.PCA(2).fit(frame).components_, ds.PCA(2).fit(written).components_, atol=1e-12
    )


@pytest.mark.parametrize("solver", ["auto", "arpack"])
@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_constant_rows_have_no_variance(shape, solver):
    model = ds.PCA(0.5, whiten=True, svd_solver=solver).fit(np.full(shape, 0.1))
    assert model.explained_variance_ratio_.tolist() == [0]
    assert not model.transform(np.full(shape, 0.1)).any()


@pytest.mark.parametrize("wanted", [0, 1.0, -1, "mle", True, 4])
def test_refuses_impossible_counts(wanted):
    with pytest.raises(ValueError, match="n_components"):
        ds.PCA(wanted).fit(correlated(10, 3))
