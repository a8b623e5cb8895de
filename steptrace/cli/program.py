"""The script or command and its arguments, for the commands that run one."""

import argparse
import os
import shutil
import sys
from typing import List

from steptrace.errors import InputError


def split(parser: argparse.ArgumentParser, arguments: List[str]) -> argparse.Namespace:
    """By hand, so that argparse never sees, and so never reorders or swallows, the script's arguments."""
    switches = {name for action in parser._actions if action.nargs == 0 for name in action.option_strings}
    end = 0
    while end < len(arguments) and arguments[end].startswith("-") and arguments[end] not in ("-m", "--"):
        end += 1 if "=" in arguments[end] or arguments[end] in switches else 2
    options = parser.parse_args(arguments[:end])
    options.program = arguments[end + (arguments[end : end + 1] == ["--"]) :]
    if options.program in ([], ["-m"]):
        parser.error("name a script, or a module with -m")
    return options


def parse(parser: argparse.ArgumentParser, arguments: List[str]) -> argparse.Namespace:
    """For what this Python can run."""
    options = split(parser, arguments)
    if options.program[0] != "-m" and not os.path.exists(options.program[0]):
        raise InputError(f"{options.program[0]}: no such script.")
    return options


def command_for(program: List[str]) -> List[str]:
    """A Python script runs on this Python, whatever its first line says. Anything else runs as a shell would run it."""
    name, is_file = program[0], os.path.isfile(program[0]) and os.access(program[0], os.R_OK)
    start = b""
    if is_file:
        with open(name, "rb") as file:
            start = file.readline(256)
    if name == "-m" or (is_file and (name.endswith(".py") or (start.startswith(b"#!") and b"python" in start))):
        return [sys.executable, *program]
    if start.startswith(b"#!"):  # It need not be executable.
        program = [*os.fsdecode(start[2:]).strip().split(None, 1), *program]
    elif is_file and name.endswith((".sh", ".bash")):
        program = ["bash", *program]
    elif os.path.exists(name) and not (b"\0" in start and os.access(name, os.X_OK)) and not shutil.which(name):
        return [sys.executable, *program]  # A folder, an archive, or a script with another name.
    found = os.path.abspath(name) if is_file and program[0] == name else shutil.which(program[0])
    if found is None:
        raise InputError(f"{program[0]}: no such script or command.")
    return [found, *program[1:]]
