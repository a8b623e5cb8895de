"""Runs a script unchanged, tracing its sessions. Options go before the script; what follows it is the script's."""

import argparse
import os
import time

from steptrace import system
from steptrace.cli import program
from steptrace.cli.common import positive
from steptrace.formats.files.storage import folder_name
from steptrace.launch.process import run_script
from steptrace.launch.settings import LaunchSettings

DEFAULT_FOLDER = "steptrace-run"
parse = program.parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "steptrace run [options] (SCRIPT | -m MODULE) [ARGS...]"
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


def run(options: argparse.Namespace) -> int:
    script = options.program[0]
    settings = LaunchSettings(
        started=time.time() - system.age_secs(),
        steps=options.steps,
        output_dir=options.output_dir and folder_name(options.output_dir),
        default_dir=folder_name(DEFAULT_FOLDER),
        gin_files=[os.path.abspath(name) if os.path.exists(name) else name for name in options.gin_file],
        gin_params=options.gin_param,
        script_folder=os.getcwd() if script == "-m" else os.path.dirname(os.path.realpath(script)),
        stop_after=options.stop_after,
        placement=options.placement,
    )
    return run_script(options.program, settings)
