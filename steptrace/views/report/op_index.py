"""Every op of a view, as columns. The timeline, the tables, the flame graph and the search all read these."""

import collections
from typing import Counter, Dict, Iterable, List, Optional, Sequence, Tuple

import numpy as np

from steptrace.analysis.roofline.bounds import MOST_OPS
from steptrace.analysis.step import gpu, op_totals
from steptrace.analysis.step import phases as op_phases
from steptrace.analysis.tfprof.op_costs import Costs
from steptrace.model import executions, names
from steptrace.model.executions import Column, Executions, column
from steptrace.model.op_table import Texts
from steptrace.model.recording import Context
from steptrace.model.trace import Numbering, Shape
from steptrace.units import UNKNOWN
from steptrace.views import gpu_view
from steptrace.views.report.as_written import AsWritten
from steptrace.views.report.sources import Sources
from steptrace.views.report.step_payload import Fact, Fusion, Launches, OpColumns, OpLines, OpWork, Other
from steptrace.views.web.content import Float32, Float64, Int32, Uint8

_MOST_WITH_SOURCE = 100_000


def shape_text(shape: Shape) -> str:
    return UNKNOWN if shape is None else f"[{', '.join(UNKNOWN if size < 0 else str(size) for size in shape)}]"


class OpIndex:
    """An op is known by the number of its name."""

    def __init__(self, tasks: Sequence[Executions]) -> None:
        self._tasks = tasks
        self._others: Dict[int, Other] = {}
        self.names = tasks[0].ops.names if len(tasks) == 1 else Texts()
        self._numbers = [
            np.arange(len(self.names.numbers)) if len(tasks) == 1 else self.numbers(each.ops.names.values)
            for each in tasks
        ]

    def of_executions(self, task: int) -> Column:
        runs = self._tasks[task]
        return self._numbers[task][runs.ops.name_ids[runs.op]]

    def numbers(self, op_names: Iterable[str]) -> Column:
        """It adds those that are new."""
        return column(self.names.number_all(op_names))

    def describe(self, name: str, what: str, facts: Dict[str, Optional[str]]) -> None:
        """For when it turns out to be no op of the step."""
        number = int(self.numbers([name])[0])
        self._others.setdefault(number, Other(number, what, [Fact(key, text) for key, text in facts.items() if text]))

    def columns(self, costs: Optional[Costs], context: Context, sources: Sources) -> OpColumns:
        first = self._tasks[0]
        lacks_inputs = not len(first.ops.inputs[1])
        needs_graph = len(first) <= MOST_OPS and (lacks_inputs or any("Fused" in t for t in first.ops.types.values))
        written = AsWritten(first, context.indexed_graph if needs_graph else None)
        written_inputs = {name: self.numbers(own) for name, own in written.inputs().items()} if lacks_inputs else {}
        texts, types, devices = self.names.values, Texts(), Texts()
        types.number_all([""]), devices.number_all([""])
        size = len(texts)
        count, micros, launch_us = np.zeros(size), np.zeros(size), np.zeros(size)
        type_ids, device_ids, kinds, phases = np.zeros((4, size), dtype=np.int32)
        for task, runs in enumerate(self._tasks):
            own = self.of_executions(task)
            count += np.bincount(own, minlength=size)
            micros += np.bincount(own, runs.cost_us * (runs.kind != executions.CALL), size)
            launch_us += np.bincount(own, runs.host_us * runs.by_kernel_time, size)
            type_ids[own] = column(types.number_all(runs.ops.types.values))[runs.ops.type_ids[runs.op]]
            device_ids[own] = column(devices.number_all(map(names.short_device, runs.devices)))[runs.device]
            kinds[own], phases[own] = runs.kind, op_phases.phases(runs.ops)[runs.op]
        listed = np.flatnonzero((count > 0) & (kinds != executions.CALL))
        producers, inputs, first_inputs, input_counts = self._edges(written_inputs)
        return OpColumns(
            names=texts,
            order=Int32(listed[op_totals.largest(micros[listed], None)]),
            count=Int32(count),
            micros=Float64(micros),
            launch_us=Float32(launch_us) if launch_us.any() else None,
            types=types.values,
            type=Int32(type_ids),
            devices=devices.values,
            device=Int32(device_ids),
            kinds=list(executions.KINDS),
            kind=Uint8(kinds),
            phases=list(op_phases.PHASES),
            phase=Uint8(phases),
            producer=Int32(producers),
            inputs=Int32(inputs),
            first_input=Int32(first_inputs),
            input_count=Int32(input_counts),
            are_inputs_as_written=bool(written_inputs),
            fusions=[Fusion(self.names.numbers[name], own) for name, own in written.fused_types().items()],
            others=[each for each in self._others.values() if not count[each.number]],
            kernels=self._kernels(),
            work=_work(texts, costs) if costs else None,
            lines=_lines(texts, context, sources),
        )

    def _edges(self, written: Dict[str, Column]) -> Tuple[Column, Column, Column, Column]:
        size = len(self.names.numbers)
        producers, inputs, (firsts, counts), so_far = np.arange(size), [], np.zeros((2, size), dtype=np.int32), 0
        for task, runs in enumerate(self._tasks):
            own, numbers, (bounds, tensors) = self.of_executions(task), self._numbers[task], runs.ops.inputs
            firsts[own], counts[own], so_far = bounds[runs.op] + so_far, np.diff(bounds)[runs.op], so_far + len(tensors)
            inputs.append(numbers[tensors])
            nodes = runs.sources_of_names()[0][: len(numbers)]
            producers[numbers[nodes >= 0]] = numbers[nodes[nodes >= 0]]
        for name, own in written.items():
            number = self.names.numbers[name]
            firsts[number], counts[number], so_far = so_far, len(own), so_far + len(own)
            inputs.append(own)
        return producers, np.concatenate(inputs), firsts, counts

    def _kernels(self) -> List[Launches]:
        by_kernel: Dict[str, Counter[int]] = collections.defaultdict(collections.Counter)
        for task, runs in enumerate(self._tasks):
            ops, times = self.of_executions(task)[runs.kernel_owner], runs.kernel_end - runs.kernel_start
            for detail, op, micros in zip(runs.kernel_names, ops.tolist(), times.tolist()):
                by_kernel[gpu.kernel_name(detail)][op] += micros
        ranked = {name: own.most_common() for name, own in by_kernel.items() if name}
        return [
            Launches(name, gpu_view.short_name(name), [op for op, _ in own], [round(us, 3) for _, us in own])
            for name, own in ranked.items()
        ]


def _work(texts: List[str], costs: Costs) -> OpWork:
    ops = [costs.ops.get(name) for name in texts]
    shapes: Numbering[Tuple[Shape, ...]] = Numbering()
    inputs = [shapes.number(tuple(op.input_shapes) if op else ()) for op in ops]
    outputs = [shapes.number(tuple(op.shapes) if op else ()) for op in ops]
    float_ops, allocated = ([op.measures[key] if op else 0 for op in ops] for key in ("float_ops", "requested_bytes"))
    texts_of = [list(map(shape_text, each)) if any(s is not None for s in each) else [] for each in shapes.values]
    is_at_least = Uint8([bool(op and op.measures["unknown_ops"]) for op in ops])
    return OpWork(Float64(float_ops), is_at_least, Float64(allocated), texts_of, Int32(inputs), Int32(outputs))


def _lines(texts: List[str], context: Context, sources: Sources) -> Optional[OpLines]:
    if not context.tracebacks or len(texts) > _MOST_WITH_SOURCE:
        return None
    places = Texts()
    numbers = places.number_all(context.place(name) or "" for name in texts)
    return OpLines(Int32([sources.number(context.user_stack(name)) for name in texts]), places.values, Int32(numbers))
