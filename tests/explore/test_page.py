import csv
import re

import numpy as np
import pytest

import downslope as ds
from downslope.cli import main
from downslope.explore.points import houses
from downslope.solvers.options import OPTIMIZERS
from tests.browser import DESKTOP, PHONE

NUMBER = r"−?\d[\d,.]*(?:e−?\d+)?"

# Visits the least and greatest rate of every choice, and returns whatever looks broken.
SURVEY = """() => {
  const faults = [], all = (selector) => [...document.querySelectorAll(selector)];
  const slide = (id, value) => {
    document.getElementById(id).value = value;
    document.getElementById(id).dispatchEvent(new Event("input", { bubbles: true }));
  };
  for (const scale of all("[name=scale]")) for (const solver of all("[name=solver]"))
    for (const rule of all("[name=rule]")) for (const [rate, epoch] of [[0, 0], [99, 99]]) {
      for (const radio of [scale, solver, rule]) radio.checked = true;
      slide("rate", rate); slide("epoch", epoch);
      const html = all("#choices, #verdict, #figures, #step").map((e) => e.outerHTML).join();
      const root = document.documentElement;
      if (/NaN|undefined|Infinity/.test(html) || root.scrollWidth > root.clientWidth) {
        faults.push([scale.value, solver.value, rule.value, rate]);
      }
    }
  return faults;
}"""


def as_python(text):
    text = text.replace("−", "-").replace(",", "").replace("×", "*").replace("²", "**2")
    return re.sub(r"√(\([^()]*\)|[\d.e-]+)", r"(\1)**0.5", text)


def read(page, selector):
    return [float(as_python(each)) for each in re.findall(NUMBER, page.inner_text(selector))]


def choose(page, **choices):
    for name, value in choices.items():
        page.check(f"[name={name}][value={value}]")


def figures(page):
    return [page.inner_html(name) for name in ("#line", "#contours", "#loss")]


def test_each_control_moves_all_three_figures(houses_page, open_page):
    page = open_page(houses_page).page
    for act in (
        lambda: page.fill("#epoch", "3"),
        lambda: page.fill("#rate", "3"),
        lambda: choose(page, solver="minibatch"),
        lambda: choose(page, solver="sgd"),
        lambda: choose(page, rule="momentum"),
        lambda: choose(page, scale="off"),
    ):
        before = figures(page)
        act()
        assert all(old != new for old, new in zip(before, figures(page), strict=True))


@pytest.mark.parametrize("solver", ["batch", "minibatch", "sgd"])
def test_the_numbers_are_the_estimators_and_the_arithmetic_adds_up(solver, houses_page, open_page):
    page, points = open_page(houses_page).page, houses()
    page.fill("#epoch", "2")
    for rule, scale in zip(OPTIMIZERS, [True, False] * 3, strict=True):
        choose(page, solver=solver, rule=rule, scale="on" if scale else "off")
        page.fill("#rate", "4")
        model = ds.LinearRegression(
            solver=solver,
            optimizer=rule,
            scale=scale,
            learning_rate=read(page, "#rate-now")[0],
            batch_size=4 if solver == "minibatch" else None,
            max_iter=2,
            tol=None,
        ).fit(points.x[:, None], points.y)
        line = as_python(page.inner_text("#line-now")).removeprefix("ŷ = ").replace(" x", " * x")
        assert eval(line, {"x": 0}) == pytest.approx(model.intercept_, rel=1e-3)
        assert read(page, "#line-now")[0] == pytest.approx(model.coef_[0], rel=1e-3)
        loss = np.mean((model.predict(points.x[:, None]) - points.y) ** 2)
        assert read(page, "#loss-now") == pytest.approx([loss], rel=1e-3)

        lines = page.locator("#step li").all_inner_texts()
        assert len(lines) == {"plain": 4, "adam": 8}.get(rule, 6)
        for _, sum_, result in (as_python(line).split("=") for line in lines):
            assert eval(sum_) == pytest.approx(float(result), rel=5e-3, abs=0.2)
        if solver != "batch":
            errors = read(page, "#errors td:nth-child(5) >> nth=-1")
            cells = page.locator("#errors tbody td:nth-child(5)").all_inner_texts()
            assert sum(float(as_python(c)) for c in cells) == pytest.approx(errors[0], abs=1)


def test_the_limit_is_marked_where_the_runs_begin_to_diverge(houses_page, open_page):
    page = open_page(houses_page).page
    assert page.inner_text("#limit") == "stability limit 1"
    mark, track = (page.locator(name).bounding_box() for name in ("#limit", "#rate"))
    for offset, rate, word in ((-12, 0.9, "settles"), (12, 1.1, "diverges")):
        page.mouse.click(track["x"] + 20, track["y"] + 5)
        page.mouse.click(mark["x"] + mark["width"] + offset, track["y"] + 5)
        assert read(page, "#rate-now") == [rate]
        assert word in page.inner_text("#verdict")


def test_the_keyboard_works_every_control(houses_page, open_page):
    page = open_page(houses_page).page
    for key in ["Tab", "ArrowRight"] * 3 + ["Tab", "Home", "ArrowRight"]:
        page.keyboard.press(key)
    checked = [each.get_attribute("value") for each in page.locator(":checked").all()]
    assert checked == ["minibatch", "momentum", "off"]
    assert page.input_value("#rate") == "1"
    for key in ("Tab", "Tab", "End", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    assert page.inner_text("#epoch-now") == "48 of 50"
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    page.wait_for_selector("#epoch-now:text-is('50 of 50')")
    assert page.inner_text("#play") == "Play"


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_every_choice_draws_and_fits_the_screen(size, houses_page, open_page):
    assert open_page(houses_page, size).page.evaluate(SURVEY) == []


def test_awkward_names_stay_text_and_awkward_numbers_draw(tmp_path, open_page):
    feature, target = "</script><b>", r"$\frac{$ 価格 {{ 1 }}"
    # Timestamps on an exact line: the least loss is 0, and unscaled descent barely moves.
    rows = [(1.7e12 + 800 * i + i % 3, 0.002 * (800 * i + i % 3)) for i in range(24)]
    table, path = tmp_path / "t.csv", tmp_path / "page.html"
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([(feature, target), *rows])
    columns = ["--target", target, "--feature", feature]
    assert main(["explore", str(table), *columns, "--output", str(path)]) == 0
    page = open_page(path, PHONE).page
    assert page.title() == page.inner_text("h1") == f"Gradient descent: {target} from {feature}"
    assert page.locator(".axis bdi").all_inner_texts() == [target, feature]
    assert read(page, "#best-line")[0] == 0.002
    assert page.evaluate(SURVEY) == []
