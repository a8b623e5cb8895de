"""A step's lines, or else its ops, under the roofs that their bounds come from."""

import collections
from typing import Counter, List, Optional

from steptrace.analysis.roofline import lines
from steptrace.analysis.roofline.bounds import Bounded
from steptrace.analysis.tfprof.op_costs import Costs
from steptrace.units import plural
from steptrace.views.page import Line, Style, Subject
from steptrace.views.report.step_payload import Dot, Roof, Roofline
from steptrace.views.web.content import blocks

_MOST_DOTS = 200
_LEAST_US = 5  # Shorter times are mostly rounding.


def roofline_of(bounded: List[Bounded], by_line: List[lines.Line], costs: Optional[Costs]) -> Optional[Roofline]:
    subject, totals = Subject.LINE, by_line
    if not totals:
        by_op = lines.grouped(bounded, lambda each: each.op.name)
        subject, totals = Subject.OP, sorted((lines.total(*each) for each in by_op.items()), key=lambda each: -each.us)
    counted = [each for each in totals[:_MOST_DOTS] if each.float_ops and each.moved_bytes and each.us >= _LEAST_US]
    dots = [Dot(subject, e.source, e.us, e.float_ops, e.moved_bytes) for e in counted if not e.unknown_ops]
    roofs = _roofs(bounded)
    said = f"Each dot is {'a line' if subject == Subject.LINE else 'an op'}, and a larger one takes more time. "
    said += "The further it lies below a roof, the more there is to gain." if roofs else "No peak rates are known here."
    if costs and costs.coverage.share is not None:
        said += f" FLOPs are known for {costs.coverage.share:.1%} of op time, and a multiply-add counts as 2."
    left_out = f"It leaves out {plural(len(counted) - len(dots), subject.value)} whose FLOPs are only partly known."
    notes = [said] * bool(dots) + [left_out] * (len(dots) < len(counted))
    return Roofline(dots, roofs, blocks([Line(" ".join(notes), Style.NOTE)])) if counted else None


def _roofs(bounded: List[Bounded]) -> List[Roof]:
    """Of the processor and the dtype that have most of the arithmetic."""
    rated = [each for each in bounded if each.rates and each.work.float_ops]
    totals: Counter[object] = collections.Counter()
    for each in rated:
        totals[id(each.rates), each.dtype] += each.work.float_ops or 0
    main = max(rated, key=lambda each: totals[id(each.rates), each.dtype], default=None)
    if not (main and main.rates):
        return []
    rates, dtype = main.rates, main.dtype if main.dtype in main.rates.flops_per_us else "float32"
    by_rate = {rates.cache_bytes_per_us: "the cache", rates.memory_bytes_per_us: "memory"}
    return [Roof(f"{dtype} from {where}", rates.flops_per_us[dtype], rate) for rate, where in by_rate.items()]
