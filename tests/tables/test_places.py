"""One table, encoder and set of notes, wherever the rows are kept."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest

from downslope.errors import DataError, OptionError
from downslope.rows.shelves import Place, Shelf
from downslope.tables import FeatureOptions, Kind, learn_encoder, read_table
from tests.tables.features.test_learn import mixed
from tests.tables.helpers import contents, design

N_ROWS = 1500
FEATURES = FeatureOptions(splines="z", interact="c:g")


def awkward():
    """Several columns can be settled only by the last rows, or only by the first."""
    row = np.arange(N_ROWS)
    frame = pd.DataFrame(mixed(N_ROWS))
    return frame.assign(
        weekday=frame["when"].dt.day_name(),
        id=row,
        token=[f"t{i:x}z" for i in row],
        late=np.where(row < N_ROWS - 20, "early", "late"),
        scale=np.where(row < N_ROWS - 100, (row % 3).astype(str), "3+"),
        sensor=np.where(np.isin(row, [0, N_ROWS - 1]), -999, row % 50),
        price=[f"${i},000.50" for i in row % 90 + 1],
        broken=np.where(row == N_ROWS - 2, "about 80", (row * 0.37).astype(str)),
    )


def learned(source, place):
    table = read_table(source, place=place)
    rows = table.chunks.map(lambda chunk: (chunk.start + np.arange(chunk.n_rows)) % 5 > 0)
    return table, learn_encoder(table, FEATURES, ["broken"], rows)


def assert_alike(found, expected):
    (table, encoder), (expected_table, expected_encoder) = found, expected
    assert table.columns == expected_table.columns
    assert (encoder, encoder.notes) == (expected_encoder, expected_encoder.notes)
    np.testing.assert_equal(design(encoder, table), design(encoder, expected_table))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("shards"), awkward()
    frame.to_csv(folder / "whole.csv", index=False)
    frame[:500].to_csv(folder / "part-1.csv", index=False)
    frame[:0].to_csv(folder / "part-2.csv", index=False)
    frame[500:900].rename(columns=str.upper).to_parquet(folder / "part-3.parquet")
    frame[900:].iloc[:, ::-1].to_csv(folder / "part-10.csv.gz", index=False)
    return folder


def test_shards_give_what_one_file_in_memory_does(place, folder, monkeypatch):
    monkeypatch.chdir(folder)
    table, encoder = found = learned("part-*", place)
    assert table.bounds == (0, 500, 900, N_ROWS)
    assert table.chunks.is_remote == place.is_remote
    assert_alike(found, learned("whole.csv", None))
    assert [item.column for item in encoder.left_out] == ["id", "token"]
    assert {"late=late", "scale=3+", "sensor missing", "when month=May"} <= set(encoder.names)
    assert not any(name.startswith("when weekday") for name in encoder.names)
    assert table.levels("late") == ("early", "late")
    with pytest.raises(DataError, match=r"row 599 of part-10\.csv\.gz holds 'about 80'"):
        table.find("broken")


def test_a_dask_frame_gives_what_the_whole_frame_does(place):
    frame = awkward()
    partitioned = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    table, _ = found = learned(partitioned, place)
    assert len(table.chunks) == 3
    assert_alike(found, learned(frame, None))
    assert "row 1,499 of the data frame" in table.columns["broken"].problem


def test_a_frame_from_here_is_spread_over_the_workers(client, monkeypatch):
    monkeypatch.setattr("downslope.tables.formats.parts._CELLS_PER_PART", 600 * awkward().shape[1])
    found = learned(awkward(), Place(client=client))
    assert found[0].bounds == (0, 600, 1200, N_ROWS)
    assert_alike(found, learned(awkward(), None))


def test_a_faulty_shard_is_named(place, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_bytes(gzip.compress(b"x,y\n" + b"3,4\n" * 100)[:-12])
    with pytest.raises(DataError, match=r"b\.csv cannot be read"):
        read_table(tmp_path / "*.csv", place=place)
    (tmp_path / "b.csv").write_text("x,z\n3,4\n")
    with pytest.raises(DataError, match=r"b\.csv and .*a\.csv .* only one of them has 'y' and 'z'"):
        read_table(tmp_path / "*.csv", place=place)
    (tmp_path / "b.csv").unlink()
    (tmp_path / "b.csv").symlink_to(tmp_path / "gone")
    with pytest.raises(DataError, match=r"b\.csv cannot be read"):
        read_table(tmp_path / "*.csv", place=place)


def test_workers_have_no_pipes(client, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for source in ("-", tmp_path / "pipe"):
        with pytest.raises(OptionError, match="cannot read standard input or a pipe"):
            read_table(source, place=Place(client=client))


def test_sparse_shards(place, tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1 5:2\n0 2:3\n" * 400)
    (tmp_path / "b.svm").write_text("1 9:4 11:1\n" * 400)
    table = read_table(tmp_path / "*.svm", place=place)
    assert table.columns["features"].kind is Kind.SPARSE
    columns = design(learn_encoder(table, exclude=["label"]), table)
    sums = {name: cells.sum() for name, cells in columns.items()}
    assert sums == {"1": 400, "2": 1200, "5": 800, "9": 1600, "11": 400}


@pytest.mark.parametrize("memory", [None, 0])
def test_plain_numbers_are_encoded_without_a_copy(small_chunks, tmp_path, memory):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 4)), columns=list("abcy"))
    frame.to_csv(tmp_path / "a.csv", index=False)
    table = read_table(tmp_path / "a.csv", place=Place(memory))
    assert contents(table) == frame.to_dict("list")
    chunk = table.chunks[1]
    block = learn_encoder(table, exclude=["y"]).encode(chunk)
    assert np.shares_memory(block.numbers, chunk.numbers("b"))
    np.testing.assert_equal(block.numbers, frame[list("abc")][chunk.start :][: chunk.n_rows].values)


def test_more_columns_need_no_more_passes(monkeypatch):
    def n_passes(copies):
        passes, reduced = [], Shelf.reduced
        frame = pd.concat([awkward().add_prefix(f"{i} ") for i in range(copies)], axis=1)
        with monkeypatch.context() as patch:
            patch.setattr(Shelf, "reduced", lambda *given: passes.append(1) or reduced(*given))
            learn_encoder(read_table(frame), exclude=[f"{i} broken" for i in range(copies)])
        return len(passes)

    assert n_passes(2) == n_passes(4) <= 8
