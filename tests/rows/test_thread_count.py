from joblib import Parallel, delayed, parallel_config

from downslope.rows.threads import count_threads


def test_a_limit_for_workers_holds_in_them_and_not_in_their_parent(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    every_core = count_threads(-1)
    assert count_threads(None) == every_core
    with parallel_config("loky", inner_max_num_threads=1):
        found = Parallel(2)(delayed(count_threads)(n_jobs) for n_jobs in (None, -1))
    assert found == [1, every_core]
