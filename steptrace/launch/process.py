"""Starts the script's own Python, with steptrace armed inside it."""

import json
import os
import subprocess
import sys
from typing import List

from steptrace.capture.schedule import Schedule
from steptrace.errors import InputError
from steptrace.launch import startup
from steptrace.launch.hook_building import build_hooks
from steptrace.launch.settings import VARIABLE, LaunchSettings
from steptrace.store.storage import Storage


def run_script(program: List[str], settings: LaunchSettings) -> int:
    """`program` is what follows `python` on a command line. Mistakes are refused before the script starts."""
    environment = dict(os.environ)
    steps = None if settings.steps is None else Schedule(settings.steps)
    folders = [settings.output_dir or settings.default_dir]
    if settings.gin_files or settings.gin_params:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        try:
            from steptrace.hooks.runtime.hook_state import state_of
        except ImportError as error:
            raise InputError(str(error)) from None
        folders = list(filter(None, (state_of(hook).settings.output_dir for hook in build_hooks(settings, steps))))
    for folder in folders:
        if "://" not in folder:
            Storage().check_writable(folder)
    environment[VARIABLE] = json.dumps(settings._asdict())
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [os.path.dirname(startup.__file__), settings.python_path]))
    command = [sys.executable, *program]
    if os.name == "nt":
        return subprocess.call(command, env=environment)
    # The script becomes this very process, so its pid, signals, streams and exit code are its own.
    os.execve(sys.executable, command, environment)
