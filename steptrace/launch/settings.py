"""What `steptrace run` hands to the script's process, through one environment variable."""

from typing import List, NamedTuple, Optional

VARIABLE = "STEPTRACE_RUN"


class LaunchSettings(NamedTuple):
    steps: Optional[str]
    output_dir: Optional[str]
    default_dir: str
    gin_files: List[str]
    gin_params: List[str]
    script_folder: str
    stop_after: Optional[int]
    python_path: Optional[str]  # The user's own PYTHONPATH, which the script must see.
