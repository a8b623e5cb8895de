"""The traced step on the page, against what the commands print as JSON."""

import pytest

from steptrace import units
from steptrace.model import names
from tests.core.pages.reading import (
    duration,
    facts,
    focus_of,
    follow,
    inside,
    line_of,
    place_in_timeline,
    printed,
    rows,
    walk,
)
from tests.support import CPU, FIXTURES, write_timeline


@pytest.mark.parametrize("name", ["large", "cluster", "four_gpus.run_metadata.json", "gpu_input_bound.timeline.json"])
def test_the_pages_figures_are_the_commands(show, subject, name):
    path = subject(name)
    page, summary, findings = show(path), printed("summary", path), printed("advise", path)["findings"]
    is_crowded = "Other processes take the cores" in page.inner_text("#answer-section")
    assert is_crowded == any(each["checker"] == "crowded_machine" for each in findings)
    findings = [each for each in findings if each["checker"] != "crowded_machine"]
    step = focus_of(summary)
    assert duration(summary["loop"]["step_us"] if summary["loop"] else step["wall_us"]) in page.inner_text(
        "#answer-section"
    )
    assert page.locator(".finding").count() == len(findings)
    for shown, finding in zip(page.locator(".finding").all_inner_texts(), findings):
        saving = finding["saving_us"] and duration(finding["saving_us"])
        assert all(text in shown for text in filter(None, [finding["title"], finding["source"], saving]))
    assert page.locator("#trace .legend > span").first.inner_text().startswith(step["verdict"])
    assert [row[:4] for row in rows(page, "#ops")[:5]] == [
        [op["name"], op["type"], str(op["count"]), duration(op["total_us"])] for op in step["ops"][:5]
    ]
    assert [row[1:3] for row in rows(page, "#types")[:5]] == [
        [f"{each['count']:,}", duration(each["total_us"])] for each in step["op_types"][:5]
    ]
    assert [row[:2] for row in rows(page, "#lines")] == [[s["source"], duration(s["us"])] for s in summary["lines"][:8]]
    devices = [[names.short_device(each["name"]), duration(each["busy_us"])] for each in step["devices"]]
    assert [[row[0], row[2]] for row in rows(page, "#devices")[: len(devices)]] == devices
    layers = {layer["name"]: layer for layer in walk(summary["layers"])}
    for line in page.locator("#layers tr:has(.link)").all()[:8]:
        layer, cells = layers[line.get_attribute("data-layer")], line.locator("td").all_text_contents()
        assert {duration(layer[key]) for key in ("micros", "forward_us", "backward_us") if layer[key]} <= set(cells)
    for block in page.locator("#flame .block[data-subject=layer]").all()[1:6]:
        layer, _, time = block.get_attribute("aria-label").rpartition(": ")
        assert time == duration(layers[layer]["micros"])
    assert " us" not in page.inner_text("main").replace(" use", "").replace(" usu", "")
    warnings = page.locator(".warning").all_text_contents()
    assert len(warnings) == len(set(warnings))


def test_a_search_counts_each_execution_once_and_brings_each_match_into_view(show, subject):
    path = subject("four_gpus.run_metadata.json")
    page, (step,) = show(path), printed("summary", path)["steps"]
    page.set_viewport_size({"width": 1200, "height": 400})
    wanted = next(each for each in step["op_types"] if each["type"] == "MatMul")
    page.fill("#search", "  type:matmul ")
    count, found = wanted["count"], f"{wanted['count']} found, {duration(wanted['total_us'])}"
    assert (page.inner_text("#matches"), {row[1] for row in rows(page, "#ops")}) == (found, {"MatMul"})
    is_in_view = """const found = timeline.executions(page.ops.matching("type:matmul"))[argument - 1];
        const y = timeline.heightOf(found) - timeline.frame.scrollTop, start = found.row.data.start[found.event];
        return y > 0 && y < timeline.frame.clientHeight && timeline.from <= start && start < timeline.to;"""
    for number in [*range(1, count + 1), 1]:
        page.press("#search", "Enter")
        assert (page.inner_text("#matches"), inside(page, is_in_view, number)) == (f"{number} of {found}", True)


