"""Decodes a plane's lines and events. Titles and the names of stats are kept once in a plane, and pointed to."""

from typing import Callable, Dict, Iterable, Iterator, List, NamedTuple, Sequence, Tuple, Union

from steptrace.formats.protobuf import columns
from steptrace.formats.xplane import schema
from steptrace.model.protos import Message

Stats = Dict[str, Union[int, str]]
Recorded = Tuple[float, float, str, Stats]  # An event's start, end, title and stats.
# An event's time, title and bytes, and what gives their stats. That is called only if its memory is asked for.
Deferred = Tuple[float, str, bytes, Callable[[bytes], Stats]]
TAKES, GIVES_BACK = "MemoryAllocation", "MemoryDeallocation"
_MOST_REMEMBERED, _BATCH = 200_000, 2000


class Line(NamedTuple):
    plane: str
    name: str
    number: int
    events: List[Recorded]
    memory: Sequence[Deferred] = ()


def text(data: bytes) -> str:
    return data.decode(errors="replace")


class Plane(Dict[bytes, Tuple[str, Union[int, str]]]):
    """It remembers what each stat's bytes came to."""

    def __init__(self, message: Message) -> None:
        self.name, self._message = str(message.name), message
        self._keys = {entry.id: text(entry.value.name) for entry in message.keys}
        self._decode, self._decode_event = (schema.classes()[name].FromString for name in ("Stat", "Event"))

    def __missing__(self, data: bytes) -> Tuple[str, Union[int, str]]:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        stat = self._decode(data)
        value = stat.number or stat.count or (self._keys.get(stat.ref, "") if stat.ref else text(stat.text) or 0)
        self[data] = found = self._keys.get(stat.key, ""), value
        return found

    def stats(self) -> Stats:
        return dict(map(self.__getitem__, self._message.stats))

    def _stats_of_event(self, data: bytes) -> Stats:
        return dict(map(self.__getitem__, self._decode_event(data).stats[:]))

    def attachments(self) -> Iterable[bytes]:
        stats = (stat for entry in self._message.titles for stat in entry.value.stats)
        return filter(None, (self._decode(stat).data for stat in stats))

    def lines(self, wants_line: Callable[[str, str], bool], wants_event: Callable[[str], bool]) -> Iterator[Line]:
        classes, look_up = schema.classes(), self.__getitem__
        stats_of, decode = self._stats_of_event, self._decode_event
        wanted = [entry for entry in self._message.titles if wants_event(text(entry.value.name))]
        titles = {entry.id: (text(entry.value.name), dict(map(look_up, entry.value.stats))) for entry in wanted}
        for data in self._message.lines:
            if wants_line(self.name, classes["LineName"].FromString(data).name):
                line, events, memory = classes["Line"].FromString(data), [], []
                for start_us, duration_ps, title, event in timed_events(line):
                    known = titles.get(title)
                    if known and known[0] in (TAKES, GIVES_BACK):
                        memory.append((start_us, known[0], event, stats_of))
                    elif known:
                        stats = dict(map(look_up, decode(event).stats[:]))
                        stats = {**known[1], **stats} if known[1] else stats
                        events.append((start_us, start_us + duration_ps / 1e6, known[0], stats))
                yield Line(self.name, line.name, line.id, events, memory)


def timed_events(line: Message) -> Iterator[Tuple[float, int, int, bytes]]:
    """Each one's start in microseconds, its duration in picoseconds, the number of its title, and its bytes."""
    none = [columns.NO_NUMBER]
    marker = schema.classes()["Times"](titles=none, offsets_ps=none, durations_ps=none)
    origin_us = line.start_ns / 1e3
    for first in range(0, len(line.events), _BATCH):
        events = line.events[first : first + _BATCH]
        found = columns.merged(marker, events)
        starts_us = [origin_us + offset / 1e6 for offset in columns.numbers(found.offsets_ps, len(events))]
        durations_ps, titles = (columns.numbers(each, len(events)) for each in (found.durations_ps, found.titles))
        yield from zip(starts_us, durations_ps, titles, events)
