"""Stands where the script would, until it has ended: only a parent is told how, and can give a verdict afterwards.

It is run as a file with no site packages. The script gets every signal that this process gets, once, and this process
ends as the script did.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from typing import Any, Callable, Dict, List, NoReturn, Optional

_SPREAD_SECS = 0.02  # A scheduler signals a job's processes one after another.
_LOOK_SECS = 0.1
_PATIENCE_SECS = 15  # For the scribe, after somebody has wanted the job gone.


def become(command: List[str], environment: Dict[str, str]) -> NoReturn:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By Python. A shell would inherit that.
        signal.signal(ignored, signal.SIG_DFL)
    os.execve(command[0], command, environment)


def main(arguments: List[str], environment: Dict[str, str]) -> int:
    """The arguments are how to start the scribe, as JSON, and the script's command."""
    settings, command = json.loads(arguments[0]), arguments[1:]
    ours, theirs = socket.socketpair()
    with theirs:
        scribe = _start_scribe(settings, theirs, environment)
    ours.set_inheritable(True)

    def environment_of(pid: int) -> Dict[str, str]:
        """Only that process may take the socket. 0: whichever Python is first."""
        return {**environment, settings["variable"]: f"{ours.fileno()} {pid}"}

    if os.name == "nt":  # Its console sends Ctrl-C to both.
        script = subprocess.Popen(command, env=environment_of(0), close_fds=False)
        _introduce(script.pid, scribe)
        ours.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        code = script.wait()
    else:
        code = _supervise(command, environment_of, ours, scribe)
    try:
        if scribe:
            scribe.communicate(b"%d\n" % code, _PATIENCE_SECS if code < 0 else None)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        pass  # It finishes by itself.
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The script's is the one that is wanted.
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    return 128 - code if code < 0 else code  # A container's first process outlives any signal of its own.


def _start_scribe(
    settings: Any, end: socket.socket, environment: Dict[str, str]
) -> "Optional[subprocess.Popen[bytes]]":
    end.set_inheritable(True)
    keeping: Any = {"close_fds": False} if os.name == "nt" else {"pass_fds": [end.fileno()], "start_new_session": True}
    command, variables = (
        [*settings["command"], str(end.fileno()), settings["launch"]],
        {**environment, **settings["changes"]},
    )
    try:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, env=variables, **keeping)
    except OSError:
        return None  # The script's side finds the socket closed, and says so.


def _introduce(script: int, scribe: Any) -> None:
    with contextlib.suppress(OSError):
        if scribe:
            os.write(scribe.stdin.fileno(), f"{script} {time.time()}\n".encode())


def _supervise(
    command: List[str], environment_of: Callable[[int], Dict[str, str]], end: socket.socket, scribe: Any
) -> int:
    """Returns the script's exit code, which is negative for a signal."""
    stops = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGSTOP, signal.SIGKILL}
    passed = {*range(1, 32), *range(getattr(signal, "SIGRTMIN", 32), signal.NSIG)} - stops
    mask, children = signal.pthread_sigmask(signal.SIG_BLOCK, passed), signal.signal(signal.SIGCHLD, lambda *_: None)
    script = os.fork()
    if not script:
        signal.signal(signal.SIGCHLD, children)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            become(command, environment_of(os.getpid()))
        except OSError as error:
            os.write(2, f"steptrace: {command[0]}: cannot be run ({error.strerror}).\n".encode(errors="replace"))
            os._exit(2)
    end.close()
    _introduce(script, scribe)
    line, witnesss_line = socket.socketpair()
    witness = os.fork()
    if not witness:
        for each in filter(None, (line, scribe and scribe.stdin)):
            each.close()
        _witness(witnesss_line, script)
    witnesss_line.close()
    while True:
        number = signal.sigwait(passed)
        pid, status = os.waitpid(script, os.WNOHANG)
        if pid:
            break
        if number != signal.SIGCHLD and not _reached_everyone(line, number):
            os.kill(script, number)
    os.kill(witness, signal.SIGKILL)
    os.waitpid(witness, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _reached_everyone(line: socket.socket, number: int) -> bool:
    """A signal to the whole group, as from a terminal or a scheduler, has reached the script without help."""
    time.sleep(_SPREAD_SECS)
    try:
        line.sendall(bytes([number]))
        return line.recv(1) == b"y"
    except OSError:
        return False


def _witness(line: socket.socket, script: int) -> None:
    """It says which signals it got too, and passes on the two that the supervisor cannot: SIGSTOP and SIGKILL."""
    supervisor, was_stopped = os.getppid(), False
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU])
        os.closerange(0, 3)
        line.settimeout(_LOOK_SECS)
        while True:
            try:
                asked = line.recv(1)
            except socket.timeout:
                is_stopped = _state_of(supervisor) == b"T"
                if is_stopped != was_stopped:
                    os.kill(script, signal.SIGSTOP if is_stopped else signal.SIGCONT)
                was_stopped = is_stopped
                continue
            if not asked:  # The supervisor was killed.
                os.kill(script, signal.SIGKILL)
                break
            line.sendall(b"y" if asked[0] in signal.sigpending() and signal.sigwait([asked[0]]) else b"n")
    finally:
        os._exit(0)


def _state_of(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0]
    except OSError:
        return b""


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], dict(os.environ)))
