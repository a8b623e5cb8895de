"""Real runs for the pages to show. This environment has no TensorFlow, so others record them."""

import json
import subprocess
import sys

from steptrace.model.job import Load
from tests.support import ROOT, SCRIPTS, addresses, finish, start


def python_of(environment):
    command = [sys.executable, ROOT / "dev", "python", environment, "-c", "import sys; print(sys.executable)"]
    return subprocess.check_output(command, text=True).strip()


def under_steptrace(environment, folder, *arguments, **options):
    command = ["-m", "steptrace", "run", f"--output_dir={folder}", *arguments]
    return start(*command, python=python_of(environment), **options)


def with_hooks(folder):
    finish(start(SCRIPTS / "report_subjects.py", folder, python=python_of("tf1")))


def troubled(folder):
    arguments = "--steps=10,20,48,56", SCRIPTS / "report_job.py"
    finish(under_steptrace("tf1", folder / "troubled", *arguments, env={"STEPTRACE_HANG_SECS": "2"}))
    as_if_alone(folder / "troubled")


def as_if_alone(folder):
    """On a crowded machine, a change of speed is rightly put down to the other processes."""
    (path,) = folder.glob("steptrace-jobs/*.jsonl")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    for load in (row for line in lines for row in line.get("loads", ())):
        load[Load._fields.index("others_us")] = load[Load._fields.index("queued_us")] = 0
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def keras(folder):
    finish(under_steptrace("tf2", folder / "keras", SCRIPTS / "report_keras.py"))


def cluster(folder):
    """worker-1 sleeps after each step, so it takes a tenth as many in the same time."""
    free = addresses(3)
    spec, tasks = {"ps": free[:1], "worker": free[1:]}, []
    for job, index in (("ps", 0), ("worker", 0), ("worker", 1)):
        config = {"TF_CONFIG": json.dumps({"cluster": spec, "task": {"type": job, "index": index}})}
        arguments = "--steps=60,100", SCRIPTS / "cluster_task.py", "sessions", "slow", 50 if index else 500
        tasks.append(under_steptrace("tf1", folder / "cluster", *arguments, env=config))
    try:
        for task in tasks[1:]:
            finish(task)
    finally:
        for task in tasks:
            task.kill()
            task.communicate()


RECORDERS = {"troubled": troubled, "keras": keras, "cluster": cluster}
RECORDERS.update(dict.fromkeys(("large", "wide", "hungry", "failed", "partly_counted"), with_hooks))
