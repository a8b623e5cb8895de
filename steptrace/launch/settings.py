"""What `steptrace run` and `steptrace tune` hand to the script's process, through one environment variable."""

from typing import TYPE_CHECKING, NamedTuple, Optional, Sequence

if TYPE_CHECKING:
    from steptrace.formats.files.json_text import JsonObject

VARIABLE = "STEPTRACE_RUN"
SOCKET_VARIABLE = "STEPTRACE_SCRIBE"
TRIAL_REPORT = "report.json"
TRIAL_FAULT = "fault.txt"  # If steptrace could not set a trial up, it says why.


class LaunchSettings(NamedTuple):
    started: Optional[float] = None  # When `steptrace run` did, in seconds since 1970.
    steps: Optional[str] = None
    output_dir: Optional[str] = None
    default_dir: str = ""
    local_folders: Sequence[str] = ()  # Those of the hooks' run folders that can be written without TensorFlow.
    gin_files: Sequence[str] = ()
    gin_params: Sequence[str] = ()
    script_folder: str = ""
    stop_after: Optional[int] = None
    tuned: Optional["JsonObject"] = None  # The changes of a `Settings`.
    placement: Optional[str] = None  # A placed graph to follow.
    trial_dir: Optional[str] = None  # For a trial, where its report goes. It traces only with an `output_dir`.
    compares_batches: bool = False  # The trial takes `Fingerprints`.
    seeds_python: bool = False
