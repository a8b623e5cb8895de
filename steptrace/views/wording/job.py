"""Words for what a job does outside its training steps."""

from steptrace.analysis.findings.finding import Finding
from steptrace.analysis.findings.job_parts import Calls, StoodStill
from steptrace.analysis.findings.set_up import Again, LargeConstants, SlowStart, Unrolled
from steptrace.analysis.job.forward_work import ForwardWork
from steptrace.model.activity import Activity, Detail
from steptrace.units import duration, plural, size
from steptrace.views.wording import loop
from steptrace.views.wording.words import Topic, Words, cost, of_facts, sentences

_STARTING = {
    Activity.IMPORTS: "Importing",
    Activity.GRAPH_BUILD: "Building",
    Activity.COMPILE: "Tracing, optimizing and compiling the graph",
    Activity.RESTORE: "Setting up and restoring",
}


@of_facts.register
def _hang(facts: StoodStill, finding: Finding) -> Words:
    said = f"For {duration(finding.job_us)} it used no CPU, and waited for {facts.awaited.what}."
    return Words(Topic.JOB, "The job hangs" if facts.lasts else "The job stood still", said)


@of_facts.register
def _calls(calls: Calls, finding: Finding) -> Words:
    part, examples = calls.part, calls.examples and plural(calls.examples, "example")
    if finding.checker == "small_calls":
        given = (
            f"Each is given {examples}{''.join(f', from {line}' for line in calls.callers)}."
            if examples
            else "That is little more than an empty call costs."
        )
        said = f"The calls take {cost(finding)}, or {duration(part.us / calls.count)} each."
        return Words(
            Topic.JOB,
            f"{part.name} is called {calls.count:,} times, on little data",
            sentences(said, "Each sets up a pipeline for one batch." if calls.is_keras else given),
        )
    if finding.is_pooled:
        return Words(
            Topic.JOB,
            "Small pieces of Python outside the loops add up",
            f"They take {cost(finding)}. The largest is {part.name}.",
        )
    titles = {
        "eager_calls": "The model is called eagerly outside training",
        "checkpoints": "Checkpoints take much of the job",
    }
    return Words(
        Topic.JOB,
        titles.get(finding.checker, f"The job waits for Python outside its loops: {part.name}"),
        sentences(
            f"It takes {cost(finding)}{f', over {part.count:,} times' if part.count > 1 else ''}.",
            loop.of_a_worker(part.awaited) if part.awaited else part.callee and f"Most of it is inside {part.callee}.",
            calls.count > 1
            and f"It calls TensorFlow {calls.count:,} times{f', on {examples} each' if examples else ''}.",
            part.mostly_waits and not part.awaited and "It mostly waits.",
        ),
    )


@of_facts.register
def _inside_an_evaluation(work: ForwardWork, finding: Finding) -> Words:
    titles = {
        Detail.CONVERSION: "An evaluation's feeds are converted each time",
        Detail.EAGER_MODEL: "An evaluation runs eagerly",
    }
    feeds = work.run and work.detail == Detail.CONVERSION and loop.conversions(work.run.feeds, finding)
    title = titles.get(work.detail, f"An evaluation waits for Python: {work.function}")
    return Words(Topic.JOB, title, sentences(f"It takes {cost(finding)}.", feeds))


@of_facts.register
def _again(facts: Again, finding: Finding) -> Words:
    count = len(facts.loops)
    if not facts.parts:
        said = f"Each optimizes the graph and sets up its kernels anew. All but the first take {cost(finding)}."
        return Words(Topic.JOB, f"A new session is opened for each of {count:,} runs", said)
    title = (
        f"The graph is built and restored {count:,} times"
        if facts.is_one_model
        else f"{count:,} models are built and traced, one after another"
    )
    if facts.is_one_model and facts.loops[0].activity == Activity.PREDICTION:
        title = f"The graph is built and restored for each of {count:,} predictions"
    most = ", ".join(
        f"{part.name} {duration(part.us)}" + (f" ({part.source})" if part.source else "") for part in facts.parts[:3]
    )
    return Words(
        Topic.JOB, title, f"After the first time, setting up takes {cost(finding)}. In all, most of it is {most}."
    )


@of_facts.register
def _constants(facts: LargeConstants, finding: Finding) -> Words:
    said = (
        f"The largest is {finding.op}. They are copied whenever the graph is built, optimized or saved, "
        f"which takes {cost(finding)}."
    )
    return Words(Topic.JOB, f"The graph holds {size(facts.bytes)} of data as constants", said)


@of_facts.register
def _unrolled(facts: Unrolled, finding: Finding) -> Words:
    said = f"{facts.weight} is applied by {facts.uses:,} separate ops, and the graph has {plural(facts.ops, 'op')}."
    title = f"A loop over {'time' if facts.is_recurrent else 'inputs'} is unrolled into the graph"
    return Words(Topic.OPS, title, f"{said} Building and optimizing it takes {cost(finding)}.")


@of_facts.register
def _slow_start(facts: SlowStart, finding: Finding) -> Words:
    largest = facts.parts[0]
    return Words(
        Topic.JOB,
        f"{_STARTING[largest.kind]} takes long",
        sentences(
            f"It takes {cost(finding)}, most of all {largest.name}.",
            largest.count == 1 and "It would matter less in a longer job.",
            facts.ops_of_its_line and f"One line makes most of the graph, with {facts.ops_of_its_line:,} ops.",
        ),
    )
