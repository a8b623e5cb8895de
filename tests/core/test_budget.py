"""What a default profile may take, with prices of the test's own."""

from steptrace.capture.budget import Budget, Prices

PRICES = Prices(bytes_per_op=100, memory_bytes=10, taking_secs=1e-7, reading_secs=0)


def test_a_trace_that_would_take_too_much_memory_is_refused_for_good():
    assert Budget().refusal(8e6, 0, PRICES, age_secs=1e6) is None
    assert Budget().refusal(1e7, 0, PRICES, age_secs=1e6) == (
        "a trace could take 100 MB of the trainer's memory",
        False,
    )


def test_time_that_a_short_job_lacks_comes_with_its_age():
    budget = Budget()
    budget.spend(1.9)
    assert budget.refusal(1e6, 0, PRICES, age_secs=30).is_for_now
    assert budget.refusal(1e6, 0, PRICES, age_secs=100) is None


def test_bulky_forms_go_first_and_the_folder_stays_under_its_limit():
    budget, formats, total = Budget(), ["timeline", "step_stats", "run_metadata"], 0
    left_out = []
    while not budget.refusal(1e6, 0, PRICES, age_secs=1e6):
        left_out.append(budget.leaves_out(formats, 1_000_000))
        total += 1e6 if left_out[-1] else 4e6
    assert (left_out[0], left_out[-1], total < 50e6) == ([], ["timeline", "step_stats"], True)
    assert budget.leaves_out(["timeline"], 1 << 30) == []
