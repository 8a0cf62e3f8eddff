import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from downslope.cli import main
from downslope.cli.arguments import attribute_lines
from downslope.training import load, train
from downslope.training.options.fit import Options
from downslope.training.options.keywords import flag, keywords_of
from tests.training.tables import FIVE_HOUSES, healthy, written

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds t.csv, and gives (status, output, errors)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOWNSLOPE_TRACEBACK", "1")
    written(tmp_path / "t.csv", healthy(100))

    def run(line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_the_example_from_table_to_predictions(run):
    status, summary, _ = run("fit --target price --model m.json", EXAMPLES / "houses.csv")
    assert status == 0
    for part in ("Test R² 0.8", "236 train, 59 test, 0 skipped", "reached the optimum", "area_m2"):
        assert part in summary
    _, output, errors = run("predict m.json", EXAMPLES / "new_houses.csv")
    header, *lines = output.splitlines()
    assert (header, errors) == ("prediction", "")
    assert list(map(float, lines)) == load("m.json").predict(EXAMPLES / "new_houses.csv").tolist()
    assert "295 scored" in run("evaluate m.json", EXAMPLES / "houses.csv")[1]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        (
            "--optimizer adam --batch-size 16 --learning-rate 0.05 --schedule cosine --epochs 9 "
            "--no-shuffle --init random --tol none",
            {"optimizer": "adam", "batch_size": 16, "learning_rate": 0.05, "schedule": "cosine"}
            | {"epochs": 9, "shuffle": False, "init": "random", "tol": None},
        ),
        ("--seed 3 --test-size 0.3 --cv 3", {"seed": 3, "test_size": 0.3, "cv": 3}),
        ("--drop a --drop b --no-intercept", {"drop": ["a", "b"], "intercept": False}),
        (
            "--penalty lasso --alpha 0.1 --splines",
            {"penalty": "lasso", "alpha": 0.1, "splines": True},
        ),
        (
            "--quantile 0.9 --log-target --weights a",
            {"quantile": 0.9, "log_target": True, "weights": "a"},
        ),
    ],
)
def test_python_and_the_command_agree(run, flags, options):
    printed = json.loads(run(f"fit t.csv --target y --json {flags}")[1])
    assert printed == train("t.csv", "y", **options).to_dict()


def test_json_has_the_promised_keys(run):
    written(Path("c.csv"), healthy(100, target="two"))
    for name, metrics in {"t": {"r2", "rmse"}, "c": {"accuracy", "log_loss", "auc"}}.items():
        printed = json.loads(run(f"fit {name}.csv --target y --json --model m.json")[1])
        assert {"intercept", "coefficients", "converged", "notes"} <= printed.keys()
        assert {"train", "test", "skipped"} <= printed["rows"].keys()
        assert all(metrics <= printed["metrics"][part].keys() for part in ("train", "test"))
        assert metrics <= json.loads(run(f"evaluate m.json {name}.csv --json")[1])["metrics"].keys()


def test_textbook_descent(run):
    written(Path("five.csv"), FIVE_HOUSES)
    line = "fit five.csv --target y --solver batch --no-scale --tol none --epochs 1000 --json"
    printed = json.loads(run(line, "--learning-rate", 0.001)[1])
    found = printed["coefficients"]["x"], printed["intercept"]
    assert found == pytest.approx((4.1737, 2.4481), abs=5e-5)
    status, output, errors = run(line, "--learning-rate", 0.01, "--model", "m.json")
    assert (status, output) == (1, "")
    assert "diverged" in errors and "0.00663" in errors
    assert not Path("m.json").exists()


def test_classes_come_with_probabilities_and_a_line_for_each_row(run):
    written(Path("c.csv"), healthy(200, target="three"))
    Path("new.csv").write_text("colour,b,a\nred,0,50\n,,\nmauve,1,?\nred,0,50\n")
    run("fit c.csv --target y --model m.json")
    status, output, errors = run("predict m.json new.csv --output p.csv")
    header, *lines = csv.reader(Path("p.csv").read_text().splitlines())
    assert (status, output) == (0, "") and "'colour'" in errors
    assert header == ["prediction", "probability_low", "probability_mid", "probability_top"]
    assert len(lines) == 4 and lines[0] == lines[3]
    assert [sum(map(float, line[1:])) for line in lines] == pytest.approx([1] * 4)


