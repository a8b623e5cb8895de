"""The script's own flags and gin parameters, as `--vary` names them."""

import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from steptrace.analysis.footprint.batch import traced_batch
from steptrace.errors import InputError
from steptrace.model.trace import Shape
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.searching.moves import TuningMove
from steptrace.tuning.settings import Settings
from steptrace.tuning.trial import TrialProfile

_NAMES_THE_BATCH = re.compile(r"(^|[-_./])(mini_?)?batch([-_]?size)?$", re.IGNORECASE)
_VALUE = re.compile(
    r"""(?:\[[^\]]*\]|\([^)]*\)|'[^']*'|"[^"]*"|[^,])+"""
)  # A comma within brackets is the value's own.


class Varied(NamedTuple):
    name: str
    values: List[str]

    @classmethod
    def parse(cls, text: str) -> "Varied":
        name, _, rest = text.partition("=")
        values = [value.strip() for value in _VALUE.findall(rest) if value.strip()]
        if not (values and re.fullmatch(r"-{0,2}\w[\w./-]*", name.strip())):
            raise InputError(f"--vary={text} is not like --vary=--batch_size=32,64 or --vary=train.batch_size=32,64.")
        return cls(name.strip(), list(dict.fromkeys(values)))

    def move(self, program: Sequence[str]) -> TuningMove:
        """Less the value that the command line has already."""
        values = [value for value in self.values if value != given_value(self.name, program)]
        if self.name.startswith("-"):
            return TuningMove.of_settings(self.name, [Settings(flags={self.name: value}) for value in values])
        return TuningMove.of_settings(self.name, [Settings(gin_params={self.name: value}) for value in values])


def given_value(flag: str, program: Sequence[str]) -> Optional[str]:
    for argument, following in reversed(list(zip(program, [*program[1:], ""]))):
        if argument.partition("=")[0] == flag:
            return argument.partition("=")[2] or following
    return None


def _declared_batch(settings: Settings, varied: Sequence[Varied], program: Sequence[str]) -> Optional[int]:
    """Where a varied parameter's name says that it is the batch size."""
    for name in (parameter.name for parameter in varied if _NAMES_THE_BATCH.search(parameter.name)):
        value = {**settings.flags, **settings.gin_params}.get(name) or given_value(name, program) or ""
        if value.isdecimal():
            return int(value)
    return None


class BatchSizes:
    """How many examples a step takes under each choice of the script's own parameters, if any are varied."""

    def __init__(self, varied: Sequence[Varied], program: Sequence[str]) -> None:
        self._varied, self._program, self.is_varied = varied, program, bool(varied)
        self._sizes: Dict[str, Optional[int]] = {}
        self._first_shapes: Set[Shape] = set()

    def need_a_profile(self, candidate: Candidate) -> bool:
        return self.is_varied and candidate.own_parameters not in self._sizes

    def of(self, candidate: Candidate, profile: Optional[TrialProfile]) -> Optional[int]:
        """The first profile must be of the program as it is."""
        if profile and self.need_a_profile(candidate):
            self._sizes[candidate.own_parameters] = self._read(candidate.settings, profile)
        return self._sizes.get(candidate.own_parameters)

    def _read(self, settings: Settings, profile: TrialProfile) -> Optional[int]:
        """Every trial must count alike, so the parameter is believed only if the baseline's is known too.

        Nor is it believed if the step's tensors stay as they were, as they do for an evaluation's batch size.
        """
        steps, first = profile.recording.steps[-1:], _declared_batch(Settings(), self._varied, self._program)
        if not first:
            return next(map(traced_batch, steps), None)
        shapes = {output.shape for step in steps for usage in step.trace().usages.values for output in usage.outputs}
        if not self._sizes:
            self._first_shapes = shapes
        is_unmoved = bool(shapes) and shapes == self._first_shapes
        return first if is_unmoved else _declared_batch(settings, self._varied, self._program)
