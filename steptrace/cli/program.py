"""The script and its arguments, for the commands that run one."""

import argparse
import os
from typing import List

from steptrace.errors import InputError


def parse(parser: argparse.ArgumentParser, arguments: List[str]) -> argparse.Namespace:
    """Splits by hand, so that argparse never sees, and so never reorders or swallows, the script's arguments."""
    switches = {name for action in parser._actions if action.nargs == 0 for name in action.option_strings}
    end = 0
    while end < len(arguments) and arguments[end].startswith("-") and arguments[end] not in ("-m", "--"):
        end += 1 if "=" in arguments[end] or arguments[end] in switches else 2
    options = parser.parse_args(arguments[:end])
    options.program = arguments[end + (arguments[end : end + 1] == ["--"]) :]
    if options.program in ([], ["-m"]):
        parser.error("name a script, or a module with -m")
    if options.program[0] != "-m" and not os.path.exists(options.program[0]):
        raise InputError(f"{options.program[0]}: no such script.")
    return options