def test_a_keras_step_has_its_true_inputs_no_critical_path_and_a_search_for_all_that_it_shows(show, subject):
    page = show(subject("keras"))
    assert not page.is_visible("#critical") and "Critical path" not in page.inner_text("#trace")
    page.fill("#search", "Relu")
    page.locator("#ops tr", has_text="Fused").filter(has_text="second").locator(".link").first.click()
    assert facts(page)["Fused from"] == "MatMul, BiasAdd, Relu"
    page.locator("#inputs .link").first.click()
    assert "first" in page.inner_text("#chosen-name") and "second" in page.inner_text("#consumers")
    page.fill("#search", "report_keras.py")
    assert len(rows(page, "#ops")) > 5


def test_a_finding_opens_its_evidence_and_no_op_that_did_not_run(show, subject):
    page = show(subject("large"))
    assert "time.sleep(0.02)" in page.locator(".finding", has_text="log_statistics").inner_text()
    assert follow(page, "log_statistics") == "loops-section"
    assert [row[1] for row in rows(page, "#loops", ".evidence")] == ["log_statistics"]
    assert (follow(page, "tokenize"), page.is_visible("#details")) == ("input-section", False)
    stages = printed("summary", subject("large"))["loop"]["input"]["stages"]
    assert page.locator(".stage:not(.end) b").all_inner_texts() == [stage["type"] for stage in stages]
    (limiting,) = (stage for stage in stages if stage["limits"])
    assert duration(limiting["us"]) in page.inner_text(".stage.limits")
    page = show(subject("gpu_input_bound.timeline.json"))
    assert follow(page, "input") == "timeline-section"
    assert facts(page)["Phase"] == "input"


def test_an_op_is_selected_from_anywhere_and_its_neighbours_can_be_followed(show, subject):
    page, name = show(subject("large")), "bert/encoder/layer_3/intermediate/matmul"
    page.fill("#search", name)
    page.locator("#ops").get_by_role("button", name=name, exact=True).click()
    shown = facts(page)
    assert (shown["Input shapes"], shown["Output shapes"], shown["Device"]) == (
        "[64, 32] [32, 128]",
        "[64, 128]",
        "CPU:0",
    )
    assert shown["FLOPs"].startswith(units.count(2 * 64 * 32 * 128))
    assert 'dense(values, WIDTH * (256 if number == wide_layer else 4), "...")' in page.inner_text("#details")
    page.click("#consumers .link")
    assert page.inner_text("#chosen-name") == "bert/encoder/layer_3/intermediate/Relu"
    page.click("#inputs .link")
    page.click("text=Show in the timeline")
    page.keyboard.press("Escape")
    assert not page.is_visible("#details")
    page.mouse.click(*place_in_timeline(page, name))
    assert page.inner_text("#chosen-name") == name
    page.locator("#flame [aria-label^='bert/encoder/layer_3:']").click()
    assert page.inner_text("#chosen-name") == page.get_attribute("#layers .chosen", "data-target") == name[:20]
    widest = page.locator("#flame [data-subject=op]").first  # Which op that is goes by the machine.
    key = widest.get_attribute("data-key")
    widest.click()
    assert f"op:{page.inner_text('#chosen-name')}" == key
    page.select_option("#memory-by", "op")
    holder, size = (
        page.get_attribute("#memory .legend .link", "data-target"),
        page.locator("#memory .u-over").bounding_box(),
    )
    page.click("#memory .u-over", position={"x": size["width"] / 2, "y": size["height"] - 2})
    assert (page.inner_text("#chosen-name"), facts(page)["Device"]) == (holder, "CPU:0")


@pytest.mark.parametrize("width", [390, 1280, 1440])
def test_a_double_click_fits_the_op_under_the_pointer(show, tmp_path, width):
    page = show(write_timeline(tmp_path / "t", [(CPU, f"op{n}", "Add", n * 100, 90) for n in range(40)]))
    page.set_viewport_size({"width": width, "height": 420})
    place = place_in_timeline(page, "op37")
    page.mouse.dblclick(*place, delay=40)
    if page.context.browser.browser_type.name == "firefox":  # Its driver can only make two single clicks.
        event = "new MouseEvent('dblclick', { clientX: x, clientY: y })"
        page.evaluate(f"([x, y]) => document.elementFromPoint(x, y).dispatchEvent({event})", place)
    assert page.inner_text("#chosen-name") == "op37"
    assert inside(page, "return [timeline.from, timeline.to];") == [3610, 3880]


