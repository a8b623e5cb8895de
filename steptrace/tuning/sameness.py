"""Do two trials learn the same? Their weights decide. Batches and losses only tell where a difference comes from.

Training can blow a rounding error up until two runs have nothing in common, and how soon it does depends on the job.
So an edit is set against a trial of the old code whose weights were nudged, and not against a fixed tolerance.
"""

import collections
from dataclasses import dataclass, field
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from steptrace.text_enum import TextEnum
from steptrace.tuning.course import END, Course, Weight

_MARGIN = 10  # Times what came of the nudges.
_LEAST_SHARE = 2e-3  # Of the way that a weight has moved. One ReLU that rounds the other way stays below it.
_MOST_SHARE = 0.1  # Likewise. Agreement within more than this shows nothing.
_SHOWN_AFTER = 2  # A nudge follows a step's sketch, and so shows only in later ones.


class Same(TextEnum):
    IDENTICAL = "identical"
    CLOSE = "close"
    DIFFERENT = "different"
    UNKNOWN = "unknown"


class What(TextEnum):
    BATCHES = "batches"
    LOSSES = "losses"
    WEIGHTS = "weights"
    STEPS = "steps"  # One job ends where the other goes on.
    FINAL_WEIGHTS = "final weights"  # Code after the last step changed them.
    CACHED_RANDOMNESS = "cached randomness"


@dataclass
class Difference:
    step: int
    what: What
    weight: Optional[str] = None


@dataclass
class Sameness:
    same: Same
    steps: int = 0  # How far the weights could be compared.
    first_difference: Optional[Difference] = None
    matched: List[What] = field(default_factory=list)


class _Verdict(NamedTuple):
    """On one weight."""

    seen_to: int  # After this step, rounding could have hidden anything.
    differs_at: Optional[int]
    name: str


def has_weights(course: Course) -> bool:
    """That its steps changed."""
    return any(map(_has_moved, course.weights))


def are_identical(old: Course, new: Course, until: Optional[int] = None) -> bool:
    pairs = _pairs(old, new)
    return bool(pairs) and all(
        theirs and all(ours.sketches[step] == theirs.sketches[step] for step in _steps(ours, theirs, until))
        for ours, theirs in pairs
    )


def judge(old: Course, new: Course, nudged: Optional[Course] = None, repeats: bool = True) -> Sameness:
    """
    Args:
        nudged: a trial of the old code. It is needed unless the two `are_identical`.
        repeats: no trial has shown that the old code fails to repeat itself bit for bit.
    """
    pairs, steps = _pairs(old, new), min(old.steps, new.steps)
    others = {id(ours): theirs for ours, theirs in _pairs(old, nudged)} if nudged else {}
    is_exact = are_identical(old, new)
    verdicts = [_verdict(ours, theirs, others.get(id(ours)), repeats) for ours, theirs in pairs]
    if old.is_whole and new.is_whole and old.steps != new.steps:
        # One function in place of two makes one step of two. That is harmless if the ends agree.
        ends = [_verdict(ours, theirs and _at_the_end(theirs), others.get(id(ours)), repeats) for ours, theirs in pairs]
        verdicts = ends if all(end.differs_at is None and end.seen_to for end in ends) else verdicts
    seen_to = steps if is_exact else min(int(np.median([verdict.seen_to for verdict in verdicts] or [0])), steps)
    difference = _first_difference(old, new, verdicts, seen_to)
    if difference:
        return Sameness(Same.DIFFERENT, difference.step - 1, difference)
    matched = [what for what, found in _others(old, new, seen_to or 1) if found == 0]
    if not (pairs and seen_to):
        return Sameness(Same.UNKNOWN, matched=matched)
    return Sameness(Same.IDENTICAL if is_exact else Same.CLOSE, seen_to, matched=[*matched, What.WEIGHTS])


def _first_difference(old: Course, new: Course, verdicts: List[_Verdict], seen_to: int) -> Optional[Difference]:
    shorter, longer = sorted((old, new), key=lambda course: course.steps)
    ends_early = shorter.is_whole and shorter.steps < longer.steps
    found = [(verdict.differs_at, verdict.name) for verdict in verdicts if verdict.differs_at is not None]
    during = [(step, name) for step, name in found if step != END]
    if during:
        step, name = min(during, key=lambda place: place[0])
        cause = next(((what, at) for what, at in _others(old, new, step) if at), None)
        return Difference(cause[1], cause[0]) if cause else Difference(step, What.WEIGHTS, name)
    if ends_early and (found or not longer.is_whole or seen_to < shorter.steps):
        return Difference(shorter.steps + 1, What.STEPS)
    if found:
        return Difference(old.steps, What.FINAL_WEIGHTS, found[0][1])
    # Under a trial's seeds a random stage can repeat itself in each epoch, and a short trial sees only the first.
    if new.frozen_draws > old.frozen_draws and not (old.is_whole and old.is_seeded):
        return Difference(shorter.steps + 1, What.CACHED_RANDOMNESS)
    return None


