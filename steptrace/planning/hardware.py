"""Devices and the links between them, from a preset, a JSON or gin file, or a trace's own transfers."""

import glob
import json
import math
import os
from dataclasses import dataclass
from typing import Any, Dict, List, Mapping, Optional, Sequence

import numpy as np

from steptrace.errors import InputError, naming_input, unknown
from steptrace.formats import json_text
from steptrace.formats.file_content import FileContent
from steptrace.formats.json_text import Json
from steptrace.model import names
from steptrace.model.executions import Transfer

ClusterSource = Any  # What `load_cluster` takes, which may be one of TensorFlow's objects.
_PRESETS = os.path.dirname(__file__)
_PROPERTIES = [
    "type",
    "vendor",
    "model",
    "frequency",
    "num_cores",
    "environment",
    "num_registers",
    "l1_cache_size",
    "l2_cache_size",
    "l3_cache_size",
    "shared_memory_size_per_multiprocessor",
    "memory_size",
    "bandwidth",
    "count",
    "threads",
    "flops_per_cycle",
]
_DEFAULT_KB_PER_SEC = {"GPU": 100e6, "CPU": 32e6}


@dataclass(frozen=True)
class Link:
    gb_per_sec: float = 10
    latency_us: float = 5

    def micros(self, size: int) -> float:
        return self.latency_us + size / (self.gb_per_sec * 1e3)


FREE = Link(math.inf, 0)


@dataclass(frozen=True)
class Device:
    name: str
    flops_per_us: float = math.inf
    bytes_per_us: float = math.inf
    memory_bytes: float = math.inf
    threads: int = 1  # How many ops it runs at once.

    @property
    def type(self) -> str:
        return names.parse_device(self.name).type

    @property
    def task(self) -> str:
        return names.parse_device(self.name).task_name


@dataclass(frozen=True)
class Cluster:
    devices: Sequence[Device]
    within_task: Link = Link()
    between_tasks: Link = Link()

    def with_links(self, within_task: Optional[Link], between_tasks: Optional[Link]) -> "Cluster":
        return Cluster(self.devices, within_task or self.within_task, between_tasks or self.between_tasks)

    def matching(self, name: str) -> List[int]:
        """The devices that a full or partial name allows."""
        wanted = names.parse_device(name)
        wanted = wanted._replace(job="", task=-1) if wanted.job == "localhost" else wanted
        return [index for index, device in enumerate(self.devices) if wanted.allows(names.parse_device(device.name))]

    def preferred(self, indices: Sequence[int]) -> int:
        """The first of the fastest."""
        return max(indices, key=lambda index: (self.devices[index].flops_per_us, -index))


def load_cluster(source: ClusterSource) -> Cluster:
    """From a preset's name, a file, a dict like the file's, `NamedDevice`s or a Grappler cluster."""
    if isinstance(source, Cluster):
        return source
    if hasattr(source, "ListDevices") or isinstance(source, (list, tuple)):
        listed = source.ListDevices() if hasattr(source, "ListDevices") else source
        return Cluster(
            [_device(each.name, {f.name: value for f, value in each.properties.ListFields()}) for each in listed]
        )
    path = "cluster" if isinstance(source, Mapping) else _find(os.fsdecode(source))
    with naming_input(path), json_text.expecting("a description of a cluster"):
        if isinstance(source, Mapping):
            return _described(**source)
        content = FileContent(path)
        return _described(**(json.loads(content.text) if json_text.is_json(content) else _gin_bindings(content.text)))


def _find(name: str) -> str:
    presets = {
        os.path.basename(path)[: -len(".json")]: path
        for path in glob.glob(os.path.join(glob.escape(_PRESETS), "*.json"))
    }
    if not os.path.exists(name) and name not in presets:
        raise unknown("cluster file or preset", name, presets)
    return name if os.path.isfile(name) else presets.get(name, name)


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
            return macros[name]

    try:
        for statement in config_parser.ConfigParser(text, Delegate()):
            if statement.arg_name and statement.selector != "cluster":
                raise unknown("configurable", statement.selector, ["cluster"])
            (found if statement.arg_name else macros)[statement.arg_name or statement.selector] = statement.value
    except (SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"is neither JSON nor gin ({str(error).splitlines()[0]}).") from None
    return found


