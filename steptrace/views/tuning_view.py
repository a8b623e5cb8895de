"""Lays out a tuning: the answer, what was changed, what is left, and how to use it."""

import os
import shlex
from typing import Dict, List, Optional, Sequence

from steptrace.analysis.findings.machine import CROWDED
from steptrace.remedies.inspection import Place
from steptrace.remedies.machine import KEEP_FREED_MEMORY
from steptrace.remedies.remedy import Change
from steptrace.tuning.same_examples import Examples
from steptrace.tuning.sameness import Same
from steptrace.tuning.searching.result import Conclusion, Extent, Tuning
from steptrace.tuning.settings import GIN_NAME, XLA_FLAGS, Settings
from steptrace.tuning.trial import Trial
from steptrace.units import count, duration, plural
from steptrace.views.page import Line, Page, Style, warnings
from steptrace.views.verify_view import interval, matched, without_gpus
from steptrace.views.wording import advice

_HEADER = "From steptrace tune, for:"
_RISKS = {
    Change.NUMBERS: "the numbers",
    Change.ORDER: "the order of examples",
    Change.OUTPUTS: "what is reported or saved",
}
_MOST_LEFT = 3


def notice(isolated: bool, is_network_allowed: bool, has_network: bool, hidden_gpus: int = 0) -> Page:
    if not isolated:
        reach = "As you allowed, whatever it writes, deletes or sends until then is real."
    else:
        why = "as you allowed it can use" if is_network_allowed else "this kernel cannot keep it from"
        reach = "Its changes to files are thrown away, " + (
            f"but {why} the network." if has_network else "and it has no network."
        )
    end = " and ends it after a few steps" if has_network else ", seeded"
    return [Line(f"Each trial starts the script afresh{end}. {reach}"), *without_gpus(hidden_gpus)]


def _pace(step_us: Optional[float], examples: Optional[int]) -> str:
    rate = f" ({count(examples / step_us * 1e6)} examples a second)" if examples and step_us else ""
    return f"{duration(step_us)}{rate}"


def _outcome(trial: Trial) -> str:
    if trial.step_us and trial.course:
        ran = plural(trial.steps, "step") + ", to its end" * trial.course.is_whole
        return f"{duration(trial.course.secs * 1e6)} for {ran}, at {_pace(trial.step_us, trial.examples)} a step"
    return f"{trial.outcome}: {trial.problem} {trial.said}".strip()


def progress(result: Tuning, budget_secs: float) -> Line:
    trial = result.trials[-1]
    did = (
        "Profiled"
        if trial.is_profiled
        else "Watched"
        if trial.is_watched
        else "Confirming"
        if trial.confirms
        else "Tried"
    )
    changes = [*trial.edits, *[str(trial.settings)] * bool(trial.settings.changes() or not trial.edits)]
    return Line(f"[{result.seconds:.0f} of {budget_secs:g} s] {did} {' + '.join(changes)}: {_outcome(trial)}")


def headline(result: Tuning) -> str:
    before, speedup = _pace(result.baseline_us, result.baseline_examples), result.speedup
    if result.improved and speedup:
        faster = f"{speedup.factor:.2f}x faster ({interval(speedup)})"
        if result.job_speedup is None:
            return f"{faster}: a step takes {_pace(result.best_us, result.best_examples)} instead of {before}."
        subject = {
            Extent.WHOLE: "The job takes",
            Extent.PROJECTED: f"As a projection from {plural(result.timed_steps or 0, 'step')}, the job takes",
            Extent.START: f"As a projection, start-up and the first {plural(result.job_steps, 'step')} take",
        }[result.extent]
        return f"{subject} {duration(result.best_job_us)} instead of {duration(result.baseline_job_us)}: {faster}."
    if result.conclusion == Conclusion.INTERRUPTED:
        return "The search was interrupted, so nothing is confirmed."
    if result.conclusion == Conclusion.UNCONFIRMED:
        return f"Nothing is proven to beat what you have, which is {before} a step."
    if not (result.no_faster or result.favoured or result.failed or result.refused):
        return f"Nothing was tried, so your step of {before} may or may not be the fastest."
    return f"Nothing that was tried beats what you have, which is {before} a step."