def test_intervals(run):
    run("fit t.csv --target y --model m.json")
    for flags, level in {"--interval": 0.95, "--interval 0.5": 0.5}.items():
        header, *lines = run(f"predict m.json t.csv {flags}")[1].splitlines()
        assert header == "prediction,lower,upper"
        ends = np.loadtxt(lines, delimiter=",")[:, 1:]
        assert (ends == load("m.json").predict_interval("t.csv", level)).all()
    assert run("predict m.json t.csv --interval 95")[:2] == (2, "")


def test_every_option_is_a_flag_with_help(run):
    shown = run("fit --help")[1]
    for record in Options.records().values():
        assert all(flag(keyword) in shown for keyword in keywords_of(record))
        assert attribute_lines(record).keys() == set(keywords_of(record).values())


def test_text_stays_text(run):
    labels = ["=1+2", "@SUM(A1)", '-2+3;"x",', "-5", "\x1b[31m[bold]赤"]
    table = healthy(150) | {"y": np.array(labels)[np.arange(150) % 5]}
    table["\x1b]0;x\x07[/b]"] = np.arange(150) % 5 + table.pop("b") / 9
    written(Path("c.csv"), table)
    summary = run("fit c.csv --target y --model m.json")[1]
    assert "\x1b" not in summary and "\x07" not in summary
    assert "[/b]" in summary and "[bold]赤" in summary
    _, *lines = csv.reader(io.StringIO(run("predict m.json c.csv")[1]))
    expected = {"'=1+2", "'@SUM(A1)", '\'-2+3;"x",', "-5", "\\x1b[31m[bold]赤"}
    assert {line[0] for line in lines} == expected


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit absent.csv --target y", 1, "absent.csv"),
        ("fit t.csv --target colur", 1, "Did you mean 'colour'?"),
        ("fit empty.csv --target y", 1, "no rows"),
        ("fit t.csv", 2, "--target"),
        ("fit t.csv --target y --epoch 3", 2, "Did you mean --epochs?"),
        ("fit t.csv --targt y", 2, "Did you mean --target?"),
        ("fit t.csv -t y", 2, "Did you mean --target?"),
        ("fit t.csv --target y --lr 1", 2, "Did you mean --learning-rate?"),
        ("fit t.csv --target y --max_iter=9", 2, "Did you mean --epochs?"),
        ("fit t.csv --target y --output m", 2, "Did you mean --model?"),
        ("cluster t.csv --out c.csv", 2, "Did you mean --output?"),
        ("cluster t.csv -k 3", 2, "Did you mean --clusters?"),
        ("cluster t.csv --target y", 2, "The form is: downslope cluster DATA"),
        ("predict --model m.json t.csv", 2, "The form is: downslope predict MODEL DATA"),
        ("fit t.csv --target y --drop a b", 2, "with commas"),
        ("fit t.csv --target y --solver adam", 2, "Give that as the optimizer"),
        ("fit t.csv --target y --solver lbfgs", 2, "Leave it out"),
        ("train t.csv --target y", 2, "Did you mean fit?"),
        ("t.csv --target y", 2, "The command comes first"),
        ("fit t.csv --target y --test 0.2", 2, "Did you mean --test-size 0.2?"),
        ("fit t.csv --target y --memory 512", 2, "as in 512MB"),
        ("fit t.csv --target y --report r.pdf", 2, "Name it r.html"),
        ("predict m.json t.csv --output p.xlsx", 2, "Name it p.csv"),
        ("evaluate t.csv m.json", 1, "If m.json is the model, name it first"),
        ("predict m.json only.csv", 1, "It also lacks 'b'"),
        ("fit t.csv --target y --epochs many", 2, "not a whole number"),
        ("fit t.csv --target y --epochs 0", 2, "--epochs"),
        ("fit t.csv --target y --learning-rate fast", 2, "fast"),
        ("fit t.csv --target y --model t.csv", 2, "also an input"),
        ("fit t*.csv --target y --model ./t.csv", 2, "also an input"),
        ("fit t.csv --target y --test lacking.csv --model lacking.csv", 2, "also an input"),
        ("fit t.csv --target y --model nowhere/m.json", 1, "folder does not exist"),
        ("fit t.csv --target y --model .", 1, "is a folder"),
        ("predict m.json lacking.csv --output p.csv", 1, "'b'"),
        ("predict m.json t.csv --output t.csv", 2, "also an input"),
        ("predict m.json t.csv --output m.json", 2, "also an input"),
        ("predict t.csv m.json", 1, "not a Downslope model"),
        ("predict absent.json t.csv", 1, "no model file"),
        ("evaluate m.json unlabelled.csv", 1, "'y'"),
    ],
)
def test_a_mistake_gets_a_short_message_and_changes_no_file(run, line, status, message):
    train("t.csv", "y").save("m.json")
    Path("empty.csv").write_text("a,y\n")
    Path("lacking.csv").write_text("a,colour\n1,red\n")
    Path("only.csv").write_text("colour,y\nred,1\n")
    Path("unlabelled.csv").write_text("a,b,colour\n1,2,red\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    found, output, errors = run(line)
    assert (found, output) == (status, "")
    assert message in errors and len(errors.splitlines()) <= 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def modules_after(*arguments):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from downslope.cli import main; sys.exit(main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, check=True
    )
    return set(done.stderr.decode().split())


def test_heavy_libraries_are_not_loaded():
    assert not modules_after("fit", "--help") & {"numpy", "numba", "pyarrow", "rich"}
    loaded = modules_after("fit", EXAMPLES / "houses.csv", "--target", "price")
    assert not loaded & {"sklearn", "pandas", "polars", "scipy.stats", "matplotlib"}


def test_pipes_in_and_out_with_an_ascii_terminal(run):
    table = Path("t.csv").read_bytes()
    command, env = [sys.executable, "-m", "downslope"], os.environ | {"PYTHONIOENCODING": "ascii"}
    fit = [*command, "fit", "-", "--target", "y", "--model", "m.json"]
    subprocess.run(fit, input=table, env=env, check=True, capture_output=True)
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "predict", "m.json", "t.csv"], **pipes) as reader:
        reader.stdout.close()
        assert (reader.stderr.read(), reader.wait()) == (b"", 141)


