"""A discrete-event model of TensorFlow's executor: each device and link takes work in the order it becomes ready."""

import collections
import math
from heapq import heapify, heappop, heappush, heapreplace
from typing import Dict, List, NamedTuple, Sequence, Tuple

from steptrace.errors import InputError
from steptrace.model import names
from steptrace.model.trace import Op, Output, StepInfo, Trace, Usage
from steptrace.planning.hardware import FREE, Cluster
from steptrace.planning.workload import IN_PLACE, PASS_THROUGH, Workload

Placement = Sequence[int]  # A device for each task.
Record = Tuple[int, float, int, int]  # A device, a time, bytes taken or given back, and the task that owns them.


class Move(NamedTuple):
    producer: int
    size: int
    destination: int
    users: List[int]
    start: float
    end: float


class Timing(NamedTuple):
    makespan: float
    ready: List[float]
    start: List[float]
    end: List[float]
    last_input: List[int]  # The task whose output arrived last, or -1.
    blocker: List[int]  # The task that its device ran before it, or -1.
    moves: List[Move]


class Simulator:
    def __init__(self, workload: Workload, cluster: Cluster) -> None:
        self.tasks, self.cluster = workload.tasks, cluster
        devices = cluster.devices
        self.costs = [[task.micros(device) for device in devices] for task in self.tasks]
        self.free_links = cluster.within_task == cluster.between_tasks == FREE
        self.links = [
            [cluster.within_task if a.task == b.task else cluster.between_tasks for b in devices] for a in devices
        ]
        # Each direction between two devices of a task, or between two tasks, carries one tensor at a time.
        wires: Dict[Tuple[str, str], int] = {}
        self._wires = [
            [wires.setdefault((a.name, b.name) if a.task == b.task else (a.task, b.task), len(wires)) for b in devices]
            for a in devices
        ]
        users: List[Dict[int, List[int]]] = [collections.defaultdict(list) for _ in self.tasks]
        for index, task in enumerate(self.tasks):
            for producer, slot in dict.fromkeys(task.inputs):
                users[producer][slot].append(index)
        self.outputs = [
            [(task.output_bytes.get(slot, 0), each) for slot, each in own.items()]
            for task, own in zip(self.tasks, users)
        ]
        self._waiting = [len(set(task.inputs)) for task in self.tasks]
        self._roots = [(0.0, index) for index, count in enumerate(self._waiting) if not count]
        self._threadless = [task.waits for task in self.tasks]
        self._passes = [bool(PASS_THROUGH.fullmatch(task.type) or IN_PLACE.fullmatch(task.type)) for task in self.tasks]

    def run(self, placement: Placement) -> Timing:
        count, costs, outputs, free_links, threadless = (
            len(self.tasks),
            self.costs,
            self.outputs,
            self.free_links,
            self._threadless,
        )
        waiting, queue = self._waiting[:], self._roots[:]
        ready, start, end = [0.0] * count, [0.0] * count, [0.0] * count
        last_input, blocker = [-1] * count, [-1] * count
        threads = [[0.0] * device.threads for device in self.cluster.devices]
        latest = [-1] * len(threads)
        wire_free = [0.0] * len(threads) ** 2
        requests: List[Tuple[int, int, int, List[int]]] = []
        moves = []
        heapify(queue)
        while queue:
            now, index = heappop(queue)
            if index < count:
                device = placement[index]
                if not threadless[index]:
                    pool = threads[device]
                    if pool[0] > now:
                        now, blocker[index] = pool[0], latest[device]
                    heapreplace(pool, now + costs[index][device])
                    latest[device] = index
                start[index] = now
                end[index] = now = now + costs[index][device]
                producer, served = index, []
                for size, users in outputs[index]:
                    if free_links:
                        served += users
                        continue
                    remote: Dict[int, List[int]] = {}
                    for user in users:
                        (served if placement[user] == device else remote.setdefault(placement[user], [])).append(user)
                    for destination, there in remote.items():  # One transfer serves all users on a device.
                        heappush(queue, (now, count + len(requests)))
                        requests.append((index, size, destination, there))
            else:
                producer, size, destination, served = requests[index - count]
                source, measured = placement[producer], self.tasks[producer].measured_transfer_us
                link, wire = self.links[source][destination], self._wires[source][destination]
                # A send needs a thread too, and the executor may put it behind all the work that is ready.
                if link.core_share and max(threads[source][0], link.latency_us) > now:
                    heappush(queue, (max(threads[source][0], link.latency_us), index))
                    continue
                began = max(now, wire_free[wire])
                now = began + (link.micros(size) if measured is None else measured)
                wire_free[wire] = max(began, now - link.latency_us)
                for end_device in (source, destination) if link.core_share else ():
                    pool = threads[end_device]
                    heapreplace(pool, max(pool[0], began) + link.core_share * (now - began))
                moves.append(Move(producer, size, destination, served, began, now))
            for user in served:
                if now >= ready[user]:
                    ready[user], last_input[user] = now, producer
                waiting[user] -= 1
                if not waiting[user]:
                    heappush(queue, (ready[user], user))
        if any(waiting):
            raise InputError(
                "the order makes a cycle, "
                f"so {self.tasks[next(n for n, w in enumerate(waiting) if w)].name} can never run."
            )
        return Timing(max(end, default=0.0), ready, start, end, last_input, blocker, moves)

    def lower_bound(self, allowed: Sequence[Sequence[int]]) -> float:
        """The critical path, or all work spread evenly, with each task on its best device and transfers free."""
        least = [min(costs[device] for device in devices) for costs, devices in zip(self.costs, allowed)]
        finish: List[float] = []
        for task, cost in zip(self.tasks, least):
            finish.append(cost + max((finish[producer] for producer, _ in task.inputs), default=0))
        work = sum(cost for cost, task in zip(least, self.tasks) if not task.waits)
        return max(max(finish, default=0), work / sum(device.threads for device in self.cluster.devices))

    def allocations(self, placement: Placement, timing: Timing) -> List[Record]:
        """An output lives from its op's start until its last user, or the last user of an alias of it, has ended."""
        tasks, end = self.tasks, timing.end
        needed = end[:]
        for move in timing.moves:
            needed[move.producer] = max(needed[move.producer], move.end)
        records: List[Record] = []
        for index in range(len(tasks) - 1, -1, -1):
            device, passes = placement[index], self._passes[index]
            for size, users in self.outputs[index]:
                last_use: Dict[int, float] = {}
                for user in users if size else ():
                    until = needed[user] if self._passes[user] else end[user]
                    last_use[placement[user]] = max(until, last_use.get(placement[user], 0))
                needed[index] = max(needed[index], last_use.pop(device, 0))
                for elsewhere, until in last_use.items():
                    records += [(elsewhere, end[index], size, index), (elsewhere, until, -size, index)]
            size = 0 if passes else sum(tasks[index].output_bytes.values())
            if size:
                records += [(device, timing.start[index], size, index), (device, needed[index], -size, index)]
            if tasks[index].resident_bytes:
                records.append((device, 0, tasks[index].resident_bytes, index))
        records.sort(key=lambda record: (record[1], record[2] > 0))
        return records

    def peaks(self, placement: Placement, timing: Timing) -> List[int]:
        levels, peaks = [0] * len(self.cluster.devices), [0] * len(self.cluster.devices)
        for device, _, size, _ in self.allocations(placement, timing):
            levels[device] += size
            if levels[device] > peaks[device]:
                peaks[device] = levels[device]
        return peaks

    def excess(self, placement: Placement, timing: Timing) -> List[float]:
        """By how many bytes each device is over its memory."""
        devices = self.cluster.devices
        everything = sum(task.resident_bytes + sum(task.output_bytes.values()) for task in self.tasks)
        if everything <= min((device.memory_bytes for device in devices), default=math.inf):
            return [0] * len(devices)
        return [max(peak - device.memory_bytes, 0) for peak, device in zip(self.peaks(placement, timing), devices)]

    def trace(self, placement: Placement, timing: Timing) -> Trace:
        trace, rows = Trace(StepInfo(step=1, simulated=True)), [device.name for device in self.cluster.devices]
        for index, task in enumerate(self.tasks):
            inputs = tuple(
                ("^%s" if slot < 0 else f"%s:{slot}" if slot else "%s") % self.tasks[p].name for p, slot in task.inputs
            )
            usage = Usage(tuple(Output(slot, 0, None, size) for slot, size in task.output_bytes.items()))
            began = timing.start[index]
            trace.add(rows[placement[index]], Op(task.name, task.type, inputs), began, timing.end[index] - began, usage)
        for move in timing.moves:
            label = (
                f"[{move.size}B] edge_0_{self.tasks[move.producer].name} from "
                f"{rows[placement[move.producer]]} to {rows[move.destination]}"
            )
            trace.add(
                rows[move.destination], Op("RecvTensor", "RecvTensor", (), label), move.start, move.end - move.start
            )
        for device, time, size, owner in self.allocations(placement, timing):
            trace.allocations.add(names.short_device(rows[device]), time, size, owner)
        return trace
