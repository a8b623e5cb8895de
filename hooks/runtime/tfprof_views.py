"""Feeds a run folder's steps to `tf.profiler.Profiler`, and adds its views to the folder."""

import logging
import os
import pathlib
import subprocess
import sys
import tempfile
from typing import Any, List

from steptrace.formats.files import storage
from steptrace.hooks.runtime.compat import tf
from steptrace.probe import owner
from steptrace.record import layout
from steptrace.record.manifest import Manifest

_CHECKERS = ("ExpensiveOperationChecker", "AcceleratorUtilizationChecker", "JobChecker", "OperationChecker")
_PATIENCE_SECS = 600


def add_views(folder: str, steps: List[int], views: List[str]) -> None:
    """From a process of its own: tfprof changes the shapes of a live graph, and a second `Profiler` aborts."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "CUDA_VISIBLE_DEVICES": ""}
    try:
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", __name__, folder, out, ",".join(map(str, steps)), *views]
            subprocess.run(command, env=environment, capture_output=True, timeout=_PATIENCE_SECS, check=True)
            texts = {f"tfprof_{view}.txt": pathlib.Path(out, view).read_bytes() for view in views}
        probe = owner.start([])
        probe.tell("of_folders", "add_files", folder, texts)
        probe.wait()
    except (OSError, subprocess.SubprocessError) as error:
        lines = (getattr(error, "stderr", None) or str(error).encode()).decode(errors="replace").strip().splitlines()
        logging.getLogger("steptrace").warning("steptrace: tf.profiler wrote no views of %s: %s", folder, lines[-1])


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


def main(folder: str, out: str, steps: List[int], views: List[str]) -> None:
    manifest = Manifest.loads(storage.read(os.path.join(folder, layout.manifest_among(storage.names(folder)))))
    with tf.Graph().as_default() as graph:
        meta = tf.MetaGraphDef.FromString(storage.read(os.path.join(folder, manifest.name_of(layout.GRAPH))))
        tf.train.import_meta_graph(meta)
        profiler = tf.profiler.Profiler(graph)
        for step in steps:
            path = os.path.join(folder, layout.step_file("run_metadata", step))
            if storage.exists(path):
                profiler.add_step(step, tf.RunMetadata.FromString(storage.read(path)))
        for view in views:
            storage.write(os.path.join(out, view), _view_text(profiler, view))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], [int(step) for step in sys.argv[3].split(",")], sys.argv[4:])
