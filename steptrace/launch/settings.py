"""What `steptrace run` and `steptrace tune` hand to the script's process, through its environment."""

from typing import TYPE_CHECKING, NamedTuple, Optional, Sequence

if TYPE_CHECKING:
    from steptrace.formats.files.json_text import JsonObject

VARIABLE = "STEPTRACE_RUN"
SOCKET_VARIABLE = "STEPTRACE_SCRIBE"  # Its number, and the process that is to take it.
PREFIX_VARIABLE = "STEPTRACE_PREFIX"  # Of a Python that is known to have steptrace. A trial is not given it.
TRIAL_REPORT = "report.json"
TRIAL_FAULT = "fault.txt"  # If steptrace could not set a trial up, it says why.


class LaunchSettings(NamedTuple):
    started: Optional[float] = None  # When `steptrace run` did, in seconds since 1970.
    job: str = ""  # The name of the command's own.
    launcher: int = 0  # The process of `steptrace run`.
    steps: Optional[str] = None
    output_dir: Optional[str] = None
    default_dir: str = ""
    local_folders: Sequence[str] = ()  # Those of the hooks' run folders that can be written without TensorFlow.
    gin_files: Sequence[str] = ()
    gin_params: Sequence[str] = ()
    script_folder: str = ""
    stop_after: Optional[int] = None
    tuned: Optional["JsonObject"] = None  # The changes of a `Settings`.
    only_applies: bool = False  # Nothing is recorded, and children are left alone.
    placement: Optional[str] = None  # A placed graph to follow.
    trial_dir: Optional[str] = None  # For a trial, where its report goes. It traces only with an `output_dir`.
    plan: Optional["JsonObject"] = None  # A trial's.