def _described(
    tasks: Json = 1, devices: Json = (), job: str = "localhost", links: Json = None, **others: Json
) -> Cluster:
    for key in others:
        raise unknown("key", key, ["tasks", "devices", "job", "links"])
    made: List[Device] = []
    for index, task in enumerate([{}] * tasks if isinstance(tasks, int) else tasks):
        prefix = task.get("name", f"/job:{job}/task:{index}")
        for properties in task.get("devices", devices):
            kind = str(properties.get("type", "")).upper()
            for _ in range(properties.get("count", 1)):
                number = sum(device.name.startswith(f"{prefix}/device:{kind}:") for device in made)
                made.append(_device(f"{prefix}/device:{kind}:{number}", properties))
    if not made:
        raise InputError("describes no devices.")
    chosen = {kind: Link(**fields) for kind, fields in (links or {}).items()}
    for kind, link in chosen.items():
        if kind not in ("within_task", "between_tasks"):
            raise unknown("kind of link", kind, ["within_task", "between_tasks"])
        if not (link.gb_per_sec > 0 and link.latency_us >= 0):
            raise InputError(f"links.{kind} needs gb_per_sec above 0 and latency_us of 0 or more.")
    return Cluster(made, **chosen)


def _device(name: str, properties: Mapping[str, Json]) -> Device:
    """Units are those of `DeviceProperties`: MHz, kB/s and bytes. A GPU's `num_cores` are its multiprocessors."""
    for key in properties:
        if key not in _PROPERTIES:
            raise unknown("device property", key, _PROPERTIES)
    kind = names.parse_device(name).type
    if kind not in _DEFAULT_KB_PER_SEC:
        raise unknown("device type", kind, _DEFAULT_KB_PER_SEC)
    cores, megahertz = float(properties.get("num_cores", 0)), float(properties.get("frequency", 0))
    if kind == "GPU" and cores > 500:
        raise InputError(
            f"{name}: num_cores counts multiprocessors (a K40m has 15), and {cores:g} looks like CUDA cores."
        )
    architecture = float(dict(properties.get("environment", {})).get("architecture", 7))
    lanes = 32 if architecture < 3 else 192 if architecture < 4 else 128 if architecture < 6 else 64
    speed = cores * megahertz * float(properties.get("flops_per_cycle", 2 * lanes if kind == "GPU" else 1))
    bandwidth = float(properties.get("bandwidth") or _DEFAULT_KB_PER_SEC[kind]) / 1e3
    memory, threads = float(properties.get("memory_size") or math.inf), int(properties.get("threads", 1))
    if not min(speed, cores, bandwidth, memory, threads) > 0:
        raise InputError(f"{name}: needs a frequency and num_cores, and every figure above 0.")
    return Device(name, speed, bandwidth, memory, threads)


def fit_link(transfers: Sequence[Transfer]) -> Optional[Link]:
    """A line through the fastest transfer of each size, since slower ones also waited. None without sizes."""
    fastest: Dict[int, float] = {}
    for transfer in transfers:
        if transfer.bytes and transfer.duration_us > 0:
            fastest[transfer.bytes] = min(transfer.duration_us, fastest.get(transfer.bytes, math.inf))
    if not fastest:
        return None
    sizes, times = np.array(list(fastest), dtype=float), np.array(list(fastest.values()))
    if sizes.max() > 2 * sizes.min():
        slope, latency = np.polyfit(sizes / sizes.max(), times, 1, w=1 / times)
        if slope > 0 and latency >= 0:
            return Link(float(sizes.max() / slope / 1e3), float(latency))
    return Link(float(sizes.sum() / times.sum() / 1e3), 0)
