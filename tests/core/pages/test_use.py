"""The page as a whole: its address, the keyboard, narrow screens, notebooks, and names that look like markup."""

import itertools
import time

import pytest

import steptrace
from tests.core.pages.reading import duration, focus_of, inside, place_in_timeline, printed, rows
from tests.support import CPU, write_timeline

ALL_OF_IT = """const controls = [...document.querySelectorAll("select, input")].map(each => [each.value, each.checked]);
    return [document.body.innerText, controls, timeline.from, timeline.to, timeline.frame.scrollTop];"""


def test_reload_back_and_a_shared_link_restore_all_of_the_page(show, subject):
    page = show(subject("large"))
    page.set_viewport_size({"width": 1280, "height": 120})  # So that the timeline scrolls.
    first = inside(page, ALL_OF_IT)
    page.select_option("#step", label="Step 1 (warm-up)")
    for where in (".segment:text-is('start-up')", "#critical", "#flame .block >> nth=1", "#ops .link"):
        page.locator(where).first.dispatch_event("click")
    page.select_option("#other", index=3)
    page.select_option("#memory-by", "kind")
    page.fill("#search", "Softmax")
    page.press("#search", "Enter")
    for where in ("#types th button >> nth=1", "#types .note .link", "#layers .fold >> nth=1", "#zoom-in"):
        page.locator(where).first.dispatch_event("click")
    inside(page, "timeline.frame.scrollTop = 7;")
    page.wait_for_function("() => location.hash.includes('top=7') && location.hash.includes('folds')")
    later = inside(page, ALL_OF_IT)
    page.reload()
    assert inside(page, ALL_OF_IT) == later != first
    other = page.context.browser.new_page(viewport=page.viewport_size)
    other.goto(page.evaluate("location.href"))
    assert inside(other, ALL_OF_IT) == later
    other.close()
    page.evaluate("history.go(-7)")
    page.wait_for_function("() => !location.hash && !document.getElementById('search').value")
    assert inside(page, ALL_OF_IT) == first


def test_a_shared_link_opens_at_the_section_that_was_being_read(show, subject):
    page = show(subject("large"))
    page.evaluate("document.getElementById('ops-section').scrollIntoView()")
    page.wait_for_function("() => location.hash === '#at=ops'")
    address = page.evaluate("location.href")
    page.goto("about:blank")
    page.goto(address)
    assert 0 < page.locator("#ops-section").bounding_box()["y"] < 100


def test_an_address_that_names_nothing_on_the_page_still_opens_it(tab, page_of, subject):
    nonsense = "step=9/9&op=x&stretch=5,1,&other=a&zoom=1&finding=99&flameAt=z&table.ops=50,x&memory=y&match=-1"
    tab.goto(f"{page_of(subject('large')).as_uri()}#{nonsense}")
    assert "has nothing of that name" in tab.inner_text("#details") and len(rows(tab, "#ops")) == 12


def test_the_keyboard_reaches_the_panel_scrolls_it_and_comes_back(show, subject):
    page = show(subject("large"))
    page.set_viewport_size({"width": 1280, "height": 500})
    page.focus("#layers .fold >> nth=1")
    page.keyboard.press("Tab")
    opener = page.evaluate("document.activeElement.dataset.key")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "details"
    page.keyboard.press("End")
    page.wait_for_function("() => document.getElementById('details').scrollTop > 100")
    page.keyboard.press("Tab")
    assert page.evaluate("[document.activeElement.id, getComputedStyle(document.activeElement).outlineStyle]") == [
        "close",
        "solid",
    ]
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.dataset.key") == opener


@pytest.mark.parametrize("names", [["troubled"], ["cluster"], ["xplane/gpu_resnet.xplane.pb"], ["large", "wide"]])
def test_nothing_overflows_a_phone_a_tablet_or_a_laptop(show, subject, names):
    page = show(*map(subject, names))
    for opened in page.locator(".finding .link").all()[:1]:
        opened.click()
    for width in (390, 768, 1100):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        rights = "all => all.map(each => each.getBoundingClientRect().right)"
        assert max(page.locator("header *, section").evaluate_all(rights)) <= width
        page.wait_for_function(
            "() => [...document.querySelectorAll('.grid')].every(e => e.scrollWidth <= e.clientWidth)"
        )


