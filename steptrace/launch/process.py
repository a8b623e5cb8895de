"""Starts a command, with steptrace armed inside every Python that it runs."""

import json
import os
import subprocess
import sys
import time
from typing import Dict, List

from steptrace.capture.schedule import Schedule
from steptrace.errors import InputError
from steptrace.formats.files import storage
from steptrace.launch import startup, supervisor
from steptrace.launch.hook_building import configure
from steptrace.launch.settings import PREFIX_VARIABLE, SOCKET_VARIABLE, VARIABLE, LaunchSettings
from steptrace.record import channel, layout
from steptrace.record.manifest import check_folder
from steptrace.tuning.settings import Settings, settings_in


def armed_environment(environment: Dict[str, str], settings: LaunchSettings) -> Dict[str, str]:
    """The script's own PYTHONPATH follows the first entry."""
    ours = os.path.dirname(os.path.abspath(startup.__file__))
    theirs = environment["PYTHONPATH"].split(os.pathsep) if environment.get("PYTHONPATH") else []
    path = os.pathsep.join([ours, *(each for each in theirs if each != ours)])
    armed = {**environment, VARIABLE: json.dumps(settings._asdict()), "PYTHONPATH": path, PREFIX_VARIABLE: sys.prefix}
    is_alone = settings.trial_dir or settings.only_applies
    return {name: value for name, value in armed.items() if not (is_alone and name == PREFIX_VARIABLE)}


def run_tuned(command: List[str], gin_files: List[str]) -> int:
    """With no profile, which would take back a second or two of what the settings gain."""
    tuned = settings_in(gin_files)
    if not tuned:
        raise InputError("--no_profile only applies settings, so it needs a --gin_file that `steptrace tune` wrote.")
    settings, program = LaunchSettings(tuned=tuned.changes(), only_applies=True), tuned.program(command)
    environment = armed_environment(tuned.variables(dict(os.environ)), settings)
    print(f"steptrace: running with {tuned}.", file=sys.stderr, flush=True)
    if os.name == "nt":
        return subprocess.call(program, env=environment)
    supervisor.become(program, environment)


def run_command(command: List[str], settings: LaunchSettings) -> int:
    """Mistakes are refused before it starts."""
    environment, only_tuned = dict(os.environ), not settings.gin_params and settings_in(settings.gin_files)
    tuned = only_tuned or Settings()
    steps = None if settings.steps is None else Schedule(settings.steps)
    folders = [settings.output_dir or settings.default_dir]
    # Only TensorFlow knows the names of its passes.
    if (settings.gin_files or settings.gin_params) and (not only_tuned or tuned.rewrites):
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
    task = layout.Destination(layout.configured_task(), layout.TRAIN)
    homes = [task.folder(folder) for folder in settings.local_folders]
    launch = json.dumps(
        channel.Launch(settings.job, settings.started or time.time(), homes, command[0] == sys.executable)
    )
    scribe = {"command": channel.scribe_command(), "changes": channel.SCRIBE_VARIABLES, "variable": SOCKET_VARIABLE}
    arguments = [json.dumps({**scribe, "launch": launch}), *tuned.program(command)]
    if os.name == "nt":
        return supervisor.main(arguments, environment)
    # A fresh Python, since this one may have loaded TensorFlow and its threads, and would stay as long as the job.
    os.execve(sys.executable, [sys.executable, "-I", "-S", supervisor.__file__, *arguments], environment)
