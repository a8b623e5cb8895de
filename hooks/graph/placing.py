"""Moves a live graph's ops to the devices of a plan, just before a session first sees them."""

import logging
import os
from typing import Any, Optional, Set

from steptrace import internals
from steptrace.errors import describe_exception, naming_input
from steptrace.hooks.runtime.compat import tf
from steptrace.interception import Patches
from steptrace.internals import Feature
from steptrace.model import names
from steptrace.planning import plan_file
from steptrace.probe import owner

PREDICTION = "_steptrace_prediction"  # The attribute of a placed graph that holds the prediction.
_SEEN = "_steptrace_placed_ops"
_log = logging.getLogger("steptrace")


class Placing:
    """If the plan cannot be followed, it says why, and the graph runs as it was written."""

    def __init__(self, path: Any) -> None:
        from steptrace.record.reader import open_path  # Few trainers need the readers.

        is_graph = hasattr(path, "graph_def")
        self._name, meta = ("the plan", path) if is_graph else (os.fsdecode(path), open_path(path).context.graph)
        self.nodes = plan_file.nodes_in(meta, self._name)
        with naming_input(self._name):
            self._prediction = plan_file.prediction_in(meta)
        self._devices = {names.parse_device(node.device): node.device for node in self.nodes.values()}
        self._graph: Optional[Any] = None
        self._patches = Patches()
        self._warned: Set[str] = set()

    def start(self, graph: Optional[Any] = None) -> None:
        """For that graph, or for every one."""
        self.stop()
        probe = owner.start([])
        self._graph, self._patches = graph, probe.patches()
        probe.hold(self, self.stop)
        if internals.has(Feature.PLACING):
            self._patches.at("Session.__init__", self._open)
            self._patches.at("Session.place", self._extend)

    def stop(self) -> None:
        self._graph = None
        self._patches.undo()
        owner.start([]).release(self)

    def _open(self, init: Any, session: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
        """A session of this process has one CPU device unless it asks for more."""
        cpus = 1 + max((each.number for each in self._devices if each.type == "CPU" and not each.task_name), default=0)
        if not target and cpus > 1 and (config is None or config.device_count.get("CPU", 1) < cpus):
            config = tf.ConfigProto.FromString(config.SerializeToString() if config else b"")
            config.device_count["CPU"] = cpus
        init(session, target, graph, config)

    def _extend(self, extend: Any, session: Any) -> None:
        graph = session.graph
        seen = getattr(graph, _SEEN, 0)
        if seen < graph.version and self._graph in (None, graph):
            setattr(graph, _SEEN, graph.version)
            try:
                self._place(session, seen)
            except Exception as error:
                self._give_up(graph, describe_exception(error))
        extend(session)

    def _place(self, session: Any, seen: int) -> None:
        graph = session.graph
        fresh = [op for op in graph.get_operations() if op._id > seen]
        planned = {op for op in fresh if op.name in self.nodes and self.nodes[op.name].type == op.type}
        if not seen:
            present = [names.parse_device(each.name) for each in session.list_devices()]
            missing = [name for wanted, name in self._devices.items() if not any(map(wanted.allows, present))]
            if missing or len(planned) * 2 < min(len(fresh), len(self.nodes)):
                cause = f"the session has no device {missing[0]}" if missing else "it is of another graph"
                self._give_up(graph, cause)
                return
            setattr(graph, PREDICTION, self._prediction)
        for op in fresh:
            device = self.nodes[op.name].device if op in planned else self._beside(op)
            if device and device != op.device:
                op._set_device(device)

    def _beside(self, op: Any) -> Optional[str]:
        """An op that the plan lacks, such as a saver's, must be where the variable that it uses is."""
        partners = [group.decode()[len("loc:@") :] for group in op.colocation_groups()]
        partners += [each.op.name for each in op.inputs if each.dtype == tf.resource or each.dtype._is_ref_dtype]
        return next((self.nodes[name].device for name in partners if name in self.nodes), None)

    def _give_up(self, graph: Any, cause: str) -> None:
        setattr(graph, _SEEN, float("inf"))
        if cause not in self._warned:
            self._warned.add(cause)
            _log.warning("steptrace: %s was not applied, as %s. Training goes on without it.", self._name, cause)
