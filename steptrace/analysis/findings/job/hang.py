"""A job that stood still."""

import collections
from typing import Dict, Iterator, List

from steptrace.analysis.findings.evidence import Evidence, Finding
from steptrace.analysis.job.hangs import waits_for
from steptrace.model.job import Hang, Wait
from steptrace.model.stacks import place_of
from steptrace.units import duration

_FIXES = {
    Wait.UNSTARTED_QUEUE: "Call tf.train.start_queue_runners(session) before the loop, or use a MonitoredSession.",
    Wait.QUEUE: "Check that the other end of it is running, and has neither ended nor raised.",
    Wait.INPUT: "Look for a generator or py_func that blocks, and for a source that does not answer.",
    Wait.WORKER: "Check that every task has started, is alive, and takes the same steps.",
    Wait.PYTHON: "Find what should end that wait, and give the wait a timeout.",
    Wait.OTHER: "Look at the other threads, which the job listed on standard error.",
}
_PROCESSES = ("multiprocessing/", "concurrent/futures/process")
_FORKED = (
    "A process that is forked after TensorFlow has run an op has none of its threads, and hangs at its own first op. "
    'If the workers use TensorFlow, start them with multiprocessing.get_context("spawn").'
)


def find(evidence: Evidence) -> Iterator[Finding]:
    job = evidence.job
    if job is None:
        return
    by_stack: Dict[int, List[Hang]] = collections.defaultdict(list)
    for hang in job.record.hangs:
        by_stack[hang.stack].append(hang)
    for stack, hangs in by_stack.items():
        last, micros = hangs[-1], sum(each.end_us - each.start_us for each in hangs)
        lasts = job.stuck is not None and not last.is_over
        if lasts or evidence.matters_to_the_job(micros):
            is_forked = any(frame.file.startswith(_PROCESSES) for frame in job.record.stacks[stack])
            place, (wait, what) = place_of(job.record.stacks[stack]), waits_for(last, job.record.stacks[stack])
            # The watchdog looks once a second, so samples have both ends of the wait.
            micros += sum(part.idle_us for part in job.parts if part.source and part.source == place)
            yield Finding(
                "stuck",
                "The job hangs" if lasts else "The job stood still",
                f"For {duration(micros)} it used no CPU, and waited for {what}.",
                _FORKED if is_forked else _FIXES[wait],
                source=place,
                job_saving_us=micros,
                during_us=[(last.start_us, last.end_us)],
            )
