"""Components, clusters and anomalies against scikit-learn's fastest way to an equal answer."""

from functools import partial

import numpy as np

import downslope as ds
from benchmarks import data
from benchmarks.race import Outcome, best_time, race, timed

SEEDS = range(3)


def components(X, count, solvers):
    from sklearn.decomposition import PCA

    ours, model = best_time(lambda: ds.PCA(count).fit(X), 1)
    arrived = []
    for solver in solvers:
        seconds, peer = best_time(lambda s=solver: PCA(count, svd_solver=s).fit(X), 1)
        if np.allclose(peer.explained_variance_, model.explained_variance_, rtol=1e-6, atol=0):
            arrived.append((seconds, f"scikit-learn `{solver}`"))
    return Outcome(ours, *min(arrived), "variances agree to 1e-6")


@race("PCA, 1M × 50, 10 components")
def tall_components():
    return components(data.correlated(10**6, 50, np.random.default_rng(0)), 10, ["covariance_eigh"])


@race("PCA, 1,000 × 20,000, 10 components")
def wide_components():
    X = data.correlated(1000, 20_000, np.random.default_rng(0), 0.999)
    return components(X, 10, ["randomized", "arpack"])


@race("PCA, sparse 100k × 50k, 10 components")
def sparse_components():
    return components(data.documents(100_000, 50_000, 50)[0], 10, ["arpack"])


@race("PCA, 200 × 10, 3 components")
def small_components():
    return components(
        data.correlated(200, 10, np.random.default_rng(0)), 3, ["covariance_eigh", "full"]
    )


def clusters(X, count):
    """Mean times over seeds. A peer counts if its mean inertia is within 1% of ours."""
    from sklearn.cluster import KMeans, MiniBatchKMeans

    def averaged(kind):
        kind(count, random_state=0).fit(X[:100_000])
        clock = timed if len(X) > 100_000 else partial(best_time, least_seconds=0.1)
        runs = [clock(lambda s=seed: kind(count, random_state=s).fit(X)) for seed in SEEDS]
        return np.mean([(seconds, model.inertia_) for seconds, model in runs], axis=0)

    ours, inertia = averaged(ds.KMeans)
    kinds = {"KMeans": KMeans}
    if len(X) > 100_000:
        # At this many rows, batches of 16,384 are faster than the default.
        kinds["MiniBatchKMeans"] = partial(MiniBatchKMeans, batch_size=2**14)
    peers = [(*averaged(kind), name) for name, kind in kinds.items()]
    # If no peer is as good, the fastest is named all the same.
    seconds, _, name = min([peer for peer in peers if peer[1] <= 1.01 * inertia] or peers)
    ratios = ", ".join(f"{name}'s {own / inertia:.3f}" for _, own, name in peers)
    return Outcome(ours, seconds, name, f"inertia over ours: {ratios}")


@race("K-means, 1M × 50, 10 blobs")
def blobs():
    from sklearn.datasets import make_blobs

    return clusters(make_blobs(10**6, 50, centers=10, cluster_std=5, random_state=0)[0], 10)


@race("K-means, 1M × 50, 8 clusters where there are none")
def no_blobs():
    return clusters(data.correlated(10**6, 50, np.random.default_rng(0)), 8)


@race("K-means, 200 × 10, 5 clusters")
def few_rows():
    return clusters(data.correlated(200, 10, np.random.default_rng(0)), 5)


@race("K-means, digits (1,797 × 64), 10 clusters")
def digits():
    from sklearn.datasets import load_digits

    return clusters(load_digits().data, 10)


def with_outliers(n_rows, n_columns, share=0.05):
    """Correlated rows, and outliers whose columns have the same spreads and less correlation."""
    rng = np.random.default_rng(0)
    X, is_odd = data.correlated(n_rows, n_columns, rng), rng.random(n_rows) < share
    X[is_odd] = data.correlated(is_odd.sum(), n_columns, rng, 0.8)
    return data.in_mixed_units(X, rng), is_odd


@race("Anomalies, 1M × 50, 5% planted, fit and score")
def anomalies():
    from sklearn.covariance import EllipticEnvelope
    from sklearn.metrics import roc_auc_score

    X, is_odd = with_outliers(10**6, 50)
    ours, scores = best_time(lambda: ds.AnomalyDetector().fit(X).score_samples(X), 2)
    # On all the rows it takes minutes, so it is given the few that come within 0.002 of our AUC.
    auc = roc_auc_score(is_odd, -scores)
    for n_rows in (2_500, 5_000, 10_000, 20_000, 40_000):
        peer = EllipticEnvelope(random_state=0)
        seconds, theirs = timed(lambda p=peer, n=n_rows: p.fit(X[:n]).score_samples(X))
        if (their_auc := roc_auc_score(is_odd, -theirs)) >= auc - 0.002:
            break
    name = f"EllipticEnvelope fitted on {n_rows:,} rows"
    return Outcome(ours, seconds, name, f"AUC {auc:.4f} against {their_auc:.4f}")
