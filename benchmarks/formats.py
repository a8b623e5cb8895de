"""Writing and reading one Inception-v3 training step."""

import functools
import pathlib
import tracemalloc
from typing import Any, Callable

from google.protobuf import json_format
from tensorflow.python.client import timeline

from benchmarks import measure
from steptrace.formats import table
from steptrace.formats.protobuf import proto_json
from steptrace.formats.run_metadata import step_stats
from steptrace.formats.timeline import writer as timeline_writer
from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import tf
from steptrace.models import inception
from steptrace.record.results import save

TFPROF = """
import sys, tensorflow.compat.v1 as tf
tf.train.import_meta_graph(sys.argv[1] + "/graph.meta")
metadata = tf.RunMetadata.FromString(open(sys.argv[1] + "/run_metadata-2.pb", "rb").read())
options = tf.profiler.ProfileOptionBuilder.time_and_memory()
tf.profiler.profile(tf.get_default_graph(), metadata, cmd="op", options=options)
"""


def _compare(name: str, ours: Callable[[], Any], peer: Callable[[], Any], times_faster: int) -> None:
    samples = measure.interleaved(
        {"ours": functools.partial(measure.seconds, ours), "peer": functools.partial(measure.seconds, peer)}, 7
    )
    measure.ratio(name, samples["ours"], samples["peer"], 1 / times_faster)


def _peak(work: Callable[[], Any]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def run(scratch: str) -> None:
    with tf.Graph().as_default():
        step = inception.build("training", 1)
        with tf.train.MonitoredSession(hooks=[TraceHook(scratch, [2])]) as session:
            session.run(step)
            session.run(step)
    folder = pathlib.Path(scratch)
    stats = tf.RunMetadata.FromString((folder / "run_metadata-2.pb").read_bytes()).step_stats

    def ours(memory: bool) -> None:
        trace = step_stats.to_trace(stats)
        save(folder / "ours", timeline_writer.chunks([trace], memory=memory))

    def peer(memory: bool) -> None:
        save(folder / "peer", timeline.Timeline(stats).generate_chrome_trace_format(show_memory=memory))

    for name, memory, times in (("timeline", False, 5), ("timeline with memory counters", True, 10)):
        pair = functools.partial(ours, memory), functools.partial(peer, memory)
        _compare(f"writing a {name}", *pair, times)
        measure.ratio(f"memory to write a {name}", [_peak(pair[0])], [_peak(pair[1])], 1, 1e-6, "MB")
    path = folder / "step_stats-2.json"
    _compare("writing step stats", lambda: proto_json.dumps(stats), lambda: json_format.MessageToJson(stats), 4)
    _compare(
        "reading step stats",
        lambda: table.open_file(str(path), one_run=True),
        lambda: json_format.Parse(path.read_text(), type(stats)()),
        4,
    )
    commands = {"ours": ("-m", "steptrace", "summary", scratch), "peer": ("-c", TFPROF, scratch)}
    samples = measure.interleaved(
        {name: lambda each=each: measure.process(*each)[0] for name, each in commands.items()}, 5
    )
    measure.ratio("summary, whole process", samples["ours"], samples["peer"], 1 / 5)