def test_an_op_that_is_most_of_the_step_is_zoomed_to_as_well(show, tmp_path):
    page = show(
        write_timeline(
            tmp_path / "t", [(CPU, "a", "Add", 0, 200), (CPU, "b", "MatMul", 200, 600), (CPU, "c", "Add", 800, 200)]
        )
    )
    page.locator("#ops .link").first.click()
    page.click("text=Show in the timeline")
    assert inside(page, "return [timeline.from, timeline.to];") == [100, 900]


def test_the_evidence_for_a_transfer_is_that_transfer_in_the_timeline(show, subject):
    path = subject("four_gpus.run_metadata.json")
    page, (step,) = show(path), printed("summary", path)["steps"]
    assert follow(page, "wait for transfers") == "timeline-section"
    assert (facts(page)["What"], facts(page)["Time"]) == ("transfer", duration(step["transfers"][0]["total_us"]))
    y = inside(page, "return timeline.heightOf(timeline.longestOf(page.selected)) - timeline.frame.scrollTop;")
    assert 0 < y < page.locator("#timeline").bounding_box()["height"]


def test_a_line_has_one_time_in_the_table_the_search_and_the_flame_graph(show, subject):
    page, lines = show(subject("large")), printed("summary", subject("large"))["lines"]
    (line,) = (each for each in lines if each["source"] == line_of("AdamOptimizer", "report_subjects.py"))
    for query in (line["source"], f"line:{line['source']}"):
        page.fill("#search", query)
        assert page.inner_text("#matches").endswith(f" found, {duration(line['us'])}")
    page.select_option("#flame-kind", label="Source lines")
    block = page.locator(f"#flame [data-key='line:{line['source']}']")
    assert block.get_attribute("aria-label") == f"{line['source']}: {duration(line['us'])}"
    whole_us = inside(page, "return page.ops.data.shared_us.reduce((sum, each) => sum + each);")
    assert page.get_attribute("#flame .block", "aria-label").endswith(duration(whole_us))
    assert whole_us >= sum(each["us"] for each in lines) - 1  # TensorFlow's own ops have no line.


def test_a_narrow_block_of_the_flame_graph_can_be_clicked(show, tmp_path):
    ops = [("wide", 0, 9930), ("narrow", 9930, 25), ("narrower", 9955, 24), ("narrowest", 9979, 21)]
    page = show(write_timeline(tmp_path / "t", [(CPU, f"layer/{name}", "Add", *times) for name, *times in ops]))
    page.click("#flame [aria-label^='layer/narrow:']", timeout=20_000)
    assert page.inner_text("#chosen-name") == "layer/narrow"
    assert page.locator("#flame [aria-label^='layer/narrow:']").bounding_box()["width"] < 3.5


def test_flops_that_are_partly_known_are_lower_bounds_and_are_off_the_roofline(show, subject):
    page, summary = show(subject("partly_counted")), printed("summary", subject("partly_counted"))
    partly, wholly = (line_of(text, "report_subjects.py") for text in ("tf.linalg.qr", "tf.square(factor)"))
    unknown = {line["source"]: bool(line["unknown_ops"]) for line in summary["lines"]}
    assert (unknown[partly], unknown[wholly]) == (True, False)
    assert f"\u2265{units.count(summary['layers']['float_ops'])}" in rows(page, "#layers")[0]
    for source in (partly, wholly):
        page.locator("#lines").get_by_text(source).click()
        assert facts(page)["FLOPs"].startswith("\u2265") == unknown[source]
    dots = inside(page, "return page.view.roofline.dots.map(dot => dot.name);")
    assert (partly in dots, wholly in dots, "leaves out 1 line" in page.inner_text("#roofline")) == (False, True, True)


