"""AutoGraph runs a copy of each function, from a temporary file. This finds the line that was written."""

import os
import re
from typing import Dict, Optional, Tuple

from steptrace import internals

NO_FILE = "<autograph>"
_NAME = re.compile(r"(tmp|__autograph_generated_file)\w{8}\.py")
Written = Tuple[str, int, Optional[str]]  # A file, a line and a function.
_lines: Dict[str, Dict[int, Written]] = {}  # By generated file.


def lines_of(file: str) -> Optional[Dict[int, Written]]:
    """None unless the file is AutoGraph's. Lines that it added are left out."""
    if file not in _lines and _NAME.fullmatch(os.path.basename(file)):
        for source_map in internals.source_maps():
            if next(iter(source_map), (file,))[0] not in _lines:
                for (copy, line), each in source_map.items():
                    _lines.setdefault(copy, {})[line] = each.loc.filename, each.loc.lineno, each.function_name
    return _lines.get(file)