def _learning(result: Tuning) -> List[str]:
    found = result.learning
    if found is None:
        return []
    if found.same == Same.UNKNOWN:
        return [
            "These changes should not alter what it learns, but trials could not confirm that, "
            "as the script does not repeat its own weights even when seeded."
        ]
    how = "exactly" if found.same == Same.IDENTICAL else "within rounding"
    return [f"It learns the same: {matched(found.matched)} matched {how} for {plural(found.steps, 'step')}."]


def _config_lines(settings: Settings) -> List[str]:
    threads = {"inter": settings.inter_op_threads, "intra": settings.intra_op_threads}
    lines = [f"config.{kind}_op_parallelism_threads = {number}" for kind, number in threads.items() if number]
    if settings.xla:
        lines.append("config.graph_options.optimizer_options.global_jit_level = v1.OptimizerOptions.ON_1")
    rewriter = "config.graph_options.rewrite_options"
    lines += [f"{rewriter}.{name} = {rewriter}.{value}" for name, value in settings.rewrites.items()]
    made = "config = v1.ConfigProto()  # Or your own. Pass it as config= or session_config=."
    return ["import tensorflow.compat.v1 as v1", made, *lines] if lines else []


def _eager_lines(settings: Settings) -> List[str]:
    threads = {"inter": settings.inter_op_threads, "intra": settings.intra_op_threads}
    lines = [f"tf.config.threading.set_{kind}_op_parallelism_threads({n})" for kind, n in threads.items() if n]
    lines += ["tf.config.optimizer.set_jit(True)"] if settings.xla else []
    toggles = {name: value == "ON" for name, value in settings.rewrites.items()}
    lines += [f"tf.config.optimizer.set_experimental_options({toggles})"] if toggles else []
    return ["# Straight after importing TensorFlow:", *lines] if lines else []


def pasted_lines(settings: Settings, has_session: bool = True) -> List[str]:
    """Python that makes the same changes, with a comment for each that goes elsewhere."""
    first = "# Before importing TensorFlow."
    values = {
        name: f"os.environ.get({name!r}, '') + {' ' + value!r}" if name == XLA_FLAGS else repr(value)
        for name, value in settings.environment.items()
        if name not in KEEP_FREED_MEMORY
    }
    lines = [f"os.environ[{name!r}] = {value}  {first}" for name, value in values.items()]
    early = [f"{name}={value}" for name, value in settings.environment.items() if name in KEEP_FREED_MEMORY]
    lines += [f"# In the shell, before Python starts: export {' '.join(early)}"] * bool(early)
    lines += _config_lines(settings) if has_session else _eager_lines(settings)
    lines += [f"# At {place}, pass num_parallel_calls={calls}." for place, calls in settings.parallel_calls.items()]
    if settings.any_order:
        lines += [
            "options = tf.data.Options()",
            "options.experimental_deterministic = False",
            "dataset = dataset.with_options(options)",
        ]
    lines += [f"dataset = dataset.prefetch({settings.prefetch})  # As the last stage."] if settings.prefetch else []
    lines += [f"# Run it with {shlex.quote(f'{name}={value}')}." for name, value in settings.flags.items()]
    return lines + [f"# In your gin file: {name} = {value}" for name, value in settings.gin_params.items()]


def _cautions(result: Tuning, settings: Settings) -> List[str]:
    found = [f"As you allowed, these changes can alter {_RISKS[risk]}." for risk in result.can_change]
    if settings.flags or settings.gin_params:
        found.append("Your own parameters can change what is learnt. Only their speed was compared.")
    if result.first_batches == Examples.SAME:
        found.append(
            "Your input's code now runs sooner, or in several threads. Its first batches were the same as before."
        )
    elif result.first_batches:
        found.append(
            "Your input's code now runs sooner, or in several threads, and must be safe for that. "
            "Its batches could not be compared, as the script does not repeat them or takes them from a queue."
        )
    if KEEP_FREED_MEMORY.keys() & settings.environment.keys():
        found.append("With freed memory kept for reuse, the process stays at its peak size.")
    if settings.intra_op_threads:
        found.append("As on a machine with other cores, another number of threads can round a long sum differently.")
    return found