def test_a_transfer_has_its_own_route_and_its_own_time(show, subject):
    path = subject("gpu_to_gpu.run_metadata.json")
    page, (step,) = show(path), printed("summary", path)["steps"]
    assert [row for row in rows(page, "[data-table=devices1]") if "?" in row[1]] == []
    between = next(each for each in step["transfers"] if "GPU" in each["source"] and "GPU" in each["destination"])
    route = " -> ".join(names.short_device(between[end]) for end in ("source", "destination"))
    page.mouse.click(*place_in_timeline(page, f"{between['tensor']} ({route})"))
    assert (facts(page)["Route"], facts(page)["Time"]) == (route, duration(between["total_us"]))


@pytest.mark.parametrize("name", ["large", "cluster"])
def test_each_devices_holders_add_up_to_its_peak(show, subject, name):
    page, step = show(subject(name)), focus_of(printed("summary", subject(name)))
    account = printed("memory", subject(name) / step["task"], f"--steps={step['step']}")
    total = "each => [...each.querySelectorAll('[data-bytes]')].reduce((sum, one) => sum + +one.dataset.bytes, 0)"
    for by in ("layer", "op", "kind"):
        page.select_option("#memory-by", by)
        totals = page.locator(".device").evaluate_all(f"all => all.map({total})")
        assert totals == [each["peak_bytes"] for each in account["devices"]]


def test_the_memory_finding_and_its_chart_have_one_peak(show, subject):
    page = show(subject("hungry"))
    page.select_option("#step", index=0)
    assert follow(page, "peak memory") == "memory-section"
    peak = units.size(focus_of(printed("summary", subject("hungry")))["peak_bytes"])
    assert f"Of {peak} on" in page.inner_text("#findings") and f"peaks at {peak}" in page.inner_text("#memory h3")


def test_a_failed_step_has_a_page_though_it_left_no_trace(show, subject):
    page, (failure,) = show(subject("failed")), printed("summary", subject("failed"))["failures"]
    assert all(str(failure[key]) in page.inner_text(".failure") for key in ("step", "error", "op", "source"))
    assert 'tf.random.uniform([rows, 1 << 20], name="...")' in page.inner_text(".failure .here")
    assert not page.is_visible("#timeline")
    assert f"The allocation that failed was of {units.size(4 << 50)}." in page.inner_text("#notes")


def test_the_chart_of_step_times_holds_a_slow_first_step_and_the_rest(show, tmp_path):
    for step in range(1, 41):
        write_timeline(tmp_path / "t" / f"timeline-{step}.json", [(CPU, "a", "Add", 0, 100 if step > 1 else 90_000)])
    page = show(tmp_path / "t")
    assert page.get_attribute("#times .chart", "aria-label") == "Step time, from 100 \u00b5s to 100 ms"
    assert "Over 39 steps" in page.inner_text("#trace")
    labels = page.locator("#step option").all_inner_texts()
    assert (len(labels), labels[0], labels[-1]) == (21, "Step 1 (warm-up)", "Step 40")


def test_a_released_run_folder_has_every_part(show):
    page = show(FIXTURES / "run_v1")
    parts = "timeline", "times canvas", "memory canvas", "roofline canvas", "lines table", "flame", "layers table"
    assert [part for part in parts if not page.is_visible(f"#{part}")] == []
    assert "no record of its loop" in page.inner_text("#notes")
    page.select_option("#flame-kind", label="Source lines")
    assert "train.py:" in page.inner_text("#flame")


def test_drawing_is_bounded_by_the_screen_and_a_plain_wheel_scrolls_the_page(show, tmp_path):
    page = show(write_timeline(tmp_path / "t", [(CPU, f"op{n}", "Add", n * 10, 8) for n in range(100_000)]))
    count = """let calls = 0; const pen = timeline.canvas.getContext("2d");
        pen.fillRect = () => calls++; timeline.draw(); delete pen.fillRect; return calls;"""
    assert 300 < inside(page, count) < 2000
    page.hover("#timeline canvas", position={"x": 300, "y": 50})
    before = page.evaluate("scrollY")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -300)
    page.keyboard.up("Control")
    page.wait_for_function("() => location.hash.includes('zoom')")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"() => scrollY > {before}")
