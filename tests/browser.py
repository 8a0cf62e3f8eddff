"""Fixtures that open a local page in headless Chromium and record what it does.

A folder of tests gets them from its ``conftest.py``::

    from tests.browser import browser, open_page  # noqa: F401
"""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

DESKTOP = (1280, 800)
PHONE = (390, 844)

# Without these Chromium calls home as soon as it starts.
QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@dataclass
class Visit:
    """An open page, with its console messages and errors, and what it asked for besides itself."""

    page: object
    console: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def overflows(self):
        """Whether the reader would have to scroll the whole page sideways."""
        return self.page.evaluate(
            "document.documentElement.scrollWidth > document.documentElement.clientWidth"
        )


# One a module, since Playwright keeps an event loop running that other tests should not meet.
@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("there is no chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=executable, args=QUIET_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """``open_page(path, size=DESKTOP)`` gives a `Visit`; more keywords go to ``new_context``.

    The test fails if a page wrote to the console, raised an error or made a request.
    """
    visits = []

    def open_page(path, size=DESKTOP, **settings):
        address = Path(path).resolve().as_uri()
        viewport = {"width": size[0], "height": size[1]}
        context = browser.new_context(viewport=viewport, offline=True, **settings)
        context.set_default_timeout(10_000)
        visit = Visit(context.new_page())
        visits.append(visit)

        def record(request):
            if request.url != address and not request.url.startswith("data:"):
                visit.requests.append(request.url)

        context.on("request", record)
        visit.page.on("console", lambda message: visit.console.append(message.text))
        visit.page.on("pageerror", lambda error: visit.console.append(str(error)))
        visit.page.goto(address)
        return visit

    yield open_page
    for visit in visits:
        visit.page.context.close()
    assert [message for visit in visits for message in visit.console] == []
    assert [request for visit in visits for request in visit.requests] == []