def test_a_phone_shows_the_count_of_matches_and_which_runs_are_compared(show, subject):
    page = show(subject("large"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.fill("#search", "type:Softmax")
    box = page.locator("#matches").bounding_box()
    assert page.inner_text("#matches").startswith("12 found") and box["x"] >= 0 and box["x"] + box["width"] <= 390
    assert "Before is large, and after is wide." in show(subject("large"), subject("wide")).inner_text("main")


def forty_ops(folder):
    return write_timeline(folder / "t", [(CPU, f"op{n}", "Add" if n % 10 else "Mul", n * 100, 100) for n in range(40)])


def test_the_keyboard_selects_ops_in_the_timeline_and_from_the_search(show, tmp_path):
    page = show(forty_ops(tmp_path))
    page.focus("#timeline canvas")
    for key, name in [("ArrowDown", "op0"), ("ArrowDown", "op1"), ("ArrowDown", "op2"), ("ArrowUp", "op1")]:
        page.keyboard.press(key)
        assert page.inner_text("#chosen-name") == name
    page.keyboard.press("Enter")
    assert inside(page, "return [timeline.from, timeline.to];") == [0, 300]
    page.fill("#search", "type:Mul")
    for name in ("op0", "op10"):
        page.press("#search", "Enter")
        assert (page.inner_text("#chosen-name"), page.evaluate("document.activeElement.id")) == (name, "search")
    page.press("#timeline canvas", "ArrowDown")
    assert page.inner_text("#chosen-name") == "op20" and inside(
        page, "return timeline.from < 2000 && 2000 < timeline.to;"
    )


def test_a_findings_link_takes_the_focus_along_and_back_undoes_it(show, subject):
    page = show(subject("large"))
    page.set_viewport_size({"width": 700, "height": 500})
    link = page.locator("#finding-links .link").nth(1)
    title = link.inner_text()
    link.press("Enter")
    assert page.evaluate("document.activeElement.querySelector('h3').textContent") == title
    assert page.locator(".finding.evidence").count() == 1 and page.evaluate("scrollY") > 0
    page.evaluate("history.back()")
    page.wait_for_function("() => !document.querySelector('.finding.evidence') && !scrollY")


def test_fingers_pinch_pan_and_select_in_the_timeline(launched, page_of, tmp_path):
    """Only Chromium's driver can make several touches."""
    phone = launched("chromium").browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True)
    page = phone.new_page()
    page.goto(page_of(forty_ops(tmp_path)).as_uri())
    (x, y), driver = place_in_timeline(page, "op20"), phone.new_cdp_session(page)
    seconds = itertools.count(time.time() - 60)

    def touch(*moments):
        """A second passes between them, since Chromium takes the tap after a flick only as the end of its fling."""
        for number, lefts in enumerate([*moments, []]):
            kind = "touchEnd" if not lefts else "touchMove" if number else "touchStart"
            points = [{"x": x + left, "y": y, "id": finger} for finger, left in enumerate(lefts)]
            driver.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": next(seconds)})
            page.evaluate("new Promise(requestAnimationFrame)")
        return inside(page, "return [timeline.from, timeline.to];")

    start, end = touch(*[(-apart, apart) for apart in (30, 60, 90, 120)])
    assert (end - start, (start + end) / 2) == pytest.approx((1000, 2050), rel=0.1)
    assert not page.is_visible("#details")
    assert touch([0], [-30], [-60])[0] > start + 100
    page.touchscreen.tap(*place_in_timeline(page, "op22"))
    assert page.inner_text("#chosen-name") == "op22"
    phone.close()


def test_tables_sort_by_value_and_say_what_they_leave_out(show, subject):
    page, summary = show(subject("large")), printed("summary", subject("large"))
    page.click("#types th button:has-text('Median')")
    medians = [each["median"] for each in summary["overall"]["op_types"].values()]
    assert [row[-1].partition(" (")[0] for row in rows(page, "#types")] == list(map(duration, medians[:12]))
    assert page.inner_text("#ops .note").startswith(f"Showing 12 of {focus_of(summary)['op_count']:,}.")
    page.click("#ops .note .link")
    assert len(rows(page, "#ops")) == 212


def test_a_notebook_shows_the_same_page(show, subject, tmp_path):
    page = show(subject("large"))
    wanted = page.inner_text("main")
    (tmp_path / "notebook.html").write_text(
        f"<!doctype html><meta charset=utf-8>{steptrace.load(subject('large'))._repr_html_()}", "utf-8"
    )
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("#ops .link").first.wait_for()
    assert frame.locator("main").inner_text().splitlines()[:12] == wanted.splitlines()[:12]
    frame.locator("#ops .link").first.dispatch_event("click")
    assert (
        frame.locator("#chosen-name").inner_text() == focus_of(printed("summary", subject("large")))["ops"][0]["name"]
    )


def test_a_name_that_looks_like_markup_stays_text(show, tmp_path):
    name = "</script><script>document.title='x'</script><!--<img src=x><!--DATA-->/*STYLE*/&op=#\"]"
    path = write_timeline(tmp_path / "t", [(CPU, name, name, 0, 100)])
    page = show(path)
    page.click("#ops .link")
    page.reload()
    assert page.inner_text("#ops td:first-child") == page.inner_text("#chosen-name") == name
    assert (page.title(), page.locator("img").count()) == ("t \u00b7 steptrace", 0)
    assert rows(show(path, path), "#ops")[0][0] == name
