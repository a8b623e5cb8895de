"""Finds the command, runs it, and turns errors into one message and an exit code."""

import argparse
import contextlib
import gc
import importlib
import os
import sys
from typing import List, NoReturn, Optional, TextIO, cast

from steptrace import garbage
from steptrace.cli.output import GuardedOutput
from steptrace.errors import InputError, SteptraceError, describe_exception, unknown
from steptrace.formats.files import inputs
from steptrace.version import __version__

OWN_FAULT_CODE = 3  # 1 is a failed gate, and 2 is bad input.
# A command's module is loaded only when it runs, so that each starts fast.
COMMANDS = {
    "summary": "where the time and memory went, and a verdict",
    "report": "one self-contained HTML page",
    "diff": "what changed between two runs, beyond noise",
    "convert": "from one trace format to another",
    "profile": "parameters, FLOPs, time and memory by scope, op, graph or source line",
    "shell": "the same views, at a prompt that takes tfprof's syntax",
    "advise": "ranked findings, each with a fix",
    "status": "what a job is doing now, or was doing when last seen",
    "checkpoint": "a checkpoint's tensors, or how two checkpoints differ",
    "run": "traces an unmodified script or command, and its children",
    "tune": "edits and settings that make a job faster, proved by trials",
    "verify": "whether an edit makes the job faster, and whether it learns the same",
    "memory": "what fills memory, and the largest batch that fits",
    "simulate": "the predicted step time, with what-ifs",
    "place": "places a graph on a cluster's devices",
    "order": "makes one op wait for another",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _usage() -> str:
    listed = "".join(f"  {name:<12}{purpose}\n" for name, purpose in COMMANDS.items())
    return f"usage: steptrace COMMAND ...\n\nProfiles TensorFlow training.\n\n{listed}\nEach command takes --help."


def _dispatch(arguments: List[str], owns_process: bool = False) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_usage(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    if arguments[0] == "--version":
        print(f"steptrace {__version__}")
        return 0
    if arguments[0] not in COMMANDS:
        raise unknown("command", arguments[0], COMMANDS)
    with garbage.collection_paused():
        command = importlib.import_module(f"steptrace.cli.{arguments[0]}")
        if owns_process:
            gc.freeze()  # Modules live until exit, so no collection need look at them.
    parser = _Parser(prog=f"steptrace {arguments[0]}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    parser.set_defaults(owns_process=owns_process)
    parse = getattr(command, "parse", argparse.ArgumentParser.parse_args)
    return int(command.run(parse(parser, arguments[1:])) or 0)


def main(arguments: Optional[List[str]] = None) -> int:
    owns_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:
        return _run_script(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # An op's name may not fit the terminal's encoding.
    try:
        with contextlib.redirect_stdout(cast(TextIO, GuardedOutput(sys.stdout))), inputs.noting():
            try:
                return _dispatch(arguments, owns_process)
            finally:
                sys.stdout.flush()
    except SteptraceError as error:
        return _refuse(error)
    except BrokenPipeError:
        return 0  # The output was a named pipe, whose reader has had enough.
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        return _report_own_fault(error)


def _run_script(arguments: List[str]) -> int:
    """Ctrl-C, a broken pipe and the output streams are the script's own business."""
    try:
        return _dispatch(arguments)
    except SteptraceError as error:
        return _refuse(error)
    except Exception as error:
        return _report_own_fault(error)


def _report_own_fault(error: Exception) -> int:
    if os.environ.get("STEPTRACE_TRACEBACK"):
        raise error
    if isinstance(error, OSError):  # The system's doing, such as a full disk.
        return _refuse(SteptraceError(f"{error.filename or 'a read or write failed'}: {error.strerror or error}."))
    _refuse(
        SteptraceError(
            f"internal error: {describe_exception(error).splitlines()[0][:300]}. This is a fault in steptrace, "
            "not in your input. Please report it; STEPTRACE_TRACEBACK=1 shows where it happened."
        )
    )
    return OWN_FAULT_CODE


def _refuse(error: SteptraceError) -> int:
    message = "".join(character if character.isprintable() or character == "\n" else "?" for character in str(error))
    with contextlib.suppress(OSError, AttributeError):  # Standard error may be full or closed too.
        sys.stderr.write(f"steptrace: {message}\n")
    return 2
