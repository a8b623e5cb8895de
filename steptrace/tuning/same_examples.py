"""Did a setting change the examples? Judged by the digests of each pipeline's first batches."""

from typing import List

from steptrace.text_enum import TextEnum

Digests = List[List[str]]  # For each pipeline, in the order in which they were made.


class Examples(TextEnum):
    SAME = "same"
    CHANGED = "changed"
    UNKNOWN = "unknown"  # The baseline does not repeat itself, or there was nothing to compare.


def agree(first: Digests, second: Digests) -> bool:
    """As far as both go, which must be some way."""
    pairs = [pair for ours, theirs in zip(first, second) for pair in zip(ours, theirs)]
    return bool(pairs) and all(ours == theirs for ours, theirs in pairs)


def judge(candidate: Digests, baseline: Digests, again: Digests) -> Examples:
    """Only the batches in which the baseline repeats itself count."""
    triples = [column for digests in zip(candidate, baseline, again) for column in zip(*digests)]
    if any(first == second != own for own, first, second in triples):
        return Examples.CHANGED
    return Examples.SAME if agree(candidate, baseline) else Examples.UNKNOWN
