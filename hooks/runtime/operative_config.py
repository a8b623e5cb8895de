"""The program's gin configuration, in a form that repeats the run somewhere else."""

import re
import sys
from typing import Optional

from steptrace.formats.source_files import with_portable_paths

# A binding goes on over every line that is indented.
_FOLDER_BINDING = re.compile(r"^[\w./]+\.(output_dir|model_dir) = .*\n(?: .*\n)*", re.MULTILINE)


def text(leaves_out_folders: bool) -> Optional[str]:
    """A program that chooses folders itself when none is bound must not, repeated, write into this run's."""
    try:
        config = str(sys.modules["gin"].operative_config_str())
    except Exception:  # The program has no gin, or a value that gin cannot print.
        return None
    config = _FOLDER_BINDING.sub("", config + "\n") if leaves_out_folders else config
    return f"{with_portable_paths(config).strip()}\n" if config.strip() else None
