"""Errors whose message is meant for the user, with no traceback."""

import contextlib
import os
from typing import Iterable, Iterator


class SteptraceError(Exception):
    """Something the user can put right; the message says what."""


class InputError(SteptraceError, ValueError):
    """A file, option or argument that cannot be used."""


class FolderError(SteptraceError, OSError):
    """An output that cannot be written."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    import difflib  # `python -m` loads this file while the current folder still comes first.

    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hints = [f"Did you mean {nearest[0]!r}?"] if nearest else []
    if 0 < len(choices) <= 12 or (choices and not nearest and len(choices) <= 40):
        hints.append(f"Choose from: {', '.join(choices)}.")
    return InputError(" ".join([f"unknown {what} {name!r}.", *hints]))


@contextlib.contextmanager
def naming_input(name: object) -> Iterator[None]:
    """Puts a file's name before the message of any `InputError` in the block. Other errors are not the file's fault."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except MemoryError:
        raise InputError(f"{name}: does not fit in this machine's memory.") from None


def describe_exception(error: BaseException) -> str:
    """Its type and message, and the line that raised it."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {error}"
