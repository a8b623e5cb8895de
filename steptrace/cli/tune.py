"""Runs short trials of an unedited script, and finds its fastest settings. Options go before the script."""

import argparse
import os
import signal
import sys
import tempfile
from typing import List

from steptrace.cli import common, program
from steptrace.errors import unknown
from steptrace.launch.trials import ScriptTrainer
from steptrace.store import storage
from steptrace.tuning.moves import Risk
from steptrace.tuning.own_parameters import Varied
from steptrace.tuning.search import Conclusion, Tuner, Tuning
from steptrace.views import json_view, terminal, tuning_view

_INTERRUPTED_CODE = 130
parse = program.parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "steptrace tune [options] (SCRIPT | -m MODULE) [ARGS...]"
    parser.add_argument(
        "--budget", type=common.positive(float), default=120, help="the most seconds to spend (default: 120)"
    )
    parser.add_argument("-o", "--output", default="tuned.gin", help="the gin file to write (default: tuned.gin)")
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="also try these values of one of the script's flags or gin parameters, as in --vary=--batch_size=32,64",
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="numbers,order",
        help="also try settings that can change the numbers, or the order of examples",
    )
    common.add_json(parser)


def _risks(texts: List[str]) -> List[Risk]:
    known = {risk.value: risk for risk in Risk}
    words = [word.strip() for text in texts for word in text.split(",")]
    for word in set(words) - set(known):
        raise unknown("--allow value", word, known)
    return [known[word] for word in words]


def run(options: argparse.Namespace) -> int:
    varied, allowed = list(map(Varied.parse, options.vary)), _risks(options.allow)
    log = f"{os.path.splitext(options.output)[0]}.trials.json"
    inputs = [part for argument in options.program for part in (argument, argument.partition("=")[2])]
    for path in (options.output, log):
        storage.check_target(path, inputs)

    def on_trial(result: Tuning) -> None:
        storage.save(log, json_view.dumps(result))
        terminal.show([tuning_view.progress(result, options.budget)], sys.stderr)

    terminal.show([tuning_view.NOTICE], sys.stderr)
    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no trial outlives this.
    with tempfile.TemporaryDirectory(prefix="steptrace-tune-") as scratch:
        tuner = Tuner(ScriptTrainer(options.program, scratch), options.program, varied, allowed, on_trial)
        try:
            tuner.run(options.budget)
        except KeyboardInterrupt:
            if not tuner.result.trials:
                raise
        finally:
            signal.signal(signal.SIGTERM, usual_handler)
    result, is_whole = tuner.result, tuner.result.conclusion != Conclusion.INTERRUPTED
    storage.save(log, json_view.dumps(result))
    if is_whole:
        storage.save(options.output, tuning_view.gin_file(result, options.program))
    common.emit(options, result, lambda: tuning_view.page(result, options.program, options.output, log))
    return 0 if is_whole else _INTERRUPTED_CODE