@pytest.mark.parametrize("command", ["reduce", "cluster", "anomalies"])
def test_commands_with_no_target(run, command):
    status, output, _ = run(f"{command} t.csv --json --model m.json --output rows.csv --drop y")
    assert (status, json.loads(output)["task"], json.loads(output)["rows"]) == (0, command, 100)
    assert run("predict m.json t.csv")[1] == Path("rows.csv").read_text()
    for line, message in [
        ("evaluate m.json t.csv", "has no scores"),
        ("predict m.json t.csv --interval", "no intervals"),
        (f"{command} t.csv --output t.csv", "also an input"),
        (f"{command} t.csv --output a --report a", "both name"),
    ]:
        status, _, errors = run(line)
        assert (status, message in errors) == (2, True)


def test_a_command_with_no_target_loads_no_heavy_library():
    loaded = modules_after("cluster", EXAMPLES / "houses.csv")
    assert not loaded & {"sklearn", "pandas", "scipy.stats", "matplotlib"}


def test_the_report_is_written_though_nobody_reads_the_summary(run):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "downslope", "fit", "t.csv", "--target=y", "--report=r.html"]
    with os.fdopen(writer, "wb") as closed:
        assert subprocess.run(line, stdout=closed).returncode == 141
    assert "Predicting y" in Path("r.html").read_text(encoding="utf-8")


def test_odd_rows_are_not_passed_off_as_anomalies(run):
    written(Path("even.csv"), {"a": np.sin(np.arange(100)), "b": np.cos(np.arange(100) * 3)})
    assert "oddest rows (none is an anomaly)" in run("anomalies even.csv")[1]
