"""`steptrace.step`: a program's own word on where its steps are."""

import abc
import contextlib
import dis
import functools
import sys
from types import CodeType
from typing import ContextManager, Iterator, List, Optional


class MarkListener(abc.ABC):
    @abc.abstractmethod
    def begin_marked_step(self) -> None:
        """A `with` block is entered."""

    @abc.abstractmethod
    def end_marked_step(self, error: Optional[BaseException]) -> None:
        """It is left."""

    @abc.abstractmethod
    def mark_boundary(self) -> None:
        """One step has ended, and the next begins."""


listeners: List[MarkListener] = []


def current_listeners() -> List[MarkListener]:
    """`steptrace run` steps in here, to attach in time for a first step that begins before any op."""
    return listeners[:]


def step() -> ContextManager[None]:
    """Marks a step of a TensorFlow 2 loop in which steptrace finds none. It does nothing unless steptrace is attached.

    Write `with steptrace.step():` around the step's work, or call it as a statement at the end of each step.
    """
    caller, told = sys._getframe(1), current_listeners()
    if told and _is_statement(caller.f_code, caller.f_lasti):
        for listener in reversed(told):
            listener.mark_boundary()
    return _block(told)


@functools.lru_cache(maxsize=64)
def _is_statement(code: CodeType, offset: int) -> bool:
    """Whether the call's result is thrown away. The profiler must know at once, before any `with` could tell it."""
    return next(each.opname for each in dis.get_instructions(code) if each.offset > offset) == "POP_TOP"


@contextlib.contextmanager
def _block(told: List[MarkListener]) -> Iterator[None]:
    raised = None
    for listener in told:
        listener.begin_marked_step()
    try:
        yield
    except BaseException as error:
        raised = error
        raise
    finally:
        for listener in reversed(told):
            listener.end_marked_step(raised)
