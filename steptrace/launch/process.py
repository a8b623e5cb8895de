"""Starts the script's own Python, with steptrace armed inside it."""

import json
import os
import sys
from typing import Dict, List

from steptrace.capture.schedule import Schedule
from steptrace.errors import InputError
from steptrace.formats.files import storage
from steptrace.launch import startup, supervisor
from steptrace.launch.hook_building import configure
from steptrace.launch.settings import SOCKET_VARIABLE, VARIABLE, LaunchSettings
from steptrace.record import channel
from steptrace.record.manifest import check_folder
from steptrace.tuning.settings import Settings


def armed_environment(environment: Dict[str, str], settings: LaunchSettings) -> Dict[str, str]:
    """The script's own PYTHONPATH follows the first entry, and is put back before the script starts."""
    theirs = [environment["PYTHONPATH"]] if environment.get("PYTHONPATH") else []
    path = os.pathsep.join([os.path.dirname(os.path.abspath(startup.__file__)), *theirs])
    return {**environment, VARIABLE: json.dumps(settings._asdict()), "PYTHONPATH": path}


def run_script(program: List[str], settings: LaunchSettings) -> int:
    """`program` is what follows `python` on a command line. Mistakes are refused before the script starts."""
    environment, tuned = dict(os.environ), Settings()
    steps = None if settings.steps is None else Schedule(settings.steps)
    folders = [settings.output_dir or settings.default_dir]
    if settings.gin_files or settings.gin_params:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        try:
            from steptrace.hooks.runtime.hook_state import state_of
        except ImportError as error:
            raise InputError(str(error)) from None
        hooks, tuned, placement = configure(settings, steps)
        settings = settings._replace(placement=placement)
        folders = list(filter(None, (state_of(hook).settings.output_dir for hook in hooks)))
    if settings.placement:
        from steptrace.planning import plan_file
        from steptrace.record.reader import open_path

        plan_file.nodes_in(open_path(settings.placement).context.graph, settings.placement)
        settings = settings._replace(placement=storage.folder_name(settings.placement))
    settings = settings._replace(local_folders=[folder for folder in folders if not storage.is_remote(folder)])
    for folder in settings.local_folders:
        check_folder(folder)
    if tuned.changes():
        print(f"steptrace: running with {tuned}.", file=sys.stderr, flush=True)
    environment = armed_environment(tuned.variables(environment), settings._replace(tuned=tuned.changes()))
    scribe = {"command": channel.scribe_command(), "changes": channel.SCRIBE_VARIABLES, "variable": SOCKET_VARIABLE}
    arguments = [json.dumps(scribe), sys.executable, *tuned.program(program)]
    if os.name == "nt":
        return supervisor.main(arguments, environment)
    # A fresh Python, since this one may have loaded TensorFlow and its threads, and would stay as long as the job.
    os.execve(sys.executable, [sys.executable, "-I", "-S", supervisor.__file__, *arguments], environment)
