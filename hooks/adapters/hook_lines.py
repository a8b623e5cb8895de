"""Finds the line of the user's program that made a hook, or that set how often one of TensorFlow's own acts."""

import functools
import re
from typing import Dict, FrozenSet, Iterable, Tuple

from steptrace.formats import source_files
from steptrace.model.frames import Origin
from steptrace.model.loop import EAGERLY, EVALUATION
from steptrace.probe.stacks import RawStack, StackTable

# `MonitoredTrainingSession`, `Estimator` and Keras make these hooks themselves, from these arguments.
_SETTINGS = {
    "CheckpointSaverHook": r"save_checkpoints?_(steps|secs)",
    "SummarySaverHook": r"save_summar(ies|y)_(steps|secs)",
    "StepCounterHook": r"log_step_count_steps",
    "LoggingTensorHook": r"log_step_count_steps",
    "ProgbarLogger": r"verbose",
    EVALUATION: r"validation_(data|split)",
}
_ALL_EAGERLY = r"run_functions_eagerly\((?!False)"
_FIT_EAGERLY = r"\brun_eagerly\s*=(?!\s*(False|run_eagerly)\b)"  # A helper that passes it on does not decide it.


def find(hooks: Iterable[str], stack: RawStack, stacks: StackTable, is_fit: bool = False) -> Dict[str, int]:
    """A hook is made before steptrace is told of it, so this reads the text of the files that began the loop."""
    files = tuple(dict.fromkeys(code.co_filename for code, _ in stack))
    return {name: stacks.number_of_line(*line) for name, line in _search(frozenset(hooks), files, is_fit).items()}


@functools.lru_cache(maxsize=64)
def _search(hooks: FrozenSet[str], files: Tuple[str, ...], is_fit: bool) -> Dict[str, Tuple[str, int]]:
    lines = [
        (text, (file, number))
        for file in files
        if source_files.locate(file)[1] == Origin.USER
        for number, text in enumerate(source_files.lines_of(file), start=1)
        if not text.startswith("class ")
    ]
    patterns = {hook: [rf"\b{re.escape(hook)}\("] for hook in (*hooks, EVALUATION)}
    for hook in patterns.keys() & _SETTINGS.keys():
        patterns[hook].append(rf"\b{_SETTINGS[hook]}\s*=(?!\s*None)")
    patterns[EAGERLY] = [f"{_ALL_EAGERLY}|{_FIT_EAGERLY}" if is_fit else _ALL_EAGERLY]
    found = {
        name: next((line for pattern in own for text, line in lines if re.search(pattern, text)), None)
        for name, own in patterns.items()
    }
    return {name: line for name, line in found.items() if line}
