"""What a hook wants captured, and when."""

import os
from dataclasses import dataclass
from typing import Any, Optional, Tuple, Union

from steptrace.errors import InputError, unknown
from steptrace.formats import layout
from steptrace.schedule import Schedule

DEFAULT_KEEP_LAST = 10_000
DEFAULT_MAX_BYTES = 5 << 30
TRACE_LEVELS = {"SOFTWARE_TRACE": 1, "HARDWARE_TRACE": 2, "FULL_TRACE": 3}


@dataclass(frozen=True)
class Request:
    output_dir: str
    schedule: Schedule
    formats: Tuple[str, ...]
    trace_level: int = TRACE_LEVELS["FULL_TRACE"]
    dataflow: bool = True
    memory: bool = False
    gzip: bool = False
    tensorboard: bool = False
    keep_last: Optional[int] = DEFAULT_KEEP_LAST
    max_bytes: Optional[int] = DEFAULT_MAX_BYTES

    def __post_init__(self) -> None:
        for kind in self.formats:
            if kind not in layout.EXTENSIONS:
                raise unknown("format", kind, layout.EXTENSIONS)
        if not self.formats:
            raise InputError("formats is empty, so there would be nothing to write.")
        for name in ("keep_last", "max_bytes"):
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, (int, float)) or not value >= 1):
                raise InputError(f"{name} must be None or at least 1, not {value!r}.")

    @property
    def wants_graphs(self) -> bool:
        """Partition graphs can cost more than the trace itself, and a timeline does not need them."""
        return "run_metadata" in self.formats or "cost_graph" in self.formats


def folder_name(output_dir: Any) -> str:
    """Absolute, so that a later change of directory does not move the traces."""
    if not isinstance(output_dir, (str, bytes, os.PathLike)):
        raise InputError(f"output_dir must be a path, not {output_dir!r}.")
    path = os.fsdecode(output_dir)
    return path.rstrip("/") if "://" in path else os.path.abspath(os.path.expanduser(path))


def trace_level_number(level: Union[int, str]) -> int:
    if level not in TRACE_LEVELS and level not in TRACE_LEVELS.values():
        raise unknown("trace level", level, TRACE_LEVELS)
    return TRACE_LEVELS[level] if isinstance(level, str) else level
