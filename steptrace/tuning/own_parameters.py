"""The script's own flags and gin parameters, as `--vary` names them."""

import re
from typing import List, NamedTuple, Optional, Sequence

from steptrace.errors import InputError
from steptrace.tuning.moves import TuningMove
from steptrace.tuning.settings import Settings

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
            return TuningMove(self.name, [Settings(flags={self.name: value}) for value in values])
        return TuningMove(self.name, [Settings(gin_params={self.name: value}) for value in values])


def given_value(flag: str, program: Sequence[str]) -> Optional[str]:
    for argument, following in reversed(list(zip(program, [*program[1:], ""]))):
        if argument.partition("=")[0] == flag:
            return argument.partition("=")[2] or following
    return None


def declared_batch(settings: Settings, varied: Sequence[Varied], program: Sequence[str]) -> Optional[int]:
    """Where a varied parameter's name says that it is the batch size."""
    for name in (each.name for each in varied if _NAMES_THE_BATCH.search(each.name)):
        value = {**settings.flags, **settings.gin_params}.get(name) or given_value(name, program) or ""
        if value.isdecimal():
            return int(value)
    return None
