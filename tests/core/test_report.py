"""The report, in a real browser."""

import shutil

import pytest

from steptrace.units import size
from tests.core.test_loop_clock import Loop, often
from tests.support import CPU, FIXTURES, cli_json, write_timeline

sync_api = pytest.importorskip("playwright.sync_api", reason="the browser tests run in the core environment")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture
def show(tmp_path):
    problems = []
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking", "--disable-quic"]
        ).new_page()
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))

        def opened(path):
            cli_json("report", path, "-o", tmp_path / "r.html")
            page.goto((tmp_path / "r.html").as_uri())
            return page

        yield opened
    assert problems == []


def test_every_part_is_there_and_answers(show):
    page = show(FIXTURES / "run_v1")
    assert page.inner_text("#headline").startswith("Step 5 took")
    assert all(
        page.is_visible(part) for part in ("#timeline", "#times svg", "#memory svg", "#roofline svg", "#lines table")
    )
    assert "train.py:" in page.inner_text("#flame")
    page.select_option("#step", label="Step 1 (warm-up)")
    assert page.inner_text("#headline").startswith("Step 1 took")
    page.click("#ops th:first-child")
    names = page.locator("#ops td:first-child").all_inner_texts()
    assert names == sorted(names) != []


def test_it_opens_on_the_loops_account_or_says_why_it_has_none(show, tmp_path):
    assert "no record of its loop" in show(FIXTURES / "run_v1").inner_text("#loop")
    loop = Loop()
    for _ in range(20):
        loop.pause(0.009, often())
        loop.step(0.001)
    folder = loop.save(tmp_path / "run")
    (folder / "timeline-5.json").write_bytes((FIXTURES / "run_v1" / "timeline-5.json").read_bytes())
    page = show(folder)
    assert page.inner_text("h1").startswith("A step takes 10 ms: your Python 9 ms (90%)")
    assert page.locator("#loop tbody tr").first.inner_text().split()[2:6] == ["often", "9", "ms", "90%"]


def test_memory_is_drawn_by_kind_up_to_the_commands_peak(show):
    page, account = show(FIXTURES / "run_v1"), cli_json("memory", FIXTURES / "run_v1")
    assert f"with a peak of {size(account['peak_bytes'])}" in page.inner_text("#memory")
    drawn = {area.get_attribute("data-kind") for area in page.locator("#memory polyline").all()}
    assert drawn >= {part["kind"] for part in account["parts"] if part["bytes"]}


def test_a_hostile_name_stays_text(show, tmp_path):
    name = "</script><script>document.title='x'</script><!--<img src=x>/*DATA*/"
    page = show(write_timeline(tmp_path / "t", [(CPU, name, name, 0, 100)]))
    assert page.inner_text("#ops td:first-child") == name
    assert (page.title(), page.locator("img").count()) == ("t \u00b7 steptrace", 0)


def test_100_000_events_can_be_searched_and_zoomed_with_work_bounded_by_the_screen(show, tmp_path):
    page = show(write_timeline(tmp_path / "t", [(CPU, f"op{n}", "Add", n * 10, 8) for n in range(100_000)]))
    count = """() => { const pen = timeline.canvas.getContext("2d"); let calls = 0;
        pen.fillRect = () => calls++; timeline.draw(); delete pen.fillRect; return calls; }"""
    assert 500 < page.evaluate(count) < 4000
    page.fill("#search", "op99999")
    assert page.inner_text("#matches").startswith("1 found")
    page.press("#search", "Enter")
    assert page.evaluate("timeline.to - timeline.from") == 24
    page.click("#reset")
    page.hover("#timeline", position={"x": 300, "y": 50})
    page.mouse.wheel(0, -500)
    page.wait_for_function("() => timeline.to - timeline.from < 500000")
