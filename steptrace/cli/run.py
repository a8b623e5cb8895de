"""Runs a script or any command unchanged, and traces it and its children. Options go before it."""

import argparse
import os
import time

from steptrace import system
from steptrace.cli import program
from steptrace.cli.common import positive
from steptrace.errors import InputError
from steptrace.formats.files.storage import folder_name
from steptrace.launch.process import run_command, run_tuned
from steptrace.launch.settings import LaunchSettings
from steptrace.record import layout

DEFAULT_FOLDER = "steptrace-run"
parse = program.split


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "steptrace run [options] (SCRIPT | -m MODULE | COMMAND) [ARGS...]"
    parser.add_argument(
        "--steps", help="a schedule, like 1,99,every:1000,signal (default: auto, three steps after the warm-up)"
    )
    parser.add_argument("--output_dir", help=f"the run folder (default: {DEFAULT_FOLDER})")
    parser.add_argument(
        "--stop_after", type=positive(int), metavar="N", help="end the script once N steps are measured"
    )
    parser.add_argument("--placement", metavar="PLACED.meta", help="run the ops where `place` put them")
    parser.add_argument(
        "--gin_file",
        action="append",
        default=[],
        help="configures the hooks, or applies what `tune` found; may be repeated",
    )
    parser.add_argument("--gin_param", action="append", default=[], help="one gin binding; may be repeated")
    parser.add_argument("--no_profile", action="store_true", help="only apply what `tune` found, and record nothing")


def run(options: argparse.Namespace) -> int:
    script, started = options.program[0], time.time() - system.age_secs()
    command = program.command_for(options.program)
    if options.no_profile:
        for name in ("steps", "output_dir", "stop_after", "placement", "gin_param"):
            if getattr(options, name):
                raise InputError(f"--no_profile records nothing, so it cannot go with --{name}.")
        return run_tuned(command, options.gin_file)
    settings = LaunchSettings(
        started=started,
        job=layout.new_job_name(started),
        launcher=os.getpid(),
        steps=options.steps,
        output_dir=options.output_dir and folder_name(options.output_dir),
        default_dir=folder_name(DEFAULT_FOLDER),
        gin_files=[os.path.abspath(name) if os.path.exists(name) else name for name in options.gin_file],
        gin_params=options.gin_param,
        script_folder=os.path.dirname(os.path.realpath(script)) if os.path.exists(script) else os.getcwd(),
        stop_after=options.stop_after,
        placement=options.placement,
    )
    return run_command(command, settings)
