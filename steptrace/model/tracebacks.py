"""The Python lines that made each op."""

import collections
import json
import re
from typing import Dict, Optional, Set

from steptrace.model import names
from steptrace.model.frames import Frame, Origin, Stack, from_paths_alone, users_frames
from steptrace.model.trace import Numbering

_INLINED_COPY = re.compile(r"(/(?:body|cond|then|else|branch\d+)/)_\d+/")
_HIGHEST_ORDER = 6  # Of a gradient.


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
        name, gradient = self._known(_INLINED_COPY.sub(r"\1", op_name)), names.GRADIENT_OF.search(op_name)
        if name not in self.forward and gradient and gradient[1] in self.stacks:
            name = gradient[1]
        for _ in range(_HIGHEST_ORDER):
            name = self._known(self.forward.get(name, name))
        stack = self.stacks.get(name, ())
        if id(stack) not in self._folded:
            self._folded[id(stack)] = users_frames(stack)
        return self._folded[id(stack)]

    def _known(self, name: str) -> str:
        """Ops that TensorFlow adds extend the name of the op that they came from."""
        while name and name not in self.stacks and name not in self.forward:
            name = name.rpartition("/")[0]
        return name

    def place(self, op_name: str) -> Optional[str]:
        """Like "train.py:41": the innermost of the user's lines that tells this op's layer from the others.

        A line in a helper that several layers call is passed over for the line that called the helper.
        """
        stack = self.user_stack(op_name)
        if self._callers is None:
            self._callers = collections.defaultdict(set)
            for each in set(map(users_frames, {id(each): each for each in self.stacks.values()}.values())):
                for frame in each:  # AutoGraph, or recursion, may put one line into a stack twice.
                    self._callers[frame].add(each[: each.index(frame)])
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
        rows = [
            (str(file), int(line), str(function), str(code)) for file, line, function, code, *_ in content["frames"]
        ]
        whose = [(Origin(origin), str(name)) for origin, name in (row[4:] for row in content["frames"] if row[4:])]
        frames = [Frame(*row, *more) for row, more in zip(rows, whose)] if whose else from_paths_alone(rows)
        stacks = [tuple(map(frames.__getitem__, stack)) for stack in content["stacks"]]
        return cls({name: stacks[number] for name, number in content["ops"].items()}, dict(content["forward"]))