def _others(old: Course, new: Course, until: int) -> Iterator[Tuple[What, int]]:
    """For batches and losses, if both trials saw them: the first step at which they differ, or 0."""
    fed = [step for step in sorted(old.feeds.keys() & new.feeds.keys()) if step <= until]
    taken = [pair for ours, theirs in zip(old.batches, new.batches) for pair in zip(ours, theirs)][:until]
    if fed:
        yield What.BATCHES, next((step for step in fed if old.feeds[step] != new.feeds[step]), 0)
    elif taken:  # A pipeline may run ahead or serve an evaluation, so its batches give no step of their own.
        yield What.BATCHES, until * any(ours != theirs for ours, theirs in taken)
    losses = [(step, old.losses[step], new.losses[step]) for step in sorted(old.losses.keys() & new.losses.keys())]
    losses = [(step, ours, theirs) for step, ours, theirs in losses if step <= until and len(ours) == len(theirs)]
    if losses:
        apart = (step for step, ours, theirs in losses if not np.allclose(ours, theirs, _LEAST_SHARE, equal_nan=True))
        yield What.LOSSES, next(apart, 0)


def _verdict(ours: Weight, theirs: Optional[Weight], nudged: Optional[Weight], repeats: bool) -> _Verdict:
    own_steps = _steps(ours, ours)
    if theirs is None:
        return _Verdict(0, own_steps[0], ours.name)
    spread_steps = _steps(ours, nudged) if nudged else []
    spread = np.maximum.accumulate([0, *(_gap(ours, nudged or ours, step) for step in spread_steps)])
    last = max(own_steps)
    spread_ages = [(last if step == END else step) - spread_steps[0] for step in spread_steps]
    seen_to, since = 0, own_steps[0]  # The two agree bit for bit up to `since`.
    for step in _steps(ours, theirs):
        gap, now = _gap(ours, theirs, step), last if step == END else step
        if not gap and (repeats or seen_to < since):
            seen_to, since = now, now if repeats else since
            continue
        if nudged and now > max(spread_steps, default=0):
            break
        grown = spread[min(np.searchsorted(spread_ages, now - since, "right") + _SHOWN_AFTER, len(spread) - 1)]
        later = next((step for step in own_steps if step > max(now, since)), last)
        moved = float(np.linalg.norm(np.subtract(ours.sketches[later], ours.sketches[since])))
        if gap > max(_MARGIN * grown, _LEAST_SHARE * moved):
            return _Verdict(seen_to, step, ours.name)
        if _MARGIN * grown <= _MOST_SHARE * moved or since == last:
            seen_to = now
    return _Verdict(seen_to, None, ours.name)


def _pairs(old: Course, new: Course) -> List[Tuple[Weight, Optional[Weight]]]:
    """Each weight that training changed, and its counterpart. Names and shapes are an edit's to change.

    State that is not trained, such as a moving mean or an optimizer's, counts only if it has kept its name.
    """
    free: Dict[object, List[Weight]] = collections.defaultdict(list)
    for weight in new.weights:
        free[weight.size, weight.is_trainable or weight.name].append(weight)
    pairs: List[Tuple[Weight, Optional[Weight]]] = []
    for ours in filter(_has_moved, old.weights):
        like = free[ours.size, ours.is_trainable or ours.name]
        aligned = [_aligned(ours, theirs) for theirs in like]
        if like:
            nearest = min(range(len(like)), key=lambda at: _first_gaps(ours, aligned[at]))
            pairs.append((ours, aligned[nearest]))
            del like[nearest]
        elif ours.is_trainable and min(set(ours.sketches) - {END}) <= new.steps:
            pairs.append((ours, None))
    return pairs


def _first_gaps(ours: Weight, theirs: Weight) -> List[float]:
    return [_gap(ours, theirs, step) for step in _steps(ours, theirs)[:3]] or [np.inf]


def _aligned(ours: Weight, theirs: Weight) -> Weight:
    """An eager step ends at its first optimizer's update, and a function's only after the others' too.

    So the weights of a second optimizer take the same course in both, but are seen a step apart.
    """
    gap = sum(_first_gaps(ours, theirs))
    for shift in (1, -1) if gap else ():
        moved = {END if step == END else step + shift: sketch for step, sketch in theirs.sketches.items()}
        if sum(_first_gaps(ours, theirs._replace(sketches=moved))) < gap / 100:
            return theirs._replace(sketches=moved)
    return theirs


def _has_moved(weight: Weight) -> bool:
    return len(set(map(tuple, weight.sketches.values()))) > 1


def _steps(ours: Weight, theirs: Weight, until: Optional[int] = None) -> List[int]:
    """At which both were sketched, in order."""
    both = sorted(ours.sketches.keys() & theirs.sketches.keys(), key=lambda step: (step == END, step))
    return both if until is None else [step for step in both if END != step <= until]


def _at_the_end(weight: Weight) -> Weight:
    return weight._replace(sketches={step: sketch for step, sketch in weight.sketches.items() if step == END})


def _gap(ours: Weight, theirs: Weight, step: int) -> float:
    return float(np.linalg.norm(np.subtract(ours.sketches[step], theirs.sketches[step])))
