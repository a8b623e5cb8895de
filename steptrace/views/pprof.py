"""Writes a profile in pprof's format, perftools.profiles.Profile. Its few fields are encoded here directly."""

from typing import Iterable, List, Tuple, Union

from steptrace.analysis.op_costs import BYTES, MEASURES, TIMES
from steptrace.analysis.profile import Node, Profile
from steptrace.trace import Table

_SAMPLE_TYPE, _SAMPLE, _LOCATION, _FUNCTION, _STRING, _DEFAULT_SAMPLE_TYPE = 1, 2, 4, 5, 6, 14
Field = Tuple[int, Union[int, bytes]]


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(encoded + bytes([number]))


def _message(fields: Iterable[Field]) -> bytes:
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields
    )


def encode(profile: Profile) -> bytes:
    """One sample for each shown node, holding what its shown children do not."""
    measures = [name for name in MEASURES if getattr(profile.root, name) is not None]
    strings: Table[str] = Table()
    strings.number("")
    fields: List[Field] = []
    for measure in measures:
        unit = "microseconds" if measure in TIMES else "bytes" if measure in BYTES else "count"
        fields.append((_SAMPLE_TYPE, _message([(1, strings.number(measure)), (2, strings.number(unit))])))
    pending: List[Tuple[Node, List[int]]] = [(profile.root, [])]
    number = 0
    while pending:
        node, callers = pending.pop()
        number += 1
        name, file, line = (
            strings.number(node.name),
            node.source.file if node.source else "",
            node.source.line if node.source else 0,
        )
        fields.append((_FUNCTION, _message([(1, number), (2, name), (4, strings.number(file))])))
        fields.append((_LOCATION, _message([(1, number), (4, _message([(1, number), (2, max(line, 0))]))])))
        own = [(getattr(node, m) or 0) - sum(getattr(child, m) or 0 for child in node.children) for m in measures]
        stack = [number, *callers]
        fields.append(
            (_SAMPLE, _message([*((1, each) for each in stack), *((2, max(round(value), 0)) for value in own)]))
        )
        pending += [(child, stack) for child in node.children]
    selected = [name for name in profile.columns if name in measures]
    default = "micros" if "micros" in selected else (selected or measures)[0]
    fields.append((_DEFAULT_SAMPLE_TYPE, strings.number(default)))
    return _message([*fields, *((_STRING, text.encode("utf-8", "replace")) for text in strings.values)])
