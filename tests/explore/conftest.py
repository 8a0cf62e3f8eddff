import json
import re

import pytest

from downslope.cli import main
from tests.browser import browser, open_page  # noqa: F401


@pytest.fixture(scope="session")
def houses_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("explore") / "houses.html"
    assert main(["explore", "--output", str(path)]) == 0
    return path


@pytest.fixture(scope="session")
def embedded(houses_page):
    text = houses_page.read_text(encoding="utf-8")
    return json.loads(re.search(r'id="runs">(.*?)</script>', text)[1])
