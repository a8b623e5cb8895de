"""100,000 and 1,000,000 op events, every op with a name of its own, through whole processes."""

import random

from benchmarks import measure
from steptrace.formats.timeline import writer as timeline_writer
from steptrace.model.trace import Op, Trace
from steptrace.store.storage import save

TYPES = ("MatMul", "Relu", "Add", "Conv2D", "Mul")


def _write(path: str, events: int) -> None:
    chance, trace, previous = random.Random(0), Trace(), "input"
    for number in range(events):
        name = f"block{number % 100}/layer{number // 100}/{TYPES[number % 5]}"
        trace.add(
            f"/job:localhost/device:CPU:{number % 4}",
            Op(name, TYPES[number % 5], (previous,)),
            1.5e15 + 10 * number,
            chance.randint(1, 39),
        )
        previous = name
    save(path, timeline_writer.chunks([trace], dataflow=False))


def run(scratch: str) -> None:
    paths = [f"{scratch}/{events}.json" for events in (100_000, 1_000_000)]
    for path, events in zip(paths, (100_000, 1_000_000)):
        _write(path, events)
    for command, *rest in (["summary"], ["convert", f"{scratch}/out.json"], ["report", "-o", f"{scratch}/out.html"]):
        small, large, *again = [
            measure.process("-m", "steptrace", command, path, *rest) for path in (*paths, paths[0], paths[0])
        ]
        measure.ratio(
            f"{command}, time for 10x the events", [large[0]], [each[0] for each in (small, *again)], 12, 1, "s"
        )
        measure.ratio(
            f"{command}, memory for 10x the events", [large[1]], [small[1]], min(12, 2e9 / small[1]), 1e-6, "MB"
        )
