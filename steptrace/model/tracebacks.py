"""The Python lines that made each op."""

import collections
import functools
import json
import linecache
import os
import re
from typing import Dict, NamedTuple, Optional, Set, Tuple

from steptrace.model import names
from steptrace.model.protos import LiveGraph
from steptrace.model.trace import Numbering

_FRAMEWORK = re.compile(
    r"^<(?!ipython)|/(tensorflow|tensorflow_core|tensorflow_estimator|tf_keras|keras|absl|gin|wrapt|_pytest|pluggy)/.*\.py$"
    r"|/steptrace/(hooks|cli|launch|capture)/|/steptrace/(__main__|interception)\.py$"
    r"|/bin/steptrace$|/(runpy|contextlib|threading)\.py$"
)
_INSTALLED = re.compile(
    r"/lib/python\d[\d.]*/(?!.*/steptrace/models/)|/(site|dist)-packages/(?!steptrace/models/)", re.I
)


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    text: str

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


Stack = Tuple[Frame, ...]  # Outermost first.


@functools.lru_cache(maxsize=4096)
def is_framework(file: str) -> bool:
    return bool(_FRAMEWORK.search(file.replace("\\", "/")))


@functools.lru_cache(maxsize=4096)
def is_installed(file: str) -> bool:
    return bool(_INSTALLED.search(file.replace("\\", "/")))


def users_frames(stack: Stack) -> Stack:
    """Those outside every installed library; or, for a program that is itself installed, outside the frameworks."""
    own = [frame for frame in stack if not is_framework(frame.file)]
    return tuple([frame for frame in own if not is_installed(frame.file)] or own)


class Tracebacks:
    def __init__(self, stacks: Optional[Dict[str, Stack]] = None, forward: Optional[Dict[str, str]] = None) -> None:
        self.stacks = stacks or {}
        self.forward = forward or {}  # From a gradient op to the op that it differentiates.
        self._folded: Dict[int, Stack] = {}
        self._callers: Optional[Dict[Frame, Set[Stack]]] = None

    def __bool__(self) -> bool:
        return bool(self.stacks)

    def user_stack(self, op_name: str) -> Stack:
        """The user's frames behind an op; for a gradient op, behind its forward op."""
        gradient = names.GRADIENT_OF.search(op_name)
        name = self.forward.get(op_name) or (gradient[1] if gradient and gradient[1] in self.stacks else op_name)
        # Ops that TensorFlow adds or inlines extend the name of the op that they came from.
        while name and name not in self.stacks:
            name = name.rpartition("/")[0]
        stack = self.stacks.get(self.forward.get(name, name), ())
        if id(stack) not in self._folded:
            self._folded[id(stack)] = users_frames(stack)
        return self._folded[id(stack)]

    def place(self, op_name: str) -> Optional[str]:
        """Like "train.py:41": the innermost of the user's lines that tells this op's layer from the others.

        A line in a helper that several layers call is passed over for the line that called the helper.
        """
        stack = self.user_stack(op_name)
        if self._callers is None:
            self._callers = collections.defaultdict(set)
            for each in set(map(users_frames, {id(each): each for each in self.stacks.values()}.values())):
                for depth, frame in enumerate(each):
                    self._callers[frame].add(each[:depth])
        own = next((frame for frame in reversed(stack) if len(self._callers[frame]) <= 1), stack[-1] if stack else None)
        return own.place if own else None

    def dumps(self) -> str:
        frames: Numbering[Frame] = Numbering()
        stacks: Numbering[Stack] = Numbering()
        ops = {name: stacks.number(stack) for name, stack in self.stacks.items()}
        numbered = [[frames.number(frame) for frame in stack] for stack in stacks.values]
        content = {"frames": frames.values, "stacks": numbered, "ops": ops, "forward": self.forward}
        return json.dumps(content, separators=(",", ":"))

    @classmethod
    def loads(cls, text: bytes) -> "Tracebacks":
        content = json.loads(text)
        frames = [
            Frame(str(file), int(line), str(function), str(code)) for file, line, function, code in content["frames"]
        ]
        stacks = [tuple(map(frames.__getitem__, stack)) for stack in content["stacks"]]
        return cls({name: stacks[number] for name, number in content["ops"].items()}, dict(content["forward"]))

    @classmethod
    def of_graph(cls, graph: LiveGraph) -> "Tracebacks":
        """From a live `tf.Graph`."""
        frames: Dict[Tuple[str, int], Frame] = {}
        shared: Dict[Stack, Stack] = {}
        result = cls()
        for op in graph.get_operations():
            stack = []
            # TF 1.15's public `traceback` reads every source line again for every op.
            for entry in getattr(op, "_traceback", None) or op.traceback or ():
                key = (entry[0], entry[1]) if isinstance(entry, tuple) else (entry.filename, entry.lineno)
                if key not in frames:
                    function = entry[2] if isinstance(entry, tuple) else entry.name
                    frames[key] = Frame(*key, function, linecache.getline(*key).strip())
                stack.append(frames[key])
            result.stacks[op.name] = shared.setdefault(tuple(stack), tuple(stack))
            original = getattr(op, "_original_op", None)
            if original is not None:
                result.forward[op.name] = original.name
        return result
