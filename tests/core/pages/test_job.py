"""From the top of the page to the cause, with each figure on the way checked against `--json`."""

import pytest

from steptrace.model.activity import Activity
from tests.core.pages.reading import duration, facts, focus_of, follow, line_of, printed, rows
from tests.records import MAIN, MadeJob, user


def job_part(path, name):
    return next(part for part in printed("summary", path)["job"]["parts"] if name in part["name"])


def drag(page, start_share, end_share):
    box = page.locator(".picture").first.bounding_box()
    page.mouse.move(box["x"] + start_share * box["width"], box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + end_share * box["width"], box["y"] + 5, steps=3)
    page.mouse.up()


def test_the_page_opens_on_the_jobs_account_and_its_band(show, subject):
    page, summary = show(subject("troubled")), printed("summary", subject("troubled"))
    job, loop = summary["job"], summary["loop"]
    assert page.inner_text("#headline").startswith(f"The job took {duration(job['wall_us'])}")
    assert [[row[1], row[2], row[4]] for row in rows(page, "#account")] == [
        [part["name"], duration(part["us"]), part["source"] or ""] for part in job["parts"][:6]
    ]
    assert [row[1:3] for row in rows(page, "#loops")] == [[p["name"], duration(p["us"])] for p in loop["parts"][:6]]
    assert page.locator(".mark").count() == len(summary["steps"])
    assert page.locator(".caption > b").all_inner_texts()[:3] == ["Step time", "Memory", "Busy cores"]
    band = page.locator(".picture").bounding_box()
    assert band["y"] + band["height"] < 500
    for chart in page.locator("#job .u-over").all():
        box = chart.bounding_box()
        assert (box["x"], box["width"]) == pytest.approx((band["x"], band["width"]), abs=1.5)
    lefts = [mark.bounding_box()["x"] for mark in page.locator(".mark").all()]
    assert min(right - left for left, right in zip(lefts, lefts[1:])) > 9.5
    page.locator(".mark").first.click()
    assert page.inner_text("#trace .headline").startswith(f"Step 10 took {duration(summary['steps'][0]['wall_us'])}")


def test_a_slow_start(show, subject):
    page, part = show(subject("troubled")), job_part(subject("troubled"), "parse_rows")
    page.click(".segment:text-is('start-up')")
    assert ["Python", "parse_rows", duration(part["us"])] in [row[:3] for row in rows(page, "#account")]
    assert not page.is_visible("#loops")
    page.locator("#account").get_by_text(part["source"]).click()
    assert "float(word)" in page.inner_text("#details .here")
    assert follow(page, "parse_rows") == "account-section"
    assert rows(page, "#account", ".evidence")[0][1] == "parse_rows"


def test_a_hang(show, subject):
    page, part = show(subject("troubled")), job_part(subject("troubled"), "an empty Python queue")
    page.locator(".segment:text-is('hang')").last.click()
    wanted = ["stuck", part["name"], duration(part["us"]), "100%", line_of("answers.get()")]
    assert rows(page, "#account")[0][:5] == wanted
    page.select_option("#stretch", label="the whole job")
    assert follow(page, "The job stood still") == "account-section"
    assert rows(page, "#account", ".evidence")[0][:5] == wanted
    said = page.locator(".finding", has_text="The job stood still").inner_text()
    assert f"stuck {wanted[2]}" in page.inner_text("#headline") and said.count(wanted[2]) == 2


def test_the_chart_of_a_loop_that_stalls_reaches_its_stalls(show, tmp_path):
    job = MadeJob()
    job.loop()
    for step in range(1, 601):
        job.step(0.7 if step % 100 == 50 else 0.01)
    page = show(job.save(tmp_path / "run"))
    assert page.get_attribute("[data-topic='step times'] .chart", "aria-label").endswith(" to 1 s")


def test_a_late_slowdown(show, subject):
    page, phases = show(subject("troubled")), printed("summary", subject("troubled"))["loop"]["phases"]
    quick, slow = (next(each for each in phases if each["last_step"] >= step) for step in (20, 56))
    segments = [page.locator(f".segment:text-is('steps {p['first_step']} to {p['last_step']}')") for p in (quick, slow)]
    segments[0].click()
    segments[1].click(modifiers=["Shift"])
    assert f"{duration(quick['step_us'])} in A and {duration(slow['step_us'])} in B" in page.inner_text("#job-hint")
    assert rows(page, "[data-table=changed-parts]")[0][0] == "ops"
    line, *_, shape = rows(page, "[data-table=changed-lines]")[0]
    assert (line, "[8, " in shape, "\u2192 [512, " in shape) == (line_of("tf.tile"), True, True)
    page.select_option("#other", label="nothing")
    assert follow(page, "times slower at step") == "changes-section"
    assert page.locator("#changes .headline").count() == 2


