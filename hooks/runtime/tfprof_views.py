"""Feeds a run folder's steps to `tf.profiler.Profiler`. `ProfilerHook` runs this as: FOLDER STEP,STEP VIEW..."""

import os
import sys
import tempfile
from typing import Any, List

from steptrace.hooks.runtime.compat import tf
from steptrace.hooks.runtime.gfile_storage import storage_for
from steptrace.store import layout

_CHECKERS = ("ExpensiveOperationChecker", "AcceleratorUtilizationChecker", "JobChecker", "OperationChecker")


def _view_text(profiler: Any, view: str) -> str:
    if view == "advice":
        advice = profiler.advise({checker: {} for checker in _CHECKERS}).checkers
        return "".join(f"{name}:\n" + "".join(f"{line}\n" for line in advice[name].reports) for name in sorted(advice))
    builder = tf.profiler.ProfileOptionBuilder
    profile = {"scope": profiler.profile_name_scope, "op": profiler.profile_operations, "graph": profiler.profile_graph}
    with tempfile.TemporaryDirectory() as scratch:
        path = os.path.join(scratch, "view.txt")
        profile[view](builder(builder.time_and_memory()).order_by("micros").with_file_output(path).build())
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()


def main(folder: str, steps: List[int], views: List[str]) -> None:
    storage = storage_for(folder)
    with tf.Graph().as_default() as graph:
        meta = tf.MetaGraphDef.FromString(storage.read(os.path.join(folder, layout.GRAPH)))
        tf.train.import_meta_graph(meta)
        profiler = tf.profiler.Profiler(graph)
        for step in steps:
            path = os.path.join(folder, layout.step_file("run_metadata", step))
            if storage.exists(path):
                profiler.add_step(step, tf.RunMetadata.FromString(storage.read(path)))
        for view in views:
            storage.write(os.path.join(folder, f"tfprof_{view}.txt"), _view_text(profiler, view))


if __name__ == "__main__":
    main(sys.argv[1], [int(step) for step in sys.argv[2].split(",")], sys.argv[3:])
