"""The program's own Python, in another thread or process that the loop waits for."""

from typing import Iterator

from steptrace.analysis.awaited import AwaitedWork, Doing
from steptrace.analysis.findings.evidence import Evidence, Finding
from steptrace.analysis.loop.parts import Detail, PartKind

_AT_ONCE = "or use more workers, so that they wait at once."
_WORDS = {
    Doing.COMPUTING: (", mostly computing", "Use whole-array operations there, or do that work once, ahead of time."),
    Doing.INTERPRETER: (
        ", where its threads queue for the interpreter's lock",
        "Use whole-array operations there, or processes in place of threads.",
    ),
    Doing.DISK: (", mostly waiting for a disk", f"Read fewer and larger files from a faster disk, {_AT_ONCE}"),
    Doing.NETWORK: (", mostly waiting for the network", f"Keep a local copy of what it fetches, {_AT_ONCE}"),
    Doing.WAITING: (", mostly waiting", f"Make it wait less, {_AT_ONCE}"),
    None: ("", "Make that line cheaper, or do its work once, ahead of time."),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    works = evidence.loop.awaited if evidence.loop else []
    for kind, checker, who in ((PartKind.INPUT, "input_starvation", "input"), (PartKind.PYTHON, "python", "loop")):
        for part in evidence.parts(kind, Detail.AWAITED):
            work = next((each for each in works if each.name == part.name), None)
            if work:
                yield evidence.about(part, checker, f"The {who} waits for {work.name}", described(work), fix_for(work))


def described(work: AwaitedWork) -> str:
    where = "a child process" if work.in_a_process else "another thread"
    return f"The work is done in {where}, {work.share:.0%} of it at {work.source}{_WORDS[work.doing][0]}."


def fix_for(work: AwaitedWork) -> str:
    return _WORDS[work.doing][1]
