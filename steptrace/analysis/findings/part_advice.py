"""What is said of one part of a loop, whatever kind of loop it is."""

import math
from typing import NamedTuple

from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.parts import Part
from steptrace.units import duration

_FAIR_SHARE = 0.01  # Of the loop, for work that can simply be done less often.


class PartAdvice(NamedTuple):
    checker: str
    title: str
    detail: str
    fix: str
    remains_us: float = 0


def how_often(part: Part) -> str:
    rate = part.runs_per_step
    if not rate:
        return ""
    often = (
        "on every step"
        if 0.9 < rate < 1.1
        else f"every {1 / rate:.0f} steps"
        if rate < 1
        else f"{rate:.3g} times a step"
    )
    return f"It runs {often}, for {duration(part.us / rate)} each time."


def less_often(part: Part, loop: LoopAccount, checker: str, title: str, verb: str, how: str) -> PartAdvice:
    """At the round interval that brings it under its fair share."""
    rate, rest_us = part.runs_per_step, max(loop.step_us - part.us, 1)
    if not rate or rate > 1.1:
        return PartAdvice(checker, title, how_often(part), f"{verb} less often{how}.")
    least = part.us / rate / (_FAIR_SHARE * rest_us)
    power = 10 ** math.floor(math.log10(max(least, 1)))
    steps = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return PartAdvice(
        checker, title, how_often(part), f"{verb} every {steps:,} steps or less often{how}.", part.us / rate / steps
    )
