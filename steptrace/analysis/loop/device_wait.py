"""Where calls return before their work is done, how much of the host's time is really the device's?"""

from steptrace.analysis.loop.call_sites import WAITING_FOR_THE_DEVICE
from steptrace.analysis.loop.ledger import Ledger
from steptrace.model.activity import Activity

_AHEAD = 1.25  # The median of three traces varies by this factor.
# The host may be held up in these without a sample showing it, so they give way before its own Python does.
_MAY_BE_WAITS = (Activity.INPUT, Activity.OVERHEAD, Activity.UNEXPLAINED, Activity.FETCH, Activity.OTHER_RUN)
_RUNS_AHEAD = (
    "A traced step takes its device longer than an untraced one takes the host, so the host may be running ever "
    "further ahead. The step time is the host's."
)


def take(ledger: Ledger, calls_us: float, device_us: float) -> float:
    """Takes out of the booked parts what the device works for beyond the calls, and returns that. All are for a step.

    What the host does while the device is busy costs nothing, so it is the device's time too.
    """
    parts = ledger.parts.largest_first()
    waits = [part for part in parts if part.label() == WAITING_FOR_THE_DEVICE]
    for part in waits:
        ledger.parts.shrink(part, 1)
    taken_us = sum(part.us for part in waits)
    # The device works on while steptrace does, so the host would otherwise wait that much more.
    taken_us += min(ledger.measured.hidden_us * ledger.scale, max(device_us - calls_us - taken_us, 0))
    others = [part for part in parts if part not in waits]
    for may_wait in (True, False):
        group = [part for part in others if (part.kind in _MAY_BE_WAITS) == may_wait]
        group_us = sum(part.us for part in group)
        hidden_us = min(max(device_us - calls_us - taken_us, 0), group_us)
        for part in group:
            ledger.parts.shrink(part, hidden_us / group_us)
        taken_us += hidden_us
    if device_us > _AHEAD * (calls_us + taken_us) and not waits:
        ledger.warnings.append(_RUNS_AHEAD)
    return taken_us
