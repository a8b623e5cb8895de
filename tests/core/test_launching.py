"""Under `steptrace run` a script gets its signals, and ends, as it does alone. None of this needs TensorFlow."""

import os
import pty
import resource
import signal
import sys
import venv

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
    (tmp_path / "job.py").write_text("print('trained')")
    program = "import steptrace.launch.settings as s, steptrace.cli.main as m\n"
    program += "s.LaunchSettings._asdict = lambda _: 7; m.main()"
    done = python("-c", program, *RUN[2:], cwd=str(tmp_path))
    assert (done.out, done.err.count("\n")) == ("trained\n", 1)
    assert done.err.startswith("steptrace: nothing is recorded, as steptrace could not start (TypeError")


def test_a_record_that_cannot_grow_still_says_how_and_when_the_job_ended(tmp_path):
    program = """
import steptrace.probe.owner as owner
from steptrace.model.activity import Activity
for number in range(500):
    owner.running().note(Activity.CHECKPOINT, 0, str(number))
owner.running().wait()
"""
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))  # noqa: E731
    said = finish(launch(tmp_path, program, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})).err
    summary = cli_json("summary", tmp_path / "run")
    assert (summary["job"]["state"], "the job's record is cut short" in said) == ("finished", True)
    assert any("could not be written after" in each for each in summary["warnings"])


@pytest.mark.parametrize(
    ("command", "text"),
    [
        (["job.sh"], "echo $1"),
        (["job"], "#!/usr/bin/env sh\necho $1"),
        (["job"], "#!/no/such/python\nimport sys; print(sys.argv[1])"),
        (["job"], "import sys; print(sys.argv[1])"),
        (["echo"], ""),
        ([sys.executable, "-u", "-c", "import sys; print(sys.argv[1])"], ""),
    ],
)
def test_any_command_is_run_and_recorded(tmp_path, command, text):
    (tmp_path / (command[0] if text else "unused")).write_text(text)
    done = python(*RUN[:-1], *command, "an argument", cwd=str(tmp_path))
    assert (done.out, done.err.count("nothing was traced")) == ("an argument\n", 1)
    assert cli_json("summary", tmp_path / "run")["job"]["state"] == "finished"


def test_a_command_that_is_not_there_is_refused(tmp_path):
    said = python(*RUN[:-1], "trian.py", cwd=str(tmp_path), code=2).err
    assert (said, list(tmp_path.iterdir())) == ("steptrace: trian.py: no such script or command.\n", [])


def test_a_child_that_does_not_train_loads_nothing_leaves_no_file_and_keeps_its_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWN = True")
    child = "import sys, sitecustomize as s; print(s.OWN, [n for n in sys.modules if n.startswith(('step', 'json'))])"
    (tmp_path / "job.sh").write_text(f'for n in 1 2 3; do {sys.executable} -c "{child}"; done; yes | head -1')
    done = python(*RUN[:-1], "job.sh", cwd=str(tmp_path), env={"PYTHONPATH": f"{ROOT}:{tmp_path}"})
    assert (done.out, done.err.count("\n")) == ("True []\n" * 3 + "y\n", 1)
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["steptrace-jobs"]


def test_a_python_that_lacks_steptrace_runs_as_it_always_did(tmp_path):
    venv.create(str(tmp_path / "other"))
    child = "import os, sys; print(len(os.listdir('/proc/self/task')), [type(each) for each in sys.meta_path])"
    command = [tmp_path / "other/bin/python", "-c", child]
    done = python(*RUN[:-1], "env", f"PYTHONPATH={ROOT}/steptrace/launch/startup", *command, cwd=str(tmp_path))
    assert done.out == python(*command[1:], python=command[0], env={"PYTHONPATH": ""}).out


def test_a_wait_for_a_pool_outside_any_loop_is_its_workers_line(tmp_path):
    program = """
import concurrent.futures, time
def parse(seconds):
    while time.thread_time() < seconds: sum(range(20_000))
with concurrent.futures.ProcessPoolExecutor(1) as pool:
    pool.submit(parse, 1).result()
"""
    finish(launch(tmp_path, program))
    (found,) = (each for each in cli_json("advise", tmp_path / "run")["findings"] if each["checker"] == "job_python")
    assert (found["source"], "in a child process" in found["evidence"]) == ("job.py:4", True)


def test_a_launcher_that_becomes_another_program_still_gets_its_childs_verdict(tmp_path):
    program = """
import os
from steptrace.probe import owner
from tests.records import MadeJob
child, probe = MadeJob(), owner.running()
child.loop()
child.steps(50, 0.01)
child.save(os.path.join(probe.children_folder, "child"))
probe.wait()
os.execv("/bin/sh", ["sh", "-c", "true"])
"""
    assert "Children that train at" in finish(launch(tmp_path, program)).err
