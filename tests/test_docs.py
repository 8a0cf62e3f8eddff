"""Run the examples in the README and the manual, and check the output that they show.

A page's ``python`` blocks run in order in one namespace, and so do the ``downslope`` commands of
its ``sh`` blocks, in a scratch folder that holds ``examples/``.

- A ``text`` block straight after an example is its output, in which ``...`` stands for anything.
- An example that names a public data set runs only where `real_data` is at hand.
- ``<!-- not run: REASON -->`` on the line above a block leaves it out.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from downslope.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC_FILE = re.compile(
    r"\b(?:california_housing|AmesHousing|diamonds|bike_hour|freMTPL2freq|titanic_\w+|adult|a9a"
    r"|AirQualityUCI|winequality-red|auto-mpg|Concrete_Data|prostate)"
    r"\.(?:csv|data|parquet|t|xls)\b"
)
EXAMPLE = re.compile(
    r"^(?P<excuse><!-- not run: [^\n]+ -->\n)?```(?P<language>python|sh)\n(?P<code>.*?)^```\n"
    r"(?:\s*^```text\n(?P<output>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)


class Example(NamedTuple):
    line: int
    language: str
    code: str
    output: str | None


def examples_in(text):
    return [
        Example(
            text.count("\n", 0, found.start("code")), *found.group("language", "code", "output")
        )
        for found in EXAMPLE.finditer(text)
        if not found["excuse"]
    ]


def commands_in(script):
    """The arguments of each call of `downslope`."""
    for line in re.split(r"\n|&&", script.replace("\\\n", " ")):
        if re.match(r"\s*(\S*/)?downslope\s", line):
            yield shlex.split(line, comments=True)[1:]


def matches(shown, printed):
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...")]
    return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


def run(page, examples, capsys):
    namespace = {"__name__": "__main__"}
    for line, language, code, output in examples:
        statuses = []
        if language == "python":
            # The blank lines make a traceback point into the page.
            exec(compile("\n" * line + code, str(page), "exec"), namespace)
        else:
            statuses = [main(arguments) for arguments in commands_in(code)]
        printed = "".join(capsys.readouterr())
        report = f"The example at {page.name}:{line} printed:\n{printed}"
        assert any(statuses) == (language == "sh" and "error:" in (output or "")), report
        assert output is None or matches(output, printed), report


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    yield tmp_path
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


def pages_with(*, public):
    for page in PAGES:
        examples = examples_in(page.read_text(encoding="utf-8"))
        examples = [each for each in examples if bool(PUBLIC_FILE.search(each.code)) == public]
        if examples:
            yield pytest.param(page, examples, id=page.stem)


@pytest.mark.parametrize(("page", "examples"), list(pages_with(public=False)))
def test_examples(page, examples, scratch, capsys):
    run(page, examples, capsys)


@pytest.mark.parametrize(("page", "examples"), list(pages_with(public=True)))
def test_examples_on_public_data(page, examples, scratch, real_data, capsys):
    for name in {name for each in examples for name in PUBLIC_FILE.findall(each.code)}:
        shutil.copyfile(real_data / name, scratch / name)
    run(page, examples, capsys)


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1.5)\n```\n\n```text\n1.6\n```\n",
        "```python\nprint('a b c')\n```\n\n```text\n... b\n```\n",
        "```sh\ncd . && bin/downslope fit absent.csv \\\n  --target y\n```\n",
    ],
)
def test_a_wrong_example_is_caught(text, scratch, capsys):
    with pytest.raises(AssertionError, match="printed"):
        run(Path("page.md"), examples_in(text), capsys)
