"""Reads gin files and bindings, with shipped files found by name and mistakes explained."""

import copy
import glob
import inspect
import logging
import os
import re
import tokenize
from typing import Any, Dict, Iterable, List, Optional, Sequence

import gin

import steptrace
from steptrace.errors import InputError, unknown
from steptrace.hooks.compat import tf
from steptrace.schedule import Steps

_SHIPPED = os.path.join(os.path.dirname(steptrace.__file__), "configs")
_HOOKS = [f"steptrace.hooks.{name}" for name in ("TraceHook", "CostModelHook", "ProfilerHook")]


def shipped(name: str) -> str:
    return os.path.join(_SHIPPED, f"{name}.gin")


def _find(name: str) -> str:
    for path in (name, f"{name}.gin", os.path.join(_SHIPPED, name), shipped(name)):
        if os.path.isfile(path):
            return path
    known = [os.path.basename(path)[: -len(".gin")] for path in glob.glob(os.path.join(glob.escape(_SHIPPED), "*.gin"))]
    raise unknown("gin file", name, known)


def parse(files: Iterable[str], bindings: Iterable[str]) -> None:
    """Later files and bindings win. An `include` may be relative to any of the files, or name a shipped one."""
    paths = [_find(name) for name in files]
    for folder in [*(os.path.dirname(os.path.abspath(path)) for path in paths[::-1]), _SHIPPED]:
        gin.add_config_file_search_path(folder)
    sources = [(gin.parse_config_file, path, path) for path in paths]
    for read, source, label in sources + [(gin.parse_config, text, f"--gin_param={text!r}") for text in bindings]:
        quiet = logging.root.manager.disable
        logging.disable(logging.ERROR)  # gin logs an error for each folder in which it looks in vain.
        try:
            read(source)
        except (
            ValueError,
            SyntaxError,
            KeyError,
            OSError,
            ImportError,
            tokenize.TokenError,
            tf.errors.OpError,
        ) as error:
            raise InputError(f"{label}: {_explained(error)}") from None
        finally:
            logging.disable(quiet)


def _explained(error: Exception) -> str:
    text = str(error)
    line = re.search(r"In file .*?line (\d+)", text, re.DOTALL)
    where = f"line {line[1]}: " if line else ""
    parameter = re.search(r"Configurable '([^']+)' doesn't have a parameter named '([^']+)'", text)
    configurable = re.search(r"No configurable matching (?:reference )?'@?([^'(]+)", text)
    if parameter:
        known = inspect.signature(gin.get_configurable(parameter[1])).parameters
        return where + str(unknown(f"{parameter[1]} parameter", parameter[2], known))
    if configurable:
        known_names = {selector.rpartition(".")[2] for selector, _ in gin.config._REGISTRY.items()}
        return where + str(unknown("configurable", configurable[1].rpartition("/")[2], known_names))
    return where + (text.splitlines() or [type(error).__name__])[0]


def without_gin_context(error: Exception) -> str:
    """gin appends the chain of configurables to any error that passes through one."""
    return str(error).partition("\n  In call to configurable")[0]


def override(configurable: str, values: Dict[str, Any]) -> None:
    """Binds the values that are not None, so that they win and show in the operative config."""
    with gin.unlock_config():
        for name, value in values.items():
            if value is not None:
                gin.bind_parameter(f"{configurable}.{name}", value)


def bound(key: str) -> Any:
    """The value bound to `key`, with a macro resolved, or None."""
    try:
        value = gin.query_parameter(key)
    except ValueError:
        return None
    return copy.deepcopy(value)  # Copying is how gin evaluates references.


def aim_hooks(output_dir: Optional[str], steps: Optional[Steps], default_dir: str) -> None:
    """Gives every hook a folder. `output_dir` and `steps`, where not None, win over the hooks' own bindings."""
    for hook in _HOOKS:
        override(hook, {"output_dir": output_dir or bound(f"{hook}.output_dir") or default_dir, "steps": steps})
    if steps is not None:
        with gin.unlock_config():
            for name in ("save_steps", "save_secs"):
                gin.bind_parameter(f"steptrace.hooks.ProfilerHook.{name}", None)


def configured_hooks() -> List[Any]:
    """The classes of the hooks that have any binding."""
    bindings = gin.config_str()
    return [
        gin.get_configurable(hook)
        for hook in _HOOKS
        if re.search(rf"^(\S*\.)?{hook.rpartition('.')[2]}\.", bindings, re.M)
    ]


def make_hooks(makers: Sequence[Any]) -> List[Any]:
    """From a gin list of hooks, as in [@TraceHook()], or of what makes them, as in [@TraceHook]."""
    if not isinstance(makers, (list, tuple)):
        raise InputError(f"hooks must be a list like [@TraceHook], not {makers!r}.")
    hooks = [maker() if callable(maker) else maker for maker in makers]
    for hook in hooks:
        if not isinstance(hook, tf.train.SessionRunHook):
            raise InputError(f"{hook!r} in the list of hooks is not a SessionRunHook.")
    return hooks
