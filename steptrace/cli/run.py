"""Runs a script unchanged, tracing its sessions. Options go before the script; what follows it is the script's."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from typing import List

from steptrace.cli import in_script, startup
from steptrace.errors import FolderError, InputError
from steptrace.schedule import Schedule

DEFAULT_FOLDER = "steptrace-run"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "steptrace run [options] (SCRIPT | -m MODULE) [ARGS...]"
    parser.add_argument("--steps", help="a schedule, like 1,99,every:1000,signal (default: 1,99)")
    parser.add_argument("--output_dir", help=f"the run folder (default: {DEFAULT_FOLDER})")
    parser.add_argument("--gin_file", action="append", default=[], help="configures the hooks; may be repeated")
    parser.add_argument("--gin_param", action="append", default=[], help="one gin binding; may be repeated")


def parse(parser: argparse.ArgumentParser, arguments: List[str]) -> argparse.Namespace:
    """Splits by hand, so that argparse never sees, and so never reorders or swallows, the script's arguments."""
    end = 0
    while end < len(arguments) and arguments[end].startswith("-") and arguments[end] not in ("-m", "--"):
        end += 1 if "=" in arguments[end] else 2
    options = parser.parse_args(arguments[:end])
    options.program = arguments[end + (arguments[end : end + 1] == ["--"]) :]
    if options.program in ([], ["-m"]):
        parser.error("name a script, or a module with -m")
    return options


def _check_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FolderError(f"{folder}: cannot write traces there ({error.strerror}). Choose another folder.") from None


def _absolute(path: str) -> str:
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))


def run(options: argparse.Namespace) -> int:
    if options.program[0] != "-m" and not os.path.exists(options.program[0]):
        raise InputError(f"{options.program[0]}: no such script.")
    if options.steps is not None:
        Schedule(options.steps)
    settings = {
        "steps": options.steps,
        "output_dir": options.output_dir and _absolute(options.output_dir),
        "default_dir": _absolute(DEFAULT_FOLDER),
        "gin_files": [_absolute(name) if os.path.exists(name) else name for name in options.gin_file],
        "gin_params": options.gin_param,
        "python_path": os.environ.get("PYTHONPATH"),
    }
    environment = dict(os.environ)
    folders = [settings["output_dir"] or settings["default_dir"]]
    if options.gin_file or options.gin_param:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        try:
            folders = [hook._request.output_dir for hook in in_script.build_hooks(settings)]
        except ImportError as error:
            raise InputError(str(error)) from None
    for folder in folders:
        if "://" not in folder:
            _check_folder(folder)
    environment["STEPTRACE_RUN"] = json.dumps(settings)
    environment["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.path.dirname(startup.__file__), settings["python_path"]])
    )
    command = [sys.executable, *options.program]
    if os.name == "nt":
        return subprocess.call(command, env=environment)
    # The script becomes this very process, so its pid, signals, streams and exit code are its own.
    os.execve(sys.executable, command, environment)
