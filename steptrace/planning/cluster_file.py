"""The schema of a cluster file, in JSON or gin."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Callable, Dict, List, Optional, Tuple, Type, TypeVar

import cattrs

from steptrace.errors import InputError, unknown
from steptrace.formats import json_text
from steptrace.formats.file_content import FileContent
from steptrace.formats.json_text import Json

Spec = TypeVar("Spec")
MOST = 1024  # Tasks, devices or threads.


@dataclass
class DeviceEnvironment:
    architecture: float = 7


@dataclass
class DeviceSpec:
    """The fields of `DeviceProperties`, in MHz, kB/s and bytes, and then three of steptrace's own."""

    type: str = ""
    vendor: str = ""
    model: str = ""
    frequency: float = 0
    num_cores: float = 0
    environment: DeviceEnvironment = field(default_factory=DeviceEnvironment)
    num_registers: float = 0
    l1_cache_size: float = 0
    l2_cache_size: float = 0
    l3_cache_size: float = 0
    shared_memory_size_per_multiprocessor: float = 0
    memory_size: Optional[float] = None
    bandwidth: Optional[float] = None
    count: int = 1
    threads: int = 1
    flops_per_cycle: Optional[float] = None


@dataclass
class TaskSpec:
    name: str = ""
    devices: Optional[List[DeviceSpec]] = None


@dataclass
class LinkSpec:
    gb_per_sec: float = 10
    latency_us: float = 5


@dataclass
class LinksSpec:
    within_task: Optional[LinkSpec] = None
    between_tasks: Optional[LinkSpec] = None


@dataclass
class ClusterSpec:
    tasks: List[TaskSpec] = field(default_factory=lambda: [TaskSpec()])
    devices: List[DeviceSpec] = field(default_factory=list)
    job: str = "localhost"
    links: LinksSpec = field(default_factory=LinksSpec)


def _number(value: Json, _: object = None) -> float:
    """As protobuf's JSON does, it takes a number in quotes."""
    try:
        if not isinstance(value, bool) and not math.isnan(float(value)):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError("must be a number")


def _count(value: Json, _: object = None) -> int:
    if not (_number(value).is_integer() and 0 <= _number(value) <= MOST):
        raise InputError(f"must be a whole number up to {MOST:,}")
    return int(_number(value))


def _text(value: Json, _: object) -> str:
    if not isinstance(value, str):
        raise InputError("must be text")
    return value


def _object(kind: type) -> Callable[[Json, object], object]:
    structure = cattrs.gen.make_dict_structure_fn(kind, _converter)  # type: ignore[var-annotated]
    keys = [each.name for each in dataclasses.fields(kind)]

    def check(value: Json, _: object) -> object:
        if not isinstance(value, dict):
            raise InputError("must be an object")
        for key in () if kind is DeviceEnvironment else set(value).difference(keys):
            raise unknown("key", key, keys)
        return structure(value, kind)

    return check


_converter = cattrs.Converter()
_converter.register_structure_hook(float, _number)
_converter.register_structure_hook(int, _count)
_converter.register_structure_hook(str, _text)
for _spec in (DeviceEnvironment, DeviceSpec, TaskSpec, LinkSpec, LinksSpec, ClusterSpec):
    _converter.register_structure_hook(_spec, _object(_spec))


def _structured(value: Json, kind: Type[Spec]) -> Spec:
    try:
        return _converter.structure(value, kind)
    except (cattrs.BaseValidationError, InputError) as error:
        cause, key = _first_cause(error)
        said = str(cause).rstrip(".") if isinstance(cause, InputError) else "must be a list"
        raise InputError(f"{key.lstrip('.') or 'the cluster'}: {said}.") from None


def _first_cause(error: Exception) -> Tuple[Exception, str]:
    """With the path to its key. The `transform_error` that Python 3.7 gets would drop a nested error's own words."""
    key = ""
    while isinstance(error, (cattrs.ClassValidationError, cattrs.IterableValidationError)):
        placed, others = error.group_exceptions()
        if not placed:
            return others[0], key
        error, note = placed[0]
        key += f"[{note.index}]" if isinstance(note, cattrs.IterableValidationNote) else f".{note.name}"
    return error, key


def checked(content: Json) -> ClusterSpec:
    content = dict(content) if hasattr(content, "keys") else content
    if isinstance(content, dict) and not isinstance(content.get("tasks", []), (list, tuple)):
        try:
            content["tasks"] = [{}] * _count(content["tasks"])
        except InputError:
            raise InputError(f"tasks: must be a whole number up to {MOST:,}, or a list.") from None
    return _structured(content, ClusterSpec)


def checked_device(fields: Json) -> DeviceSpec:
    return _structured(fields, DeviceSpec)


def read(path: str) -> ClusterSpec:
    content = FileContent(path)
    return checked(json_text.documents(content.text)[0] if json_text.is_json(content) else _gin_bindings(content.text))


def _gin_bindings(text: str) -> Dict[str, Json]:
    """The values of `cluster.NAME = ...` lines and macros, read without touching gin's global config."""
    import tokenize

    from gin import config_parser

    found: Dict[str, Json] = {}
    macros: Dict[str, Json] = {}

    class Delegate(config_parser.ParserDelegate):
        def configurable_reference(self, name: str, evaluate: bool) -> None:
            raise InputError(f"a cluster file holds plain values, and no references like @{name}.")

        def macro(self, name: str) -> Json:
            if name not in macros:
                raise unknown("macro", name, macros)
            return macros[name]

    try:
        for statement in config_parser.ConfigParser(text, Delegate()):
            if not hasattr(statement, "arg_name"):
                raise InputError("a cluster file holds plain bindings, and no imports or includes.")
            if statement.arg_name and statement.selector != "cluster":
                raise unknown("configurable", statement.selector, ["cluster"])
            (found if statement.arg_name else macros)[statement.arg_name or statement.selector] = statement.value
    except (SyntaxError, tokenize.TokenError, RecursionError, TypeError) as error:
        raise InputError(f"is neither JSON nor gin ({str(error).splitlines()[0]}).") from None
    return found