def test_a_wasteful_line(show, subject):
    page, summary = show(subject("troubled")), printed("summary", subject("troubled"))
    line = summary["lines"][0]
    assert focus_of(summary)["step"] > 40  # In the phase that took the time.
    assert follow(page, "A tensor is made") == "lines-section"
    (shown,) = rows(page, "#lines", ".evidence")
    over = f"{line['us'] / line['bound_us']:.1f}x"
    assert shown[:2] + shown[3:6] == [
        line_of("tf.tile"),
        duration(line["us"]),
        duration(line["bound_us"]),
        over,
        line["limit"],
    ]
    assert "tf.tile(kernel[None]" in shown[6] and "FLOP/s" in page.inner_text("#roofline .legend")
    name, _, _, share = rows(page, "#layers")[1][:4]
    assert (name, int(share[:-1]) > 80) == ("(ops in no inner layer)", True)
    page.locator("#members .link").first.click()
    op = focus_of(summary)["ops"][0]
    assert (page.inner_text("#chosen-name"), facts(page)["Time"]) == (op["name"], duration(op["total_us"]))


def test_a_gpu_profile(show, subject):
    path = subject("xplane/gpu_resnet.xplane.pb")
    page, kernels = show(path), focus_of(printed("summary", path))["gpu"]["kernels"]
    assert follow(page, "Tensor Cores") == "kernels-section"
    assert [row[1:4] for row in rows(page, "#kernels")] == [
        [each["op_type"], str(each["count"]), duration(each["total_us"])] for each in kernels[:12]
    ]
    page.locator("#kernels .link").first.click()
    assert facts(page) == {"Time": duration(kernels[0]["total_us"])}
    page.locator("#members .link").first.click()
    assert facts(page)["Type"] == kernels[0]["op_type"] and kernels[0]["name"] in page.inner_text("#launched")
    page.fill("#search", kernels[0]["name"])
    assert {row[1] for row in rows(page, "#ops")} == {kernels[0]["op_type"]}


def test_a_straggler(show, subject):
    page, cluster = show(subject("cluster")), printed("summary", subject("cluster"))["cluster"]
    assert page.inner_text("#headline").startswith("The cluster of 2 workers is held up by worker-1, which loses it")
    assert page.inner_text("#notes").startswith("The job of worker-")
    assert page.locator(".band .task").all_inner_texts() == ["ps-0", "worker-0", "worker-1"]
    assert page.locator("[data-topic='step times'] .legend > span").all_inner_texts() == [
        "training",
        "worker-0",
        "worker-1",
    ]
    assert follow(page, "worker-1 is a straggler") == "changes-section"
    assert page.locator(".is-chosen .task").all_inner_texts() == ["worker-0", "worker-1"]
    lines = (line_of(f"time.sleep({secs})", "cluster_task.py") for secs in (0.02, 0.18))
    kind, name, *_, line = rows(page, "[data-table=changed-parts]")[0]
    assert (kind, name, line) == ("your Python", "after_step", " \u2192 ".join(lines))
    workers = cluster["stretches"][0]["workers"] if cluster["stretches"][1:] else cluster["workers"]
    for worker, row in zip(workers, rows(page, "#cluster")):
        assert {worker["task"], duration(worker["step_us"])} <= set(row)
    page.select_option("#step", label="All tasks")
    page.locator("#ops .link").first.click()
    assert "Time" in facts(page)


def test_a_dragged_stretch_has_the_parts_and_the_steps_that_lie_in_it(show, tmp_path):
    job = MadeJob()
    job.sampled(10, MAIN, user("read_files", 3))
    job.loop()
    for step in range(1, 2001):  # The sleep is too small a change to be a phase.
        job.sampled(0.001 * (step > 1000), MAIN, user("log", 7))
        job.step(0.01 - 0.001 * (step > 1000))
    job.end()
    job.span(Activity.CHECKPOINT, 5, "", MAIN)
    job.loop(Activity.EVALUATION, "eval")
    job.steps(100, 0.05)
    page = show(job.save(tmp_path / "run"))
    assert page.locator(".segment").count() == 5  # Start-up, two loops, what lies between them, and the checkpoint.
    drag(page, 5 / 40, 15 / 40)
    parts = {row[1]: float(row[2].split()[0]) for row in rows(page, "#account")}
    assert parts == pytest.approx({"read_files": 5, "train": 5}, abs=0.15)
    assert "log" not in [row[1] for row in rows(page, "#loops")]
    page.keyboard.down("Shift")
    drag(page, 22 / 40, 28 / 40)
    page.keyboard.up("Shift")
    assert ["your Python", "log", "none", "1 ms", "+1 ms", "train.py:7"] in rows(page, "#changes")
    first, last = (int(word.replace(",", "")) for word in page.inner_text("#loops h3").split()[7:10:2])
    assert (first, last) == pytest.approx((1200, 1800), abs=40)
