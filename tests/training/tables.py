"""Small made-up tables, as dictionaries of columns."""

import csv

import numpy as np
from scipy.special import expit

FIVE_HOUSES = {"x": [1, 5, 10, 15, 20], "y": [9, 25, 45, 65, 85]}


def healthy(n=400, seed=0, target="number"):
    """Two number columns and a category, with a target that is linear in them."""
    rng = np.random.default_rng(seed)
    a, b, colour = rng.normal(50, 10, n), rng.normal(size=n), rng.integers(0, 3, n)
    z = 0.08 * (a - 50) - 0.6 * b + 0.5 * colour - 0.5
    targets = {
        "number": 10 + z + rng.normal(size=n) / 2,
        "positive": np.exp(z + rng.normal(size=n) / 3),
        "count": rng.poisson(np.exp(z / 2)),
        "two": np.where(rng.random(n) < expit(z), "yes", "no"),
        "three": np.array(["low", "mid", "top"])[
            (np.outer(z, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(1)
        ],
    }
    return {
        "a": a,
        "b": b,
        "colour": np.array(["blue", "green", "red"])[colour],
        "y": targets[target],
    }


def rows_of(table, rows):
    return {name: np.asarray(values)[rows] for name, values in table.items()}


def design_of(table, model):
    """The model's features built by hand from their names: `column` or `column=level`."""
    columns = []
    for name in model.coefficients:
        column, _, level = name.partition("=")
        columns.append(np.asarray(table[column]) == level if level else table[column])
    return np.column_stack(columns).astype(float)


def written(path, table):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(table)
        writer.writerows(
            zip(*(np.asarray(values).tolist() for values in table.values()), strict=True)
        )
    return path


def kinds(model):
    return {finding.kind: finding for finding in model.training.findings}
