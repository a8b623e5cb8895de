"""Runs the working copy against another version: is the job faster, and does it learn the same? Options go first."""

import argparse
import os
import sys
import tempfile
import time

from steptrace.cli import common, program
from steptrace.launch.trials import ScriptTrainer
from steptrace.tuning import versions
from steptrace.tuning.course import Course, Plan
from steptrace.tuning.sameness import Same
from steptrace.tuning.verification import Side, Verifier
from steptrace.views import terminal, verify_view

_PATIENCE = 2  # A trial that takes this many budgets has hung.
_LEAST_PATIENCE_SECS = 120
parse = program.parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "steptrace verify [options] (SCRIPT | -m MODULE) [ARGS...]"
    parser.add_argument("--against", default="HEAD", metavar="REV", help="a git revision or a folder (default: HEAD)")
    parser.add_argument(
        "--budget", type=common.positive(float), default=120, help="the seconds to spend (default: 120)"
    )
    common.add_json(parser)


def run(options: argparse.Namespace) -> int:
    script, began = None if options.program[0] == "-m" else options.program[0], time.monotonic()
    names = {Side.OLD: options.against, Side.NEW: "the working copy"}
    limit_secs = max(_PATIENCE * options.budget, _LEAST_PATIENCE_SECS)
    with common.ending_as_for_ctrl_c(), tempfile.TemporaryDirectory(prefix="steptrace-version-") as scratch:
        files = versions.of(options.against, script, scratch)
        trainer = ScriptTrainer(options.program, can_allow=False)
        notice = verify_view.notice(options.against, list(map(os.path.relpath, files)))
        terminal.show([notice, *verify_view.without_gpus(trainer.gpus_hidden())], sys.stderr)

        def trial(side: Side, plan: Plan) -> Course:
            course = trainer.follow(names[side], files if side == Side.OLD else {}, plan, limit_secs)
            terminal.show(
                [verify_view.progress(time.monotonic() - began, options.budget, names[side], plan, course)], sys.stderr
            )
            return course

        diff = versions.diff_to_show(files)  # Now, as the user may go on editing.
        result = Verifier(trial).verify(options.budget)
        result.diff = diff
    common.emit(options, result, lambda: verify_view.page(result))
    return int(result.same == Same.DIFFERENT or result.slower)
