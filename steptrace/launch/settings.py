"""What `steptrace run` and `steptrace tune` hand to the script's process, through one environment variable."""

from typing import TYPE_CHECKING, List, NamedTuple, Optional

if TYPE_CHECKING:
    from steptrace.formats.json_text import JsonObject

VARIABLE = "STEPTRACE_RUN"
TRIAL_REPORT = "report.json"


class LaunchSettings(NamedTuple):
    steps: Optional[str]
    output_dir: Optional[str]
    default_dir: str
    gin_files: List[str]
    gin_params: List[str]
    script_folder: str
    stop_after: Optional[int]
    python_path: Optional[str]  # The user's own PYTHONPATH, which the script must see.
    tuned: Optional["JsonObject"] = None  # The changes of a `Settings`.
    trial_dir: Optional[str] = None  # For a trial, where all that it writes goes. It traces only with an `output_dir`.
    placement: Optional[str] = None  # A placed graph to follow.
