"""Seeded damage to the readers' input. Set DOWNSLOPE_FUZZ to a number of seeds for a longer run."""

import csv
import gzip
import io
import json
import os
import random

import numpy as np
import pandas as pd
import pytest

from downslope.errors import DataError
from downslope.tables import Encoder, Kind, ReadOptions, learn_encoder, read_table
from tests.tables.helpers import cells, contents, design

SEEDS = range(int(os.environ.get("DOWNSLOPE_FUZZ", "40")))
SCRAPS = [
    *"\n\r\t\0 \"',;|#:{}[]\\-+.%$()eEkMT/",
    *("\r\n", '""', "\ufeff", "\x1f", "\x0c", "\u2028", "é", "١", "²", "𝟙", "９", "İ", "ſ"),
    *("NA", "nan", "inf", "-inf", "1e999", "1e308", "-1e308", "5e-324", "9" * 400, "-999", "1_0"),
    *(
        "1,234",
        "1.234,5",
        "1.2k",
        "12 kg",
        "0x10",
        "+-",
        "true",
        "Total",
        "null",
        "24:00",
        "6:30 PM",
    ),
    *("2024-02-30", "13/01/2024", "01/13/24", "0000-00-00", "31 Jan 2024", "20240131", "45322"),
]
NUMBER_FORMS = [
    lambda v: f"{v:.2f}",
    lambda v: f"{v:,.2f}",
    lambda v: f"{v:,.2f}".translate(str.maketrans(".,", ",.")),
    lambda v: f"{v:,.2f}".replace(",", "'"),
    lambda v: f"{v:.12e}",
    lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}",
    lambda v: f" {v:.2f} kg".replace("-", "−"),
    lambda v: f"{v / 1000:.5f}k" if abs(v) > 1000 else f"{v:.2f}",
]
DATE_FORMS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]


def frame(rng, n_rows):
    days = [rng.randrange(3000) for _ in range(n_rows)]
    return pd.DataFrame(
        {
            "x": [round(rng.gauss(0, 3000), 2) for _ in days],
            "n": [rng.randrange(50) for _ in days],
            "c": [rng.choice(["red", "dark, blue", 'a "b"', "Köln"]) for _ in days],
            "d": pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D"),
        }
    )


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def saved(data, form):
    stream = io.BytesIO()
    if form in ("csv", "gzip", "wide"):
        data = pd.concat([data[:8]] * 130, axis=1) if form == "wide" else data
        text = data.to_csv(index=False).encode()
        return gzip.compress(text) if form == "gzip" else text
    if form in ("json", "lines"):
        return data.to_json(orient="records", lines=form == "lines", date_format="iso").encode()
    if form == "aligned":
        return data.drop(columns="c").to_string(index=False).encode()
    if form == "libsvm":
        return "".join(f"{n % 2} {n + 1}:{x} 60:1\n" for x, n in data[["x", "n"]].values).encode()
    data.to_parquet(stream) if form == "parquet" else data[:20].to_excel(stream, index=False)
    return stream.getvalue()


def damaged(content, rng):
    for _ in range(rng.randrange(1, 6)):
        at = rng.randrange(min(len(content), rng.choice([80, 10**9])) + 1)
        scrap = rng.choice([rng.choice(SCRAPS).encode(), rng.randbytes(1), b""])
        content = content[:at] + scrap + content[at + rng.choice([0, 1, len(scrap), 30]) :]
    return content[: rng.randrange(len(content) + 1)] if rng.random() < 0.1 else content


def check_usable(table):
    """What was read must add up, and make finite features under an encoder that can be saved."""
    assert sum(chunk.n_rows for chunk in table.chunks) == table.n_rows
    for name, column in table.columns.items():
        if column.kind is Kind.NUMBER and not column.problem:
            present = [value for value in cells(table, name) if value is not None]
            assert (min(present, default=None), max(present, default=None)) == (
                column.low,
                column.high,
            )
            assert len(present) == table.n_rows - column.n_missing
    encoder = learn_encoder(table, exclude=[n for n, c in table.columns.items() if c.problem])
    assert Encoder.from_record(json.loads(json.dumps(encoder.to_record()))) == encoder
    assert all(np.isfinite(values).all() for values in design(encoder, table).values())
    return encoder


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_file_is_read_or_refused(read, request, seed):
    rng = random.Random(seed)
    if seed % 2:
        request.getfixturevalue("small_chunks")
    forms = [
        "csv",
        "csv",
        "csv",
        "gzip",
        "json",
        "lines",
        "aligned",
        "libsvm",
        "parquet",
        "excel",
        "wide",
    ]
    content = saved(frame(rng, rng.choice([3, 300])), forms[seed % len(forms)])
    for _ in range(3):
        try:
            table = read(damaged(content, rng))
        except DataError as error:
            assert "data.csv" in str(error)
        else:
            check_usable(table)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_cells_make_a_column_or_a_clear_problem(seed):
    rng = random.Random(seed)

    def column():
        words = [
            "".join(rng.choices([*SCRAPS, *"0123456789" * 4], k=rng.randrange(4))) for _ in range(5)
        ]
        usual = rng.choice(
            [words, ["1", "2.5", "7"], ["2024-01-31", "2023-05-06"], ["9:30", "8:15"]]
        )
        return [rng.choice(usual if rng.random() < 0.9 else words) for _ in range(12)]

    options = ReadOptions(
        missing=rng.choice([(), rng.choice(SCRAPS)]), decimal=rng.choice([None, ","])
    )
    encoder = check_usable(read_table({f"v{j}": column() for j in range(10)}, options))
    for learned in encoder.columns:
        try:
            check_usable(read_table({learned.name: column()}, expected=[learned]))
        except DataError as error:
            assert repr(learned.name) in str(error)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_of_saving_a_table_gives_it_back(read, request, seed):
    rng = random.Random(seed)
    if seed % 2:
        request.getfixturevalue("small_chunks")
    data = frame(rng, 400)
    number, date, blank = map(rng.choice, (NUMBER_FORMS, DATE_FORMS, ["", "NA", "?", "-"]))
    gaps = set(rng.sample(range(400), 3))
    rows = [
        [blank if i in gaps else number(x), n, c, d.strftime(date)]
        for i, (x, n, c, d) in enumerate(data.values)
    ]
    text = as_csv(
        [list(data), *rows],
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
    )
    assert contents(read(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))) == {
        "x": [None if i in gaps else x for i, x in enumerate(data["x"])],
        "n": data["n"].tolist(),
        "c": data["c"].tolist(),
        "d": data["d"].dt.strftime("%Y-%m-%d").tolist(),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fast_parser_agrees_with_the_careful_one(read, request, seed):
    rng = random.Random(seed)
    lines = frame(rng, 600).drop(columns="d").to_csv(index=False).split("\n")
    for at in rng.sample(range(300, 600), 2):
        cut = rng.choice([0, lines[at].find(","), rng.randrange(len(lines[at]) + 1)])
        scrap = rng.choice(SCRAPS)
        lines[at] = lines[at][: cut * rng.randrange(2)] + scrap + lines[at][cut:]

    def outcome():
        try:
            table = read("\n".join(lines))
        except DataError as error:
            return str(error)
        faults = {
            name: (c.problem or "").partition(", but")[2] for name, c in table.columns.items()
        }
        return [fault or cells(table, name) for name, fault in faults.items()]

    careful = outcome()
    request.getfixturevalue("small_chunks")
    assert outcome() == careful
