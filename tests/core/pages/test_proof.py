"""What `tune` and `verify` found, on the page."""

import pytest

from steptrace.model.redaction import diff_without_literals
from steptrace.tuning.confirmation import Speedup
from steptrace.tuning.sameness import Difference, Same, Sameness, What
from steptrace.tuning.searching.result import Conclusion, Gain, Tuning
from steptrace.tuning.verification import Verification
from steptrace.views import json_view
from tests.support import FIXTURES, cli_json, refusal

OLD = 'def batches():\n    data = read("s3cret")  # Of Alice.\n    return data.batch(8)\n'
DIFF = diff_without_literals("train.py", OLD, OLD.replace("data.batch", "data.cache().batch"))
SPEEDUP = Speedup(2.5, 2.2, 2.8, 3)
TUNED = Tuning(
    improved=True,
    conclusion=Conclusion.FASTER,
    job_speedup=2.5,
    speedup=SPEEDUP,
    baseline_job_us=30e6,
    best_job_us=12e6,
    changes=[Gain("train.py:3", "cache <b>it</b>", 2.4)],
    learning=Sameness(Same.IDENTICAL, 400, matched=[What.WEIGHTS]),
    diff=DIFF,
)
VERIFIED = Verification(
    faster=True, job=SPEEDUP, old_us=30e6, new_us=12e6, first_difference=Difference(25, What.WEIGHTS), diff=DIFF
)


@pytest.mark.parametrize(
    ("result", "has_a_run", "said"),
    [(TUNED, False, "cache <b>it</b>"), (VERIFIED, True, "It learns something else: the weights differ at step 25.")],
    ids=["tune alone", "verify beside a run"],
)
def test_the_page_has_before_after_and_the_patch(tab, tmp_path, result, has_a_run, said):
    saved, page = tmp_path / "result.json", tmp_path / "page.html"
    saved.write_text(json_view.dumps(result))
    cli_json("report", *([FIXTURES / "run_v1", "--proof"] * has_a_run), saved, "-o", page)
    tab.goto(page.as_uri())
    assert "The job takes 12 s instead of 30 s: 2.50x faster" in tab.inner_text("main")
    assert said in tab.inner_text("#proof") and tab.is_visible("#timeline") == has_a_run
    before, after = (bar.bounding_box()["width"] for bar in tab.locator("#proof .stack > div").all())
    assert (tab.locator("#proof h3").all_inner_texts(), before / after) == (
        ["Before: 30 s", "After: 12 s"],
        pytest.approx(2.5, rel=0.01),
    )
    assert tab.locator(".patch code").all_text_contents() == [
        "@@ train.py:1",
        " def batches():",
        '     data = read("...")',
        "-    return data.batch(8)",
        "+    return data.cache().batch(8)",
    ]


@pytest.mark.parametrize(
    ("text", "cause"), [("{}", "is neither the .trials.json"), ('{"faster": 3}', "$.faster has the wrong type")]
)
def test_a_file_that_is_no_result_is_refused(tmp_path, text, cause):
    (tmp_path / "t.json").write_text(text)
    assert cause in refusal("report", FIXTURES / "run_v1", "--proof", tmp_path / "t.json", "-o", tmp_path / "t.html")
