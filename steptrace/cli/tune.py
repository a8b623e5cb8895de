"""Makes a job faster with edits and settings, and proves it by trials. Options go before the script."""

import argparse
import itertools
import os
import pathlib
import sys
from typing import Dict, List, Set

from steptrace.cli import common, program
from steptrace.errors import InputError, unknown
from steptrace.launch.trials import ScriptTrainer
from steptrace.record import results
from steptrace.remedies.remedy import Change
from steptrace.tuning.searching.own_parameters import Varied
from steptrace.tuning.searching.result import Conclusion, Tuning
from steptrace.tuning.searching.search import Tuner
from steptrace.views import json_view, terminal, tuning_view

_INTERRUPTED_CODE = 130
_RISKS = (Change.OUTPUTS, Change.NUMBERS, Change.ORDER)
_NETWORK, _SIDE_EFFECTS = "network", "side_effects"
parse = program.parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "steptrace tune [options] (SCRIPT | -m MODULE) [ARGS...]"
    parser.add_argument(
        "--budget", type=common.positive(float), default=300, help="the most seconds to spend (default: 300)"
    )
    parser.add_argument(
        "-o",
        "--output",
        default="tuned.gin",
        help="the gin file to write, with the patch beside it (default: tuned.gin)",
    )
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
        metavar="outputs,numbers,order,network,side_effects",
        help="outputs, numbers, order: also try what can change the reports and checkpoints, the numbers, "
        "or the order of examples. "
        "network: trials may use it. side_effects: trials also change your real files",
    )
    common.add_json(parser)


def _allowed(texts: List[str]) -> Set[str]:
    known = [*(risk.value for risk in _RISKS), _NETWORK, _SIDE_EFFECTS]
    words = {word.strip() for text in texts for word in text.split(",")}
    for word in words.difference(known):
        raise unknown("--allow value", word, known)
    return words


def run(options: argparse.Namespace) -> int:
    varied, allowed = list(map(Varied.parse, options.vary)), _allowed(options.allow)
    log, patch = (os.path.splitext(options.output)[0] + ending for ending in (".trials.json", ".patch"))
    if patch == options.output:
        raise InputError(f"-o names the gin file, and the patch goes beside it. Try -o {patch[:-5]}gin.")
    inputs = [part for argument in options.program for part in (argument, argument.partition("=")[2])]
    for path in (options.output, log, patch):
        results.check_target(path, inputs)

    def on_trial(result: Tuning) -> None:
        results.save(log, json_view.dumps(result))
        terminal.show([tuning_view.progress(result, options.budget)], sys.stderr)

    isolated, network = _SIDE_EFFECTS not in allowed, _NETWORK in allowed
    with common.ending_as_for_ctrl_c(), ScriptTrainer(options.program, isolated, network) as trainer:
        terminal.show(tuning_view.notice(isolated, network, trainer.has_network, trainer.gpus_hidden()), sys.stderr)
        tuner = Tuner(trainer, options.program, varied, [risk for risk in _RISKS if risk in allowed], on_trial)
        try:
            tuner.run(options.budget)
        except KeyboardInterrupt:
            if not tuner.result.trials:
                raise
    result, is_whole = tuner.result, tuner.result.conclusion != Conclusion.INTERRUPTED
    earlier = save(result, options.program, options.output, patch) if is_whole else {}
    results.save(log, json_view.dumps(result))
    common.emit(options, result, lambda: tuning_view.page(result, options.program, options.output, log, earlier))
    return 0 if is_whole else _INTERRUPTED_CODE


def save(result: Tuning, program: List[str], output: str, patch: str) -> Dict[str, str]:
    """Returns where each file that had one of those names is now."""
    result.patch = patch if result.improved and result.best.edits else None
    result.diff = result.best.patch.diff_to_show() if result.patch else []
    contents = {
        patch: result.best.patch.diff() if result.patch else b"",
        output: tuning_view.gin_file(result, program).encode() if result.settings else b"",
    }
    earlier = {path: path for path in contents if os.path.isfile(path)}
    for path in filter(contents.get, contents):
        if path in earlier:
            stem, extension = os.path.splitext(path)
            names = (f"{stem}.earlier-{number}{extension}" for number in itertools.count(1))
            earlier[path] = next(itertools.filterfalse(os.path.lexists, names))
            results.save(earlier[path], pathlib.Path(path).read_bytes())
        results.save(path, contents[path])
    return earlier
