import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import downslope as ds
from downslope.cli import main
from downslope.cli.arguments import parse
from downslope.report.command import reproduction
from downslope.training.options.fit import Options
from tests.browser import DESKTOP, PHONE

HOUSES = str(Path(__file__).parents[2] / "examples" / "houses.csv")
ODD = ["</script><b>", "$\\frac{$", "地域"]

# Labels that leave their figure, or lie on one another.
MISPLACED = """() => [...document.querySelectorAll('figure svg')].flatMap(svg => {
  const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll('text')];
  const boxes = texts.map(text => text.getBoundingClientRect());
  const cross = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > a.height / 4;
  return texts.filter((text, i) => boxes[i].left < frame.left - 1
    || boxes[i].right > frame.right + 1 || boxes.some((box, j) => j < i && cross(box, boxes[i]))
  ).map(text => text.textContent);
})"""


def table(kind, n_rows=300):
    rng = np.random.default_rng(0)
    a, b, shop = *rng.normal(size=(2, n_rows)), rng.choice(ODD, n_rows)
    score = a - 0.5 * b + (shop == ODD[0]) + rng.normal(size=n_rows)
    targets = {
        "number": 1e5 * score,
        "two": np.where(score > 0, *ODD[:2]),
        "many": np.array(ODD)[np.digitize(score, [-0.5, 1])],
        "count": rng.poisson(np.exp(score / 2)),
    }
    return dict(zip(ODD, (a, 1.7e12 + 1e4 * b, shop), strict=True)) | {"y": targets[kind]}


@pytest.mark.parametrize("kind", ["number", "two", "many", "count"])
def test_a_report_shows_the_engines_numbers_and_the_users_text(kind, tmp_path, open_page):
    model = ds.train(table(kind), "y", loss="poisson" if kind == "count" else None)
    model.report(path := tmp_path / "report.html")
    for size in (DESKTOP, PHONE):
        visit = open_page(path, size)
        assert not visit.overflows() and visit.page.evaluate(MISPLACED) == []
    page = visit.page
    leading = next(iter(model.metrics["test"].values()))
    assert page.locator(".cards b").first.inner_text() == f"{leading:.3f}"
    assert sorted(page.locator("#drivers tbody th").all_inner_texts()) == sorted(ODD)
    assert set(ODD) <= set(page.locator("svg text").all_text_contents())
    assert page.locator("script, main b:not(.cards b)").count() == 0
    shown = page.locator("#coefficients tbody tr").nth(1).locator("td").first.text_content()
    assert float(shown.replace(",", "")) == pytest.approx(model.predictor.coef[0, 0], rel=1e-5)


def test_sections_fold_by_keyboard(tmp_path, open_page):
    ds.train(HOUSES, "price").report(path := tmp_path / "report.html")
    page = open_page(path).page
    page.locator("nav a").last.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert not page.locator("#coefficients table").is_visible()


def test_a_diverged_run_gets_a_report_that_says_why(tmp_path, open_page, capsys):
    path, rate = tmp_path / "report.html", ["--learning-rate", "0.01", "--no-scale"]
    assert main(["fit", HOUSES, "--target", "price", *rate, "--report", str(path)]) == 1
    visit = open_page(path, PHONE)
    message = visit.page.locator(".worries").inner_text()
    assert "largest stable rate" in message and message in " ".join(capsys.readouterr().err.split())
    assert visit.page.locator("figure").count() == 2 and not visit.overflows()
    assert shlex.split(visit.page.locator("#command").inner_text())[-3:] == rate


@pytest.mark.parametrize(
    "options",
    [
        {"drop": ["a b", "it's"], "missing": "-999", "seed": 3, "splines": True},
        {"tol": None, "epochs": 7, "scale": False, "day_first": False, "header": False},
        {"test": "other.csv", "log_target": True, "alpha": 0.1, "intercept": False},
    ],
)
def test_the_command_gives_the_same_options(options):
    asked = Options.of({"target": "$y", **options})
    _, arguments = parse(shlex.split(reproduction(["my data*.csv"], asked))[1:])
    assert arguments.pop("data") == ["my data*.csv"] and Options.of(arguments) == asked


