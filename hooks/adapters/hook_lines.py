"""Finds the line of the user's program that made a hook, or that set how often one of TensorFlow's own acts."""

import linecache
import re
from typing import Dict, Iterable, List

from steptrace.model.loop_times import EVALUATION, CodeLine

# `MonitoredTrainingSession` and `Estimator` make these hooks themselves, from these arguments.
_SETTINGS = {
    "CheckpointSaverHook": r"save_checkpoints?_(steps|secs)",
    "SummarySaverHook": r"save_summar(ies|y)_(steps|secs)",
    "StepCounterHook": r"log_step_count_steps",
    "LoggingTensorHook": r"log_step_count_steps",
}


def find(hooks: Iterable[str], files: List[str]) -> Dict[str, CodeLine]:
    """A hook is made before steptrace is told of it, so this reads the text of the files that made the session."""
    lines = [
        CodeLine(file, number, "", text.strip())
        for file in files
        for number, text in enumerate(linecache.getlines(file), start=1)
        if not text.lstrip().startswith(("#", "class "))
    ]
    found = {}
    for hook in (*hooks, EVALUATION):
        patterns = [rf"\b{re.escape(hook)}\(", *([rf"\b{_SETTINGS[hook]}\s*=(?!\s*None)"] if hook in _SETTINGS else [])]
        line = next((line for pattern in patterns for line in lines if re.search(pattern, line.text)), None)
        if line:
            found[hook] = line
    return found
