import shutil

import pytest

from tests.core.pages import subjects
from tests.support import ROOT, cli_json, shared

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
QUIET = ["--disable-background-networking", "--disable-quic"]


@pytest.fixture(scope="session")
def playwright():
    sync_api = pytest.importorskip("playwright.sync_api", reason="the browser tests run in the core environment")
    with sync_api.sync_playwright() as started:
        yield started


@pytest.fixture(scope="session")
def launched(playwright):
    browsers = {}

    def browser(name):
        program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
        if not program:
            pytest.skip(f"needs {name} on PATH")
        options = {"args": QUIET} if name == "chromium" else {"channel": "moz-firefox"}
        if name not in browsers:
            started = getattr(playwright, name).launch(executable_path=program, **options)
            browsers[name] = started.new_context(viewport={"width": 1280, "height": 800})
        return browsers[name]

    return browser


@pytest.fixture(scope="session")
def subject(playwright, recorded):
    """Gives a run by name."""

    def path_of(name):
        if "." in name:
            return shared(f"traces/{name}")
        if not (ROOT / "dev").exists():
            pytest.skip("needs a checkout")
        record = subjects.RECORDERS[name]
        return recorded(record.__name__, record) / name

    return path_of


@pytest.fixture(params=PROGRAMS)
def tab(request, launched):
    problems, page = [], launched(request.param).new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


@pytest.fixture(scope="session")
def page_of(tmp_path_factory):
    made = {}

    def path_of(*paths):
        if paths not in made:
            made[paths] = tmp_path_factory.mktemp("page") / "page.html"
            cli_json("report" if len(paths) == 1 else "diff", *paths, "-o", made[paths])
        return made[paths]

    return path_of


@pytest.fixture
def show(tab, page_of):
    def opened(*paths):
        tab.goto(page_of(*paths).as_uri())
        return tab

    return opened
