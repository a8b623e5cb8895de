"""Says where a job's time and memory went, and what bounds it."""

import argparse
import sys

from steptrace import garbage
from steptrace.analysis.summary import summarize
from steptrace.cli import common
from steptrace.cli.opening import open_steps
from steptrace.views import summary_view

_ROWS = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_path(parser)
    parser.add_argument(
        "--all", action="store_true", help="print every table: loops, input, ops, lines, layers, memory"
    )
    parser.add_argument("--top", type=common.positive(int), help=f"like --all, with so many rows (default: {_ROWS})")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the result as JSON")
    output.add_argument("--csv", action="store_true", help="print one row for each step and op type")


def run(options: argparse.Namespace) -> None:
    is_brief = not (options.json or options.all or options.top)
    with garbage.collection_paused():
        recording, steps = open_steps(options)
        shows_lines = not options.csv and (not is_brief or bool(recording.loops))
        summary = summarize(recording, steps, with_layers=shows_lines, is_brief=is_brief)
        if options.csv:
            sys.stdout.writelines(summary_view.csv(summary))
        elif is_brief:
            common.emit(options, summary, lambda: summary_view.brief(summary))
        else:
            common.emit(options, summary, lambda: summary_view.page(summary, options.top or _ROWS))
        if options.owns_process:
            garbage.abandon(recording, summary)
