"""The settings that can be changed in a trainer without editing it."""

import ast
import contextlib
import dataclasses
import pathlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Dict, List, Mapping, Optional, Sequence

from steptrace.errors import InputError

if TYPE_CHECKING:  # This module loads before the script does, so it takes nothing heavy with it.
    from steptrace.formats.files.json_text import JsonObject

GIN_NAME = "tuned"
XLA_FLAGS = "TF_XLA_FLAGS"
OWN_THREAD = -1


@dataclass
class Settings:
    """Whatever is left at its default stays as the script has it.

    Args:
        inter_op_threads: how many ops run at once. With -1, a session runs them on the thread that calls it.
        intra_op_threads: how many threads one op may use.
        rewrites: Grappler's passes, by their names in `RewriterConfig`, as in {"remapping": "OFF"}.
        xla: whether sessions and functions compile their graphs with XLA.
        parallel_calls: `num_parallel_calls` for the maps and interleaves on a line, as in {"train.py:12": 4}.
        prefetch: how many elements to make ahead, at the end of every pipeline.
        any_order: parallel stages may hand over whichever element is ready first.
        only_stateless: `parallel_calls` and `prefetch` pass over whatever calls Python or keeps state.
        environment: variables to set before TensorFlow loads. TF_XLA_FLAGS is added to, and not replaced.
        flags: the script's own flags, as in {"--batch_size": "64"}.
        gin_params: the script's own gin parameters, as in {"train.batch_size": "64"}.
    """

    inter_op_threads: Optional[int] = None
    intra_op_threads: Optional[int] = None
    rewrites: Dict[str, str] = field(default_factory=dict)
    xla: Optional[bool] = None
    parallel_calls: Dict[str, int] = field(default_factory=dict)
    prefetch: Optional[int] = None
    any_order: Optional[bool] = None
    environment: Dict[str, str] = field(default_factory=dict)
    flags: Dict[str, str] = field(default_factory=dict)
    gin_params: Dict[str, str] = field(default_factory=dict)
    only_stateless: Optional[bool] = None

    def check(self) -> None:
        """For values that somebody may have edited."""
        for name, value in self.changes().items():
            if name in ("xla", "any_order", "only_stateless"):
                is_right, wanted = isinstance(value, bool), "True or False"
            elif name == "parallel_calls":
                is_right = isinstance(value, dict) and all(map(_is_count, value.values()))
                wanted = "a dict like {'train.py:12': 4}"
            elif name.endswith("_threads") or name == "prefetch":
                is_right, wanted = (
                    _is_count(value) or (name, value) == ("inter_op_threads", OWN_THREAD),
                    "a whole number from 1 to 10,000",
                )
            else:
                is_right = isinstance(value, dict) and all(isinstance(item, str) for item in (*value, *value.values()))
                wanted = "a dict of text"
            if not is_right:
                raise InputError(f"{GIN_NAME}.{name} must be {wanted}, not {value!r}.")

    def changes(self) -> "JsonObject":
        return {name: value for name, value in dataclasses.asdict(self).items() if value not in (None, {})}

    def plus(self, later: "Settings") -> "Settings":
        merged = self.changes()
        for name, value in later.changes().items():
            merged[name] = {**merged.get(name, {}), **value} if isinstance(value, dict) else value
        return Settings(**merged)

    def variables(self, present: Mapping[str, str]) -> Dict[str, str]:
        """The whole environment to run in."""
        result = {**present, **self.environment}
        theirs, ours = present.get(XLA_FLAGS, ""), self.environment.get(XLA_FLAGS)
        if ours:
            result[XLA_FLAGS] = theirs if ours in theirs else f"{theirs} {ours}".strip()
        return result

    def program(self, arguments: Sequence[str]) -> List[str]:
        """A command line, with each flag set where it stands, or else at the end."""
        result = list(arguments)
        for name, value in self.flags.items():
            places = [at for at, item in enumerate(result) if item.partition("=")[0] == name]
            for at in places:
                is_apart = result[at] == name and at + 1 < len(result) and not result[at + 1].startswith("--")
                result[at + is_apart] = value if is_apart else f"{name}={value}"
            result += [] if places else [f"{name}={value}"]
        return result

    def __str__(self) -> str:
        words = []
        for name, value in self.changes().items():
            if name == "parallel_calls":
                words += [f"num_parallel_calls={calls} at {place}" for place, calls in value.items()]
            elif name != "only_stateless":
                words += [
                    f"{key}={item}" for key, item in (value if isinstance(value, dict) else {name: value}).items()
                ]
        return ", ".join(words) or "the script as it is"


def settings_in(gin_files: Sequence[str]) -> Optional[Settings]:
    """Those of one file as `tune` writes it. For any other, gin must load TensorFlow, which takes seconds."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, TypeError, AttributeError):
        (text,) = (pathlib.Path(path).read_text(encoding="utf-8-sig") for path in gin_files)
        bindings = [line.partition(" = ") for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
        if all(name.startswith(f"{GIN_NAME}.") for name, _, _ in bindings):
            found = Settings(**{name.partition(".")[2]: ast.literal_eval(value) for name, _, value in bindings})
            found.check()
            return found
    return None


def _is_count(value: object) -> bool:
    return type(value) is int and 0 < value <= 10_000
