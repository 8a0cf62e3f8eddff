import errno
import gc
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from downslope.errors import DataError, OptionError
from downslope.rows.shelves import Drawers, Place, Shelf, open_place, side_by_side
from downslope.rows.shelves.memory import group_limits, ledger
from downslope.rows.shelves.segments import _writer

needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="Linux only")  # noqa: PTH112


def counting(place, sizes=(3, 0, 6)):
    """Item k is 1,000 copies of k."""

    def produce(source):
        first, count = source
        for k in range(first, first + count):
            yield np.full(1000, float(k))
        return f"{count} items"

    return place.fill(produce, zip(np.cumsum((0, *sizes)).tolist(), sizes, strict=False))


def spilled_bytes():
    return sum(segment.base.used for ref in _writer._open if (segment := ref()) is not None)


def test_items_and_facts_come_in_order(place):
    shelf, facts = counting(place)
    assert facts == ["3 items", "0 items", "6 items"]
    assert list(shelf.map(np.mean)) == list(range(9))
    assert (len(shelf), shelf[-1][0]) == (9, 8)


def test_map_pairs_items_with_shelves_and_sequences(place):
    shelf, _ = counting(place)
    doubled = shelf.map(lambda item: 2 * item).keep()
    mixed = shelf.map(lambda a, b, c, d: a[0] + b[0] + c + d, doubled, range(9), Shelf.of([1] * 9))
    assert list(mixed) == [4 * k + 1 for k in range(9)]
    assert list(mixed.only([1, 7]).keep().map(lambda a, b, c: a + b[0] + c, shelf, [0, 9])) == [
        6,
        45,
    ]


def test_runs_cover_every_item_once(place):
    shelf, _ = counting(place)

    def firsts(run):
        return [item[0] for item in run]

    assert shelf.reduced(firsts, lambda a, b: a + b) == list(range(9))


def test_the_client_hears_of_each_source_that_a_worker_finishes(client):
    def produce(source):
        yield source
        return source

    heard = []
    Place(client=client).fill(produce, range(5), heard.append)
    assert sorted(heard) == list(range(5))


def test_many_sources_are_merged_in_order(place):
    shelf, _ = counting(place, [1] * 35)
    found = shelf.reduced(lambda run: [item[0] for item in run], lambda a, b: a + b)
    assert found == list(range(35))


def test_a_drained_shelf_hands_over_its_items(place):
    shelf, _ = counting(place)
    kept = shelf.drain().map(lambda item: item[:600] + 1).keep()
    assert list(kept.map(np.mean)) == list(range(1, 10))
    with pytest.raises(KeyError):
        list(shelf)


def test_an_error_arrives_as_itself(place):
    def refuse(item):
        raise DataError("no good")

    with pytest.raises(DataError, match="no good"):
        counting(place)[0].map(refuse).keep()


def test_a_function_that_closes_over_a_shelf_cannot_travel():
    with pytest.raises(TypeError, match="cannot travel"):
        pickle.dumps(Shelf.of([1]))


@dataclass
class Odd:
    cells: dict
    matrix: object
    strided: object


def odd_item():
    packed = np.arange(6000.0).reshape(3, 2000)
    cells = Drawers(a=packed[0], b=packed[1], words=["é", ""] * 900, none=np.empty(0))
    matrix = sparse.random_array((500, 40), density=0.1, format="csr", rng=0)
    return Odd(cells, matrix, np.asfortranarray(packed)[::-1, ::3])


def spill(item):
    def produce(_):
        yield item

    return Place(0).fill(produce, [None])[0]


def test_a_spilled_item_comes_back_whole():
    shelf, item = spill(odd_item()), odd_item()
    assert not shelf.is_in_memory
    again = shelf.map(lambda odd: (odd, np.ones(9000))).keep()[0][0]
    for found in (shelf[0], again, pickle.loads(pickle.dumps(shelf[0]))):
        assert list(found.cells) == list(item.cells)
        for name, cells in item.cells.items():
            np.testing.assert_array_equal(found.cells[name], cells)
        np.testing.assert_array_equal(found.matrix.toarray(), item.matrix.toarray())
        np.testing.assert_array_equal(found.strided, item.strided)


