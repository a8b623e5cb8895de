"""What is a step made of, and how does that differ between two runs?"""

import collections
from dataclasses import dataclass
from typing import Counter, Dict, List, Optional, Tuple

from steptrace.analysis.roofline.bounds import Bounded
from steptrace.analysis.step.op_totals import family_of
from steptrace.model.trace import Shape
from steptrace.text_enum import TextEnum

_NOTICEABLE = 0.05  # Of the ops' time, on either side.
_MUCH = 0.25
_LISTED = 3


class Aspect(TextEnum):
    BATCH_SIZE = "batch size"
    DTYPE = "dtype"
    SHAPE = "shape"
    OP_COUNT = "op count"
    FUSION = "fusion"


@dataclass
class Difference:
    aspect: Aspect
    name: str  # The op or the type of op, where it is about one.
    before: str
    after: str
    source: Optional[str] = None


class MakeUp:
    def __init__(self, bounded: List[Bounded], batch_size: int) -> None:
        self.batch_size, total_us = batch_size, sum(ran.us for ran in bounded) or 1
        self.shares: Dict[Tuple[Aspect, str], float] = collections.defaultdict(float)
        self.counts: Counter[str] = collections.Counter()
        self.fused: Counter[str] = collections.Counter()
        self.shapes: Dict[str, Tuple[List[Shape], Optional[str]]] = {}
        for ran in bounded:
            family = family_of(ran.op.type)
            self.counts[family] += 1
            self.fused[family] += ran.op.type.startswith("_") and "Fused" in ran.op.type
            self.shapes[ran.op.name] = ran.work.outputs[:1], ran.source
            for key in ((Aspect.DTYPE, ran.dtype), (Aspect.OP_COUNT, family), (Aspect.SHAPE, ran.op.name)):
                self.shares[key] += ran.us / total_us

    def dtypes(self) -> str:
        return " and ".join(sorted(name for name in self.costly(Aspect.DTYPE, _MUCH) if name))

    def costly(self, aspect: Aspect, least_share: float = _NOTICEABLE) -> Dict[str, float]:
        return {name: share for (known, name), share in self.shares.items() if known == aspect and share >= least_share}


def differences(old: MakeUp, new: MakeUp) -> List[Difference]:
    if not (old.counts and new.counts):
        return []
    found = []
    is_rebatched = old.batch_size > 0 and new.batch_size > 0 and old.batch_size != new.batch_size
    if is_rebatched:
        found.append(Difference(Aspect.BATCH_SIZE, "", f"{old.batch_size:,}", f"{new.batch_size:,}"))
    if old.dtypes() and new.dtypes() and old.dtypes() != new.dtypes():
        found.append(Difference(Aspect.DTYPE, "", old.dtypes(), new.dtypes()))
    reshaped = []
    for name in (key for key in _costliest(old, new, Aspect.SHAPE) if key in old.shapes and key in new.shapes):
        (before, _), (after, source) = old.shapes[name], new.shapes[name]
        if before and after and before[0] and after[0] and before[0] != after[0]:
            by_batch = all(b * new.batch_size == a * old.batch_size for b, a in zip(before[0], after[0]) if a != b)
            change = Difference(Aspect.SHAPE, name, str(list(before[0])), str(list(after[0])), source)
            reshaped += [] if is_rebatched and by_batch else [change]
    found += reshaped[:_LISTED]
    for family in _costliest(old, new, Aspect.OP_COUNT):
        if old.counts[family] != new.counts[family]:
            found.append(Difference(Aspect.OP_COUNT, family, f"{old.counts[family]:,}", f"{new.counts[family]:,}"))
        if old.fused[family] != new.fused[family] and old.counts[family] and new.counts[family]:
            found.append(
                Difference(Aspect.FUSION, family, f"{old.fused[family]:,} fused", f"{new.fused[family]:,} fused")
            )
    return found


def _costliest(old: MakeUp, new: MakeUp, aspect: Aspect) -> List[str]:
    before, after = old.costly(aspect), new.costly(aspect)
    return sorted({*before, *after}, key=lambda name: (-max(before.get(name, 0), after.get(name, 0)), name))
