"""Races on large files, as whole processes, and on a Dask cluster."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import special

import downslope as ds
from benchmarks import data
from benchmarks.race import (
    OUR_GAP,
    PEER_GAP,
    Outcome,
    Unavailable,
    best_time,
    race,
    timed,
)

N_ROWS, LEVELS = 3_000_000, (5, 20, 50, 200, 1000)
_ROWS_PER_WRITE = 250_000

# It trains on as many rows as Downslope does and, unlike Downslope, scores none.
POLARS_AND_GLUM = """
import sys, glum, polars as pl
frame = pl.read_csv(sys.argv[1], schema_overrides={f"c{j}": pl.Categorical for j in range(5)})
frame = frame.head(frame.height * 4 // 5).to_pandas()
model = glum.GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
model.fit(frame.drop(columns="y"), frame["y"])
"""


def write_table(path, n_rows):
    """20 correlated number columns, 5 categories and a class: about 190 bytes a row."""
    import polars as pl

    rng = np.random.default_rng(0)
    coef, effects = rng.normal(0, 0.2, 20), [rng.normal(0, 0.3, count) for count in LEVELS]
    with path.open("wb") as file:
        for top in range(0, n_rows, _ROWS_PER_WRITE):
            X = data.correlated(min(_ROWS_PER_WRITE, n_rows - top), 20, rng)
            codes = [rng.integers(0, count, len(X)) for count in LEVELS]
            scores = X @ coef + sum(effect[own] for effect, own in zip(effects, codes, strict=True))
            columns = {f"x{j}": X[:, j] for j in range(20)}
            columns |= {f"c{j}": "v" + pl.Series(own).cast(str) for j, own in enumerate(codes)}
            columns["y"] = (rng.random(len(X)) < special.expit(scores)).astype(int)
            pl.DataFrame(columns).write_csv(file, include_header=not top, float_precision=5)
        os.fsync(file.fileno())


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="downslope-")


@cache
def table(n_rows):
    write_table(path := Path(_folder().name, f"{n_rows}.csv"), n_rows)
    return path


def process(*arguments):
    """Seconds, peak resident megabytes and standard output."""
    # A child's peak starts from its parent's, so a small process stands between.
    relay = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    command = [sys.executable, "-S", "-c", relay, sys.executable, *map(str, arguments)]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        raise Unavailable(done.stderr[-500:])
    per_megabyte = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return seconds, int(done.stderr.split()[-1]) / per_megabyte, done.stdout


def fit_file(n_rows, *options, runs=3):
    command = "-m", "downslope", "fit", table(n_rows), "--target", "y", "--json", *options
    seconds, peak, output = min(process(*command) for _ in range(runs))
    assert json.loads(output)["converged"]
    return seconds, peak


@race("File to logistic model, 3M rows, 570 MB")
def from_a_file():
    ours, peak = fit_file(N_ROWS)
    peer, peer_peak, _ = min(process("-c", POLARS_AND_GLUM, table(N_ROWS)) for _ in range(2))
    return Outcome(ours, peer, "Polars and glum", f"peaks of {peak:.0f} and {peer_peak:.0f} MB")


@race("File of ten times the rows, `--memory 512MB`")
def larger_than_memory():
    small, _ = fit_file(N_ROWS)
    large, peak = fit_file(10 * N_ROWS, "--memory", "512MB", runs=1)
    note = f"took {large / small:.1f} times as long as 3M rows; peak {peak:.0f} MB"
    return Outcome(large, 10 * small, "ten times Downslope's time on 3M rows", note)


@race("Logistic on two Dask workers, 500,000 × 100")
def on_dask():
    try:
        import dask.array as da
        from dask_ml.linear_model import LogisticRegression as Peer
        from distributed import Client, wait
    except ImportError as error:
        raise Unavailable(f"{error.name} is not installed") from None
    X, y = data.problem("binary", 500_000, 100)

    def objective(model):
        scores = X @ np.ravel(model.coef_) + model.intercept_
        return np.logaddexp(0, (1 - 2 * y) * scores).mean()

    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    ) as client:
        peers = []
        for n_parts in (2, 8):
            lazy = [on_workers(client, da, array, n_parts) for array in (X, y)]
            wait(lazy)
            ours = best_time(lambda lazy=lazy: ds.LogisticRegression(C=np.inf).fit(*lazy))
            traffic = measure_traffic(lambda lazy=lazy: ds.LogisticRegression(C=np.inf).fit(*lazy))
            least = objective(ds.LogisticRegression(C=np.inf, tol=None).fit(X, y))
            assert objective(ours[1]) / least - 1 <= OUR_GAP
            peers.append((ours[0], traffic, *fastest_peer(Peer, lazy, objective, least)))
            print(f"  {n_parts} partitions: {peers[-1]}", file=sys.stderr)
    # Each side gets the partitioning that suits it.
    ours, traffic, _, _ = min(peers)
    *_, peer, solver = min(peers, key=lambda found: found[2])
    return Outcome(ours, peer, f"dask-ml `{solver}`", traffic)


def on_workers(client, da, array, n_parts):
    parts = np.array_split(array, n_parts)
    futures = client.scatter(parts, hash=False)
    return da.concatenate(
        [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)]
    ).persist()


def fastest_peer(Peer, lazy, objective, least):
    """Each solver gets the fewest iterations that bring it close enough, while it can still win."""
    fastest = 20.0, ""
    Peer(solver="newton", max_iter=1).fit(*lazy)
    for solver in ("newton", "lbfgs", "admm", "gradient_descent", "proximal_grad"):
        for count in (1, 2, 3, 4, 5, 6, 8, 12, 20, 40, 80, 160):
            fit = partial(Peer(solver=solver, C=1e9, max_iter=count).fit, *lazy)
            seconds, model = timed(fit)
            if objective(model) / least - 1 <= PEER_GAP:
                fastest = min(fastest, (best_time(fit, 2)[0], solver))
                break
            if seconds > fastest[0]:
                break
    return fastest


def measure_traffic(fit):
    """Rounds of tasks, and the bytes that cross the loopback device on each of their hops."""
    from unittest.mock import patch

    import psutil

    from downslope.rows.shelves.cluster import Cluster

    def sent():
        counters = psutil.net_io_counters(pernic=True)
        return sum(own.bytes_sent for name, own in counters.items() if name.startswith("lo"))

    with patch.object(Cluster, "_map", autospec=True, side_effect=Cluster._map) as rounds:
        before, model = sent(), fit()
        megabytes = (sent() - before) / 1e6
    return f"{model.n_iter_} epochs, {rounds.call_count} rounds, {megabytes:.0f} MB sent"