def test_views_of_spilled_arrays_are_not_written_again():
    shelf = spill(odd_item())
    before = spilled_bytes()
    kept = shelf.map(lambda odd: (side_by_side([odd.cells["a"], odd.cells["b"]]), np.ones(999)))
    matrix, _ = kept.keep()[0]
    assert spilled_bytes() - before < 10_000
    np.testing.assert_array_equal(matrix, np.arange(4000.0).reshape(2, -1).T)


def test_columns_that_lie_apart_are_not_side_by_side():
    packed = np.arange(12.0).reshape(3, 4)
    assert np.shares_memory(side_by_side(list(packed[1:])), packed)
    for columns in ([packed[0], packed[2]], [packed[0], packed[1].copy()], list(packed.T)):
        assert side_by_side(columns) is None


def test_memory_is_used_up_to_the_limit_and_given_back():
    gc.collect()
    before = ledger.n_bytes
    shelf, _ = counting(Place(before + 35_000))
    assert 32_000 <= ledger.n_bytes - before <= 35_000
    assert list(shelf.map(np.mean)) == list(range(9))
    del shelf
    assert ledger.n_bytes <= before


def test_the_least_limit_of_any_control_group_counts(tmp_path):
    for name, text in {
        "a/b/memory.max": "max",
        "a/memory.max": "700",
        "memory/x/memory.limit_in_bytes": "900",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert sorted(group_limits("0::/a/b\n4:memory:/x\n3:cpu:/a\n", tmp_path)) == [700, 900]


def run_python(code, folder):
    environment = os.environ | {"TMPDIR": str(folder)}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


FILL = """
import os, resource, numpy as np
from downslope.rows.shelves import Place
def fill(count):
    return Place(2**22).fill(lambda _: (np.ones(2**19) for _ in range(count)), [0])[0]
"""


@needs_proc
def test_visits_to_a_spilled_shelf_leave_little_resident(tmp_path):
    code = """
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before, shelf = peak(), fill(64).with_threads(2)
total = lambda items: sum(map(np.sum, items))
assert sum(shelf.map(np.sum)) == total(shelf) == shelf.reduced(total, np.add)
print((peak() - before) // 1024)
"""
    assert int(run_python(FILL + code, tmp_path).stdout) < 80  # of 256 MB


@needs_proc
def test_even_kill_9_leaves_no_spill_file(tmp_path):
    done = run_python(
        FILL + "shelf = fill(3); assert not shelf.is_in_memory; os.kill(os.getpid(), 9)", tmp_path
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (-9, [])


def test_a_full_disk_is_named(monkeypatch):
    class Full:
        def __init__(self, file):
            self.truncate, self.fileno, self.seek, self.close = (
                file.truncate,
                file.fileno,
                file.seek,
                file.close,
            )

        def write(self, _):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    real = tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: Full(real(**options)))
    monkeypatch.setattr(_writer, "_open", [])
    with pytest.raises(OSError, match=r"No space left.*TMPDIR") as caught:
        counting(Place(0))
    assert caught.value.filename == tempfile.gettempdir()


def test_shards_spill_on_their_workers_and_can_be_moved(client):
    shelf, _ = counting(Place(0, client))
    assert not any(shelf.map(lambda item: item.flags.writeable))
    client.replicate(list(shelf._plan.holders[0].futures.values()))
    assert list(shelf.map(np.mean)) == list(range(9))


def test_the_scheduler_is_told_to_leave_visits_with_their_shards(client):
    kept = counting(Place(client=client))[0].map(np.negative).keep()

    def stealable(dask_scheduler):
        visits = [task for task in dask_scheduler.tasks.values() if task.dependencies]
        return [dask_scheduler.extensions["stealing"].steal_time_ratio(task)[1] for task in visits]

    assert set(client.run_on_scheduler(stealable)) == {None}
    assert len(kept) == 9


def test_a_scheduler_that_is_no_address_is_refused():
    pytest.importorskip("distributed")
    with pytest.raises(OptionError, match="cannot be reached"), open_place(None, "nonsense://x"):
        pass