def test_a_data_frame_is_reproduced_in_python():
    asked = Options.of({"target": "y", "test": table("number"), "cv": 3})
    assert reproduction([], asked) == "ds.train(data, target='y', test=test, cv=3)"


def test_a_report_never_replaces_an_input_or_the_model(tmp_path):
    (data := tmp_path / "houses.csv").write_text(text := Path(HOUSES).read_text())
    fit, model = ["fit", str(data), "--target", "price"], str(tmp_path / "model.json")
    assert main([*fit, "--report", str(data)]) == 2
    assert main([*fit, "--report", model, "--model", model]) == 2
    with pytest.raises(ds.OptionError, match="also an input"):
        ds.train(data, "price").report(data)
    assert list(tmp_path.iterdir()) == [data] and data.read_text() == text


def test_a_loaded_model_is_reported_without_its_rows(tmp_path):
    model = ds.train(table("two"), "y")
    model.save(tmp_path / "model.json")
    ds.load(tmp_path / "model.json").report(path := tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert f"<b>{model.metrics['test']['auc']:.3f}</b>" in page and "Confusion matrix" in page


@pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"x": [1, 2, 3], "y": [2.0, 4.0, 6.0]}, {}),
        ({"x": [1] * 30, "y": list(range(30))}, {}),
        ({"x": [1, 2, 3, 4], "y": ["a", "a", "b", "b"]}, {"solver": "batch", "alpha": 1}),
        ({"x": [*range(29), None], "y": list(range(1, 31))}, {"log_target": True, "cv": 3}),
        ({"x": [1, 5, 2] * 9, "y": [1, 9, 4] * 9}, {"quantile": 0.9, "penalty": "lasso"}),
        ({"x": ["2024-01-05", "2024-03-01", "2025-01-09"] * 9, "y": [1, 9, 4] * 9}, {}),
    ],
)
def test_degenerate_fits_have_reports(columns, options, tmp_path):
    ds.train(columns, "y", **options).report(path := tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert "Predicting y" in page and not re.search(r"\b(nan|inf)\b", page)


def test_a_model_no_better_than_the_baseline_is_not_praised():
    rng = np.random.default_rng(0)
    noise = ds.train({"x": rng.normal(size=500), "y": rng.normal(size=500)}, "y")
    assert "is not clearly better than the baseline" in noise._repr_html_()


def test_the_notebook_view_escapes_names():
    view = ds.train(table("number"), "y")._repr_html_()
    assert "&lt;/script&gt;&lt;b&gt;" in view and "<b>" not in view and "beats the baseline" in view


def test_a_report_on_many_rows_stays_small(tmp_path):
    ds.train(table("number", 150_000), "y").report(path := tmp_path / "report.html")
    assert path.stat().st_size < 1e6


def test_only_a_report_loads_plotting_and_not_even_that_loads_scikit_learn(tmp_path):
    code = f"""
import sys
from downslope.cli import main
fit = ['fit', {HOUSES!r}, '--target', 'price']
assert main(fit) == 0 and not {{'matplotlib', 'jinja2'}} & set(sys.modules)
assert main([*fit, '--report', 'report.html']) == 0
assert not {{'sklearn', 'pandas', 'matplotlib.pyplot'}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("job", [ds.reduce, ds.cluster, ds.anomalies])
def test_a_report_with_no_target(job, tmp_path, open_page):
    columns = table("many")
    columns[ODD[0]][5] = 40.0
    (model := job(columns)).report(path := tmp_path / "report.html")
    visit = open_page(path, PHONE)
    assert not visit.overflows() and visit.page.evaluate(MISPLACED) == []
    assert visit.page.locator("h1").inner_text() == model.headlines()[0]
    assert visit.page.locator("script, main b").count() == 0
    assert ODD[0] in "".join(visit.page.locator(".scroll").all_inner_texts())
    assert ODD[0] not in model._repr_html_()
    model.save(tmp_path / "m.json")
    ds.load(tmp_path / "m.json").report(path)
    assert "made from a model file" in path.read_text(encoding="utf-8")
