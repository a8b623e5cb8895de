"""The report's data about what `tune` or `verify` proved."""

from steptrace.tuning.saved_results import Result
from steptrace.tuning.searching.result import Tuning
from steptrace.views import tuning_view, verify_view
from steptrace.views.report.payload import Proof
from steptrace.views.web.content import blocks


def proof_of(result: Result) -> Proof:
    if isinstance(result, Tuning):
        times = result.baseline_job_us, result.best_job_us
        return Proof("What tune found", *times, blocks(tuning_view.outcome(result)), result.diff)
    return Proof("What verify found", result.old_us, result.new_us, blocks(verify_view.page(result)), result.diff)
