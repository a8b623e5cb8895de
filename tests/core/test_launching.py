"""Under `steptrace run` a script gets its signals, and ends, as it does alone. None of this needs TensorFlow."""

import os
import pty
import resource
import signal

import psutil
import pytest

from tests.support import ROOT, cli_json, finish, python, scribe_of, start, wait_until

RUN = ("-m", "steptrace", "run", "--output_dir=run", "job.py")
COUNTS_SIGNALS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT, signal.SIGRTMIN, signal.SIGRTMAX])
print(os.getpid(), flush=True)
got = []
while signal.SIGRTMAX not in got:
    got.append(signal.sigwait([signal.SIGTERM, signal.SIGINT, signal.SIGRTMIN, signal.SIGRTMAX]))
    print(int(got[-1]), flush=True)
"""


def launch(folder, program, **options):
    (folder / "job.py").write_text(program)
    return start(*RUN, cwd=str(folder), **options)


@pytest.mark.parametrize(
    ("program", "code", "state"),
    [
        ("pass", 0, "finished"),
        ("raise SystemExit(3)", 3, "failed"),
        ("import os; os._exit(0)", 0, "finished"),
        ("1 / 0", 1, "failed"),
        ("import os; os.kill(os.getpid(), 15)", -15, "killed"),
    ],
)
def test_it_ends_as_the_script_did_and_the_record_says_how(tmp_path, program, code, state):
    # It waits for its record, as a job that ends at once may leave none.
    finish(launch(tmp_path, f"import steptrace.probe.owner as o; o.running().wait()\n{program}"), code)
    assert (cli_json("summary", tmp_path / "run")["job"]["state"], scribe_of(tmp_path / "run")) == (state, None)


def test_each_signal_arrives_once_whether_it_was_for_the_command_or_for_its_group(tmp_path):
    job = launch(tmp_path, COUNTS_SIGNALS, start_new_session=True)
    job.stdout.readline()
    for send, number in ((os.kill, signal.SIGTERM), (os.killpg, signal.SIGRTMIN), (os.kill, signal.SIGRTMAX)):
        send(job.pid, number)  # The second kind is queued, so two would never pass for one.
        assert job.stdout.readline() == f"{int(number)}\n"
    finish(job)


def test_ctrl_c_at_a_terminal_arrives_once(tmp_path):
    terminal, device = pty.openpty()
    job = launch(tmp_path, COUNTS_SIGNALS, stdin=device, preexec_fn=lambda: take_terminal(device))
    job.stdout.readline()
    os.write(terminal, b"\x03")
    assert job.stdout.readline() == "2\n"
    job.send_signal(signal.SIGRTMAX)
    assert finish(job).out == f"{int(signal.SIGRTMAX)}\n"
    for each in (terminal, device):
        os.close(each)


def take_terminal(device):
    os.setsid()
    os.close(os.open(os.ttyname(device), os.O_RDWR))


def test_stopping_and_killing_the_command_reach_the_script_and_leave_nothing(tmp_path):
    job = launch(tmp_path, COUNTS_SIGNALS)
    script = psutil.Process(int(job.stdout.readline()))
    wait_until(lambda: scribe_of(tmp_path / "run"))
    everyone = psutil.Process(job.pid).children()
    for number, is_stopped in ((signal.SIGSTOP, True), (signal.SIGCONT, False)):
        job.send_signal(number)
        wait_until(lambda: (script.status() == psutil.STATUS_STOPPED) == is_stopped)  # noqa: B023
    job.kill()
    finish(job, -signal.SIGKILL)
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in everyone))
    assert cli_json("summary", tmp_path / "run")["job"]["state"] == "killed"


def test_if_steptrace_cannot_start_the_script_runs_and_one_message_says_why(tmp_path):
    (tmp_path / "job.py").write_text("import os; print(os.environ['PYTHONPATH'])")
    program = "import sys, steptrace.launch.process as p; p.VARIABLE = 'X'; from steptrace.cli.main import main; main()"
    done = python("-c", program, *RUN[2:], cwd=str(tmp_path), env={"PYTHONPATH": str(ROOT)})
    assert (done.out, done.err.count("\n")) == (f"{ROOT}\n", 1)
    assert done.err.startswith("steptrace: nothing is recorded, as steptrace could not start (KeyError")


def test_a_record_that_cannot_grow_still_says_how_and_when_the_job_ended(tmp_path):
    program = """
import steptrace.probe.owner as owner
from steptrace.model.job import Cause
for number in range(500):
    owner.running().note(Cause.CHECKPOINT, 0, str(number))
owner.running().wait()
"""
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))  # noqa: E731
    said = finish(launch(tmp_path, program, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})).err
    summary = cli_json("summary", tmp_path / "run")
    assert (summary["job"]["state"], "the job's record is cut short" in said) == ("finished", True)
    assert any("could not be written after" in each for each in summary["warnings"])
