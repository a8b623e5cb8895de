"""Reads many messages as columns, at the library's own speed.

Protobuf merges messages that follow one another, and joins their repeated fields. So their bytes are parsed as one
message in which every field repeats. A marker before each shows where it left a field out.
"""

from typing import List, Sequence, TypeVar

from steptrace.model.protos import Message

Value = TypeVar("Value")
NO_TEXT, NO_NUMBER = "\0", -(1 << 63)  # What a marker holds.


def merged(marker: Message, messages: Sequence[bytes]) -> Message:
    return type(marker).FromString(marker.SerializeToString().join([b"", *messages]))


def texts(marked: Sequence[str], count: int) -> List[str]:
    """One for each of so many messages."""
    return _column(marked, count, NO_TEXT, "")


def numbers(marked: Sequence[int], count: int) -> List[int]:
    return _column(marked, count, NO_NUMBER, 0)


def _column(marked: Sequence[Value], count: int, marker: Value, default: Value) -> List[Value]:
    if len(marked) == 2 * count:
        return list(marked[1::2])
    if len(marked) == count:
        return [default] * count
    values: List[Value] = []
    for value in marked[:]:
        if value == marker and len(values) < count:
            values.append(default)
        else:
            values[-1] = value
    return values
