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
_MOST_REMEMBERED, _BATCH = 20_000, 500  # Each fits the processor's cache.
_NO_STAT = b"\x08\x00"  # A marker. No stat has the key 0.


class Line(NamedTuple):
    plane: str
    name: str
    number: int
    events: Iterable[Recorded]  # They can be read once, so that a huge line's are never all in memory.
    memory: Sequence[Deferred] = ()  # It is whole once they have been.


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
        classes = schema.classes()
        wanted = [entry for entry in self._message.titles if wants_event(text(entry.value.name))]
        titles = {e.id: (text(e.value.name), dict(map(self.__getitem__, e.value.stats))) for e in wanted}
        for data in self._message.lines:
            if wants_line(self.name, classes["LineName"].FromString(data).name):
                line = classes["Line"].FromString(data)
                memory: List[Deferred] = []
                yield Line(self.name, line.name, line.id, self._events(line, titles, memory), memory)

    def _events(
        self, line: Message, titles: Dict[int, Tuple[str, Stats]], memory: List[Deferred]
    ) -> Iterator[Recorded]:
        of_memory = {number for number, (title, _) in titles.items() if title in (TAKES, GIVES_BACK)}
        wanted, stats_of = titles.keys() - of_memory, self._stats_of_event
        for batch in batches_of(line):
            memory += [
                (start, titles[title][0], data, stats_of) for start, _, title, data in batch if title in of_memory
            ]
            batch = [event for event in batch if event[2] in wanted]
            for (start_us, duration_ps, title, _), stats in zip(batch, self._stats_of_all([e[3] for e in batch])):
                name, common = titles[title]
                yield start_us, start_us + duration_ps / 1e6, name, {**common, **stats} if common else stats

    def _stats_of_all(self, events: List[bytes]) -> Iterator[Stats]:
        stats = columns.merged(schema.classes()["Event"](stats=[_NO_STAT]), events).stats[:]
        found, marks = list(map(self.__getitem__, stats)), [at for at, data in enumerate(stats) if data == _NO_STAT]
        return (dict(found[mark + 1 : end]) for mark, end in zip(marks, [*marks[1:], len(stats)]))


def batches_of(line: Message) -> Iterator[List[Tuple[float, int, int, bytes]]]:
    """Each event's start in microseconds, its duration in picoseconds, the number of its title, and its bytes."""
    none = [columns.NO_NUMBER]
    marker, origin_us = schema.classes()["Times"](titles=none, offsets_ps=none, durations_ps=none), line.start_ns / 1e3
    for first in range(0, len(line.events), _BATCH):
        events = line.events[first : first + _BATCH]
        found = columns.merged(marker, events)
        starts_us = [origin_us + offset / 1e6 for offset in columns.numbers(found.offsets_ps, len(events))]
        durations_ps, titles = (columns.numbers(each, len(events)) for each in (found.durations_ps, found.titles))
        yield list(zip(starts_us, durations_ps, titles, events))
