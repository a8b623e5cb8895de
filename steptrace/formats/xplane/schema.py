"""The fields of `XSpace` that steptrace reads. Only TensorFlow itself ships the class, so it is declared here.

Lines, events and stats are left as bytes, so that one line is in memory at a time and a repeated stat is decoded once.
"""

import functools
from typing import Dict

from steptrace.formats.protobuf.declared_messages import Declared, declare
from steptrace.model.protos import MessageClass

MESSAGES: Declared = {
    "Space": {1: ("planes", ["Plane"]), 2: ("errors", ["bytes"]), 3: ("warnings", ["bytes"])},
    "Plane": {
        2: ("name", "string"),
        3: ("lines", ["bytes"]),
        4: ("titles", ["Entry"]),
        5: ("keys", ["KeyEntry"]),
        6: ("stats", ["bytes"]),
    },
    "Line": {1: ("id", "int64"), 2: ("name", "string"), 3: ("start_ns", "int64"), 4: ("events", ["bytes"])},
    "LineName": {2: ("name", "string")},
    "Event": {1: ("title", "int64"), 2: ("offset_ps", "int64"), 3: ("duration_ps", "int64"), 4: ("stats", ["bytes"])},
    "Times": {
        1: ("titles", ["int64"]),
        2: ("offsets_ps", ["int64"]),
        3: ("durations_ps", ["int64"]),
        4: ("last_stat", "bytes"),
    },
    "Stat": {
        1: ("key", "int64"),
        3: ("count", "uint64"),
        4: ("number", "int64"),
        5: ("text", "bytes"),
        6: ("data", "bytes"),
        7: ("ref", "uint64"),
    },
    "Entry": {1: ("id", "int64"), 2: ("value", "Title")},
    "Title": {2: ("name", "bytes"), 5: ("stats", ["bytes"])},
    "KeyEntry": {1: ("id", "int64"), 2: ("value", "Key")},
    "Key": {2: ("name", "bytes")},
}


@functools.lru_cache(1)
def classes() -> Dict[str, MessageClass]:
    return declare("xplane", MESSAGES)
