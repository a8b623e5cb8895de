"""Tensors that hold most of the memory."""

from typing import Iterator

from steptrace.analysis.findings.evidence import Evidence, Finding
from steptrace.units import size

_LARGE_PEAK_BYTES = 128 << 20


def peak_memory(evidence: Evidence) -> Iterator[Finding]:
    for peak in evidence.step.memory[:1]:
        largest = [holder for holder in peak.holders[:3] if holder.bytes >= peak.peak_bytes / 5]
        held = sum(holder.bytes for holder in largest)
        if peak.peak_bytes >= _LARGE_PEAK_BYTES and held >= 0.6 * peak.peak_bytes:
            yield Finding(
                "peak_memory",
                "A few tensors hold most of the peak memory",
                f"Of {size(peak.peak_bytes)} on {peak.allocator}: "
                + ", ".join(f"{h.op} {size(h.bytes)}" for h in largest)
                + ".",
                "Work on them in slices, use a smaller batch or dtype, or order their users to run sooner.",
                largest[0].op,
                saves_bytes=held,
            )
