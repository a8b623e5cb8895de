"""Which files a hook writes for each traced step, and how many it keeps."""

from typing import Optional, Sequence

from steptrace.errors import InputError, unknown
from steptrace.record import layout

DEFAULT_FORMATS = ("timeline", "step_stats", "run_metadata")
DEFAULT_KEEP_LAST = 10_000
DEFAULT_MAX_BYTES = 5 << 30


class TraceFiles:
    """What `StepHook.save_trace` writes. The arguments mean what they do for `TraceHook`."""

    def __init__(
        self,
        formats: Sequence[str] = DEFAULT_FORMATS,
        show_dataflow: bool = True,
        show_memory: bool = False,
        gzip: bool = False,
        keep_last: Optional[int] = DEFAULT_KEEP_LAST,
        max_bytes: Optional[int] = DEFAULT_MAX_BYTES,
        tensorboard: bool = False,
    ) -> None:
        listed = formats.replace(" ", "").split(",") if isinstance(formats, str) else formats
        try:
            self.formats = list(map(str, listed))
        except TypeError:
            raise InputError(f"formats must be a list like ['timeline'], not {formats!r}.") from None
        for kind in self.formats:
            if kind not in layout.EXTENSIONS:
                raise unknown("format", kind, layout.EXTENSIONS)
        if not self.formats:
            raise InputError("formats is empty, so there would be nothing to write.")
        self.show_dataflow, self.show_memory, self.gzip, self.tensorboard = (
            show_dataflow,
            show_memory,
            gzip,
            tensorboard,
        )
        self.keep_last, self.max_bytes = _limit("keep_last", keep_last), _limit("max_bytes", max_bytes)

    @property
    def needs_graphs(self) -> bool:
        """Partition graphs can cost more than the trace itself, and a timeline does not need them."""
        return "run_metadata" in self.formats or "cost_graph" in self.formats


def _limit(name: str, value: Optional[int]) -> Optional[int]:
    if value is not None and (isinstance(value, bool) or not isinstance(value, (int, float)) or not value >= 1):
        raise InputError(f"{name} must be None or at least 1, not {value!r}.")
    return value