def _why_no_more(result: Tuning) -> List[str]:
    found = []
    if result.favoured and not result.improved:
        shown = f"{result.speedup.factor:.2f}x ({interval(result.speedup)})" if result.speedup else "not confirmed"
        best = "; ".join(f"{gain.what}{f' at {gain.source}' * bool(gain.source)}" for gain in result.favoured)
        found.append(f"The best in the search was: {best}. Run again, it was {shown}.")
    lists = {
        "Tried, and no faster": result.no_faster,
        "Tried, and the job then failed or took too long": result.failed,
        "Faster, but refused, as the job no longer learnt the same": result.refused,
        "The budget left no time for": result.out_of_time,
    }
    found += [f"{label}: {'; '.join(dict.fromkeys(names))}." for label, names in lists.items() if names]
    if result.budget_needed:
        found[-1] += f" Try --budget={result.budget_needed:.0f}."
    for risk, what in _RISKS.items():
        names = [name for name, held in result.held_back.items() if held == risk]
        found += [f"Not tried, as they can change {what}: {'; '.join(names)}. Add --allow={risk}."] if names else []
    found += [f"Not shown to be safe: {doubt.what} ({doubt.source}), as {doubt.why}." for doubt in result.unproven]
    if result.trials and result.trials[0].sought_network:
        found.append("The script tried to reach the network, which trials cannot, so its time there is in no figure.")
    return found + _left(result)


def _left(result: Tuning) -> List[str]:
    """A profile from before the last gain may show what that has mended, so it then gives only what no edit reaches."""
    patch, lines = result.profiled.patch, []
    for finding in (advice.worded(finding) for finding in result.findings if finding.checker != CROWDED):
        if not (result.improved and result.profiled != result.best and finding.tunable):
            name, _, line = (finding.source or "").rpartition(":")
            place = patch.before(Place(patch.path_of(name), int(line))) if line else None
            where = f" ({name}:{place.line})" if place else ""
            cost = f" It takes {duration(finding.job_saving_us)}." * bool(finding.job_saving_us)
            fix = "" if finding.tunable and result.refused else f" {finding.fix}"  # It may be what was refused.
            lines.append(f"Left for you: {finding.title}{where}.{cost}{fix}")
    return lines[:_MOST_LEFT]


def _script(program: Sequence[str]) -> List[str]:
    """Without its arguments, which may hold a secret."""
    return list(program[: 2 if program[0] == "-m" else 1])


def outcome(result: Tuning) -> Page:
    blocks: Page = [Line(" ".join([headline(result), *_learning(result) * result.improved]), Style.HEADLINE)]
    if result.improved:
        rows = [(gain.source or "setting", gain.what, f"{gain.speedup:.2f}x") for gain in result.changes]
        widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
        blocks += [Line(f"  {source:{widths[0]}}  {what:{widths[1]}}  {factor}") for source, what, factor in rows]
        if result.extent == Extent.START and result.job_speedup:
            step = f"A step takes {duration(result.best_us)} instead of {duration(result.baseline_us)}"
            blocks.append(Line(f"{step}, and the job goes on beyond what was run. A longer job tends to that ratio."))
        blocks += warnings(_cautions(result, Settings(**result.settings)))
    return blocks + [Line(text) for text in _why_no_more(result)]


def page(result: Tuning, program: Sequence[str], output: str, log: str, earlier: Dict[str, str]) -> Page:
    """`earlier` says where each file that had the name of a result is now."""
    blocks, settings = outcome(result), Settings(**result.settings)
    if result.patch:
        blocks.append(Line(f"To apply it: git apply {shlex.quote(result.patch)}"))
    if settings.changes():
        command = " ".join(map(shlex.quote, ["--no_profile", f"--gin_file={output}", *_script(program)]))
        more = " ARGS" * (_script(program) != list(program))
        blocks += [Line(f"{'Then run it' if result.patch else 'To use it, run it'} as: steptrace run {command}{more}")]
        blocks += [
            Line("Or, without steptrace:"),
            *(Line(f"  {line}") for line in pasted_lines(settings, result.has_session)),
        ]
    blocks += [
        Line(f"{path} is as it was." if now == path else f"The earlier {path} is now {now}.")
        for path, now in earlier.items()
    ]
    return [*blocks, Line(f"Every trial is in {log}.", Style.NOTE)]


def gin_file(result: Tuning, program: Sequence[str]) -> str:
    comments = [f"{_HEADER} {os.path.basename(_script(program)[-1])}", headline(result)]
    comments += [f"That is with {os.path.basename(result.patch)} applied."] if result.patch else []
    bindings = [f"{GIN_NAME}.{name} = {value!a}" for name, value in result.settings.items()]
    return "\n".join([*(f"# {ascii(text)[1:-1]}" for text in comments), *bindings, ""])
