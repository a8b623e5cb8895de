"""The base of steptrace's states, kinds and verdicts."""

import enum


class TextEnum(str, enum.Enum):
    """A member equals its text, and prints as it on every Python. `enum.StrEnum` needs 3.11."""

    __str__ = str.__str__
    __format__ = str.__format__  # type: ignore[assignment]
