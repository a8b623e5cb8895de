import contextlib
import io
import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import sys
import time
from typing import NamedTuple

import psutil
import pytest

from steptrace import system
from steptrace.cli.main import main

ROOT = pathlib.Path(__file__).absolute().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
SCRIPTS = ROOT / "tests" / "scripts"
STARTUP = ROOT / "tests" / "startup"
SHARED = pathlib.Path(os.environ.get("STEPTRACE_SHARED") or ROOT.parent / "shared")


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs {name} in ../shared or $STEPTRACE_SHARED")
    return SHARED / name


class Result(NamedTuple):
    code: int
    out: str
    err: str


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([str(argument) for argument in arguments])
    return Result(code, out.getvalue(), err.getvalue())


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def findings(folder, *arguments):
    """The program's own. A crowded machine is only a note, and the other tests share these cores."""
    return [each for each in cli_json("advise", folder, *arguments)["findings"] if each["checker"] != "crowded_machine"]


def refusal(*arguments):
    """The one line that a refused command prints."""
    result = cli(*arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result
    return result.err


def addresses(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


def start(*arguments, env=None, python=sys.executable, **options):
    path = os.pathsep.join([str(ROOT), str(SCRIPTS), str(STARTUP)])
    variables = {**os.environ, "PYTHONPATH": path, "PYTHONFAULTHANDLER": "1", **(env or {})}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([python, *map(str, arguments)], env=variables, universal_newlines=True, **options)


def finish(process, code=0, timeout=240):
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGABRT)  # faulthandler then prints where every thread is.
        pytest.fail(f"{process.args} hung:\n{(process.communicate(timeout=20)[1] or '')[-8000:]}")
    finally:
        process.kill()
    assert process.returncode == code, (err or "")[-3000:]
    return Result(process.returncode, out, err)


def python(*arguments, code=0, **options):
    return finish(start(*arguments, **options), code)


def heed_signals():
    """For `preexec_fn`. A job in the background, or under nohup, would pass on that it ignores these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def scribe_of(folder):
    """The latest job's, if it lives."""
    records = sorted(pathlib.Path(folder).glob("steptrace-jobs/*.jsonl"))
    identity = json.loads(records[-1].read_text().partition("\n")[0])["scribe"] if records else ""
    return psutil.Process(int(identity.split()[0])) if system.is_alive(identity) else None


def steps_in(folder, kind="timeline"):
    matches = (re.fullmatch(kind + r"-(\d+)\..*", name) for name in os.listdir(str(folder)))
    return sorted(int(match[1]) for match in matches if match)


def manifest(folder):
    return json.loads((pathlib.Path(folder) / "manifest.json").read_text())


def missed(folder):
    return {entry["step"]: entry["reason"] for entry in manifest(folder)["missed"]}


CPU, GPU = "/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:GPU:0"
EPOCH = 1_500_000_000_000_000


def timeline(events):
    """A document as TensorFlow's Timeline writes it, from (row, name, type, start, duration, *inputs)."""
    rows = list(dict.fromkeys(event[0] for event in events))
    document = [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"{row} Compute"}}
        for pid, row in enumerate(rows)
    ]
    for row, name, op_type, begin, duration, *inputs in events:
        arguments = {"name": name, "op": op_type, **{f"input{n}": tensor for n, tensor in enumerate(inputs)}}
        document.append(
            {
                "ph": "X",
                "cat": "Op",
                "name": op_type,
                "pid": rows.index(row),
                "tid": 0,
                "ts": EPOCH + begin,
                "dur": duration,
                "args": arguments,
            }
        )
    return {"traceEvents": document}


def write_timeline(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(timeline(events)))
    return path
