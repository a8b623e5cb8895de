"""Writes one HTML page that needs no network."""

import argparse
from typing import List, Optional

from steptrace.cli import common
from steptrace.cli.opening import open_steps
from steptrace.record.results import save
from steptrace.tuning import saved_results
from steptrace.views import report
from steptrace.views.page import Line, warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_path(parser)
    parser.add_argument("-o", "--output", default="report.html", help="the page to write (default: report.html)")
    parser.add_argument(
        "--proof",
        metavar="FILE",
        help="also show what tune or verify found: tuned.trials.json, or a file with the output of verify --json",
    )
    common.add_json(parser)


def run(options: argparse.Namespace) -> None:
    numbers: List[Optional[int]] = []
    said: List[str] = []
    if saved_results.is_one(options.path):
        page = report.render_alone(options.path, saved_results.read(options.path))
    else:
        proof = saved_results.read(options.proof) if options.proof else None
        recording, steps = open_steps(options)
        page = report.render(recording, steps, proof)
        numbers, said = [step.info.step for step in steps], recording.warnings
    save(options.output, page, [options.path, options.proof or options.path])
    result = {"output": options.output, "steps": numbers, "warnings": said}
    common.emit(options, result, lambda: [Line(f"Wrote {options.output}."), *warnings(said)])
