"""A prompt for the profile views that takes tfprof's syntax, as in: scope -max_depth 3 -select params"""

import argparse
import dataclasses
import os
import shlex
import sys
from typing import Dict, Iterator, List

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from steptrace.analysis.tfprof import options as profile_options
from steptrace.analysis.tfprof.options import NAMES, VIEWS, Options
from steptrace.api import Profiler
from steptrace.cli import profile
from steptrace.errors import InputError, SteptraceError, unknown
from steptrace.views import advice_view, terminal

_COMMANDS = {
    "scope": "ops by name scope",
    "op": "ops by type",
    "graph": "ops by data flow, from the outputs back",
    "code": "ops by the source line that made them",
    "layer": "layers, each with its gradients and updates",
    "advise": "ranked findings",
    "set": "keeps options for later commands; alone, lists them",
    "help": "this text",
    "exit": "leaves",
}
_VALUES = {"-select": profile_options.COLUMNS, "-order_by": profile_options.ORDERS, "-output": profile_options.OUTPUTS}
add_arguments = profile.add_inputs


class ShellCompleter(Completer):
    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        *before, word = document.text_before_cursor.lstrip().split(" ")
        word = word.rpartition(",")[2]
        choices = _VALUES.get(before[-1], [f"-{name}" for name in NAMES]) if before else list(_COMMANDS)
        return (Completion(choice, -len(word)) for choice in choices if choice.startswith(word))


def _words(line: str) -> List[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # Backslashes belong to the regexes.
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(f"cannot read that line: {error}.") from None


def _options_in(words: List[str]) -> Dict[str, str]:
    given = {}
    while words:
        word = words.pop(0)
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or name not in NAMES:
            raise unknown("option", word, [f"-{each}" for each in NAMES])
        stands_alone = name == "account_displayed_op_only" and (not words or words[0].startswith("-"))
        if not (equals or stands_alone or words):
            raise InputError(f"{word} needs a value.")
        given[name] = value if equals or stands_alone else words.pop(0)
    return given


def _execute(profiler: Profiler, kept: Options, words: List[str]) -> Options:
    """Returns the options that hold from now on."""
    command = words[0]
    if command not in _COMMANDS:
        raise unknown("command", command, _COMMANDS)
    options = kept if command == "help" else kept.updated(_options_in(words[1:]))
    if command in VIEWS:
        profiler.profile(command, dataclasses.asdict(options))
    elif command == "advise":
        terminal.show(advice_view.page(profiler.advise()))
    elif command == "help":
        print("".join(f"{name:<8}{purpose}\n" for name, purpose in _COMMANDS.items()))
        print("Options: " + " ".join(f"-{name}" for name in NAMES))
        print("".join(f"{name} takes: {', '.join(values)}\n" for name, values in _VALUES.items()), end="")
    else:
        for name, value in dataclasses.asdict(options).items():
            print(f"-{name:<28}{','.join(value) if isinstance(value, tuple) else value}")
        return options
    return kept


def _history() -> History:
    folder = os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "steptrace")
    try:
        os.makedirs(folder, exist_ok=True)
        open(os.path.join(folder, "shell_history"), "a").close()
    except OSError:
        return InMemoryHistory()
    return FileHistory(os.path.join(folder, "shell_history"))


def _typed_lines() -> Iterator[str]:
    print("Type help for the commands, and Tab to complete.")
    session: "PromptSession[str]" = PromptSession(
        "steptrace> ", history=_history(), completer=ShellCompleter(), complete_while_typing=False
    )
    while True:
        try:
            yield session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def run(options: argparse.Namespace) -> int:
    """From a pipe, every line is tried, and the exit code says whether any failed."""
    kept, profiler = Options().updated(profile.given_options(options)), profile.open_profiler(options)
    failed = False
    for line in _typed_lines() if sys.stdin.isatty() else sys.stdin:
        try:
            words = _words(line)
            if words[:1] in (["exit"], ["quit"]):
                break
            kept = _execute(profiler, kept, words) if words else kept
        except SteptraceError as error:
            failed = True
            print(f"steptrace: {terminal.harmless(str(error))}", file=sys.stderr)
    return 2 if failed and not sys.stdin.isatty() else 0
