"""A generator that cannot keep up with Keras in graph mode, which reads it through a queue of its own."""

from typing import Iterator

from steptrace.analysis.findings.evidence import Evidence, Finding
from steptrace.analysis.loop.parts import Detail, PartKind


def find(evidence: Evidence) -> Iterator[Finding]:
    fix = (
        "Make each batch cheaper, or make it a keras.utils.Sequence and pass workers=8 to fit_generator. "
        "If it computes in Python, also pass use_multiprocessing=True."
    )
    for part in evidence.parts(PartKind.INPUT, Detail.KERAS_QUEUE):
        yield evidence.about(
            part, "input_starvation", f"The input waits for {part.name}", "Keras's queue is empty.", fix
        )
