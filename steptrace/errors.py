"""Errors whose message is meant for the user, with no traceback."""

import difflib
from typing import Iterable


class SteptraceError(Exception):
    """Something the user can put right; the message says what."""


class InputError(SteptraceError, ValueError):
    """A file, option or argument that cannot be used."""


class FolderError(SteptraceError, OSError):
    """An output that cannot be written."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hints = [f"Did you mean {nearest[0]!r}?"] if nearest else []
    if 0 < len(choices) <= 12 or (choices and not nearest and len(choices) <= 40):
        hints.append(f"Choose from: {', '.join(choices)}.")
    return InputError(" ".join([f"unknown {what} {name!r}.", *hints]))
