"""The least time that each execution's arithmetic, memory traffic and dispatch need."""

import dataclasses
import re
import statistics
from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from steptrace.analysis.flops import formulas
from steptrace.analysis.flops.executed_shapes import Work, work_of
from steptrace.analysis.step import breakdown
from steptrace.model import executions, names, protos
from steptrace.model.executions import Column, Executions
from steptrace.model.job import Machine, Rates
from steptrace.model.recording import Step
from steptrace.model.trace import Op
from steptrace.text_enum import TextEnum

MOST_OPS = 50_000  # Above this, only time is given, and only the costliest ops are told apart.
_READS_WHAT_IT_GIVES = re.compile(r"\w*Gather\w*|(Strided)?Slice|SparseSegment\w+|(Zeros|Ones)Like|\w*Table\w+")
_CHANGES_ROWS = re.compile(r"\w*(SparseApply|Scatter)\w+")
_LONG_US = 1000  # A clock of whole microseconds times so long an op well enough.
_DOUBLES = (protos.DTYPES["DT_DOUBLE"], protos.DTYPES["DT_COMPLEX128"])


class Limit(TextEnum):
    ARITHMETIC = "arithmetic"
    MEMORY = "memory"
    DISPATCH = "dispatch"


class Bounded(NamedTuple):
    """One execution."""

    place: int  # Among the step's.
    op: Op
    work: Work
    source: Optional[str]
    us: float  # Ops that run at once share that time.
    dtype: str  # "float16", "float32" or "float64", or "" where it is unknown or no float.
    bound_us: Optional[float]  # None where its shapes or its device's rates are unknown.
    limit: Optional[Limit]
    moved_bytes: Optional[float]  # That it must read and write.
    rates: Optional[Rates]  # Behind the bound.
    is_on_host: bool = True

    def sizes(self) -> List[int]:
        """The elements of each tensor that it takes or gives, where those are known."""
        shapes = [*(tensor.shape for tensor in self.work.inputs if tensor), *self.work.outputs]
        return list(filter(None, map(formulas.elements, shapes)))


def of_step(step: Step, runs: Executions, machine: Machine, works: Optional[List[Work]] = None) -> List[Bounded]:
    """For the ops that compute. Empty for a step that is too large, or has no times."""
    if len(runs) > MOST_OPS or not runs.trace.info.timed:
        return []
    works = list(work_of(runs, step.metadata(), step.context.indexed_graph)) if works is None else works
    chosen, shared_us, on_gpu = (
        np.flatnonzero(runs.kind == executions.COMPUTE).tolist(),
        shared_times(runs).tolist(),
        runs.on_gpu(),
    )
    ops, cost_us = [runs.ops[op] for op in runs.op.tolist()], runs.cost_us.tolist()
    places = {name: step.context.place(name) for name in {ops[index].name for index in chosen}}
    needs = {index: _needs(runs, index, ops[index], works[index]) for index in chosen}
    empty = [cost_us[index] for index in chosen if needs[index][1] == 0 and not on_gpu[index]]
    dispatch_us = min(statistics.median_low(empty) if empty else 0, 10)
    host = [(index, needs[index][0], works[index].float_ops or 0) for index in chosen if not on_gpu[index]]
    rates = {False: machine.rates and _at_least_as_seen(machine.rates, runs, host), True: runs.trace.info.gpu_rates}
    found = []
    for index in chosen:
        (dtype, moved), own, bound_us, limit = needs[index], rates[bool(on_gpu[index])], None, None
        if own and moved is not None:
            rate = own.cache_bytes_per_us if moved <= 2 * machine.cache_bytes else own.memory_bytes_per_us
            bound_us, limit = max(
                (
                    (works[index].float_ops or 0) / own.flops_per_us.get(dtype, own.flops_per_us["float32"]),
                    Limit.ARITHMETIC,
                ),
                (moved / rate, Limit.MEMORY),
                (0 if on_gpu[index] else min(dispatch_us, cost_us[index]) / own.cores, Limit.DISPATCH),
            )
        # Beside an op that only waits for a core, it may have had the whole machine.
        micros = max(shared_us[index], min(bound_us or 0, cost_us[index]))
        source = places[ops[index].name]
        found.append(
            Bounded(
                index, ops[index], works[index], source, micros, dtype, bound_us, limit, moved, own, not on_gpu[index]
            )
        )
    return found


def _at_least_as_seen(rates: Rates, runs: Executions, ran: List[Tuple[int, str, int]]) -> Rates:
    """TensorFlow may have better kernels than numpy, and the machine may have been slower when it was measured."""
    flops: Dict[str, float] = dict(rates.flops_per_us)
    for dtype in {dtype for _, dtype, count in ran if dtype and count}:
        counts = {index: count for index, own, count in ran if own == dtype and count}
        seen = [count / runs.cost_us[index] for index, count in counts.items() if runs.cost_us[index] >= _LONG_US]
        products = [index for index in counts if counts[index] >= _LONG_US * rates.flops_per_us["float32"] / 10]
        together_us = breakdown.covered(breakdown.on_host(runs, np.isin(np.arange(len(runs)), products)))
        if together_us >= _LONG_US:  # Ops that run at once each get only part of the machine.
            seen.append(sum(map(counts.__getitem__, products)) / together_us)
        if seen:
            flops[dtype] = float(max(flops.get(dtype, flops["float32"]), *seen))
    return Rates(flops, rates.memory_bytes_per_us, rates.cache_bytes_per_us, rates.cores)


def shown_by_products(bounded: List[Bounded], machine: Machine) -> Optional[Rates]:
    """The host's rates, as far as long products of matrices have beaten them. A convolution may save on its FLOPs."""
    if machine.rates is None:
        return None
    flops = dict(machine.rates.flops_per_us)
    for ran in bounded:
        if ran.rates and ran.is_on_host and "MatMul" in ran.op.type and ran.dtype in flops and ran.us >= _LONG_US:
            flops[ran.dtype] = max(
                flops[ran.dtype], min((ran.work.float_ops or 0) / ran.us, ran.rates.flops_per_us[ran.dtype])
            )
    return dataclasses.replace(machine.rates, flops_per_us=flops)


def shared_times(runs: Executions) -> Column:
    """Each moment of a processor is divided among the ops that were running on it."""
    shared: Column = runs.cost_us.astype(float)
    for device in range(len(runs.devices)):
        own = (runs.kind == executions.COMPUTE) & (runs.device == device) & ~runs.by_kernel_time
        starts, ends = runs.start[own], runs.start[own] + runs.host_us[own]
        edges = np.unique(np.concatenate([starts, ends]))
        running = np.searchsorted(np.sort(starts), edges, "right") - np.searchsorted(np.sort(ends), edges, "right")
        so_far = np.concatenate([[0], np.cumsum(np.diff(edges) / np.maximum(running[:-1], 1))])
        shared[own] = so_far[np.searchsorted(edges, ends)] - so_far[np.searchsorted(edges, starts)]
    return shared


def _needs(runs: Executions, index: int, op: Op, work: Work) -> Tuple[str, Optional[float]]:
    """The dtype that it computes in, and the bytes that it must read and write."""
    plain = formulas.plain_type(op.type)
    if work.written:
        graph, name = work.written
        dtypes = [graph.dtype(name) or 0]
        widths = [
            graph.element_bytes(*tensor) if tensor[0] in graph.nodes else 1
            for tensor in graph.inputs[name]
            if tensor[1] >= 0
        ]
        given = [(shape, graph.element_bytes(name, slot)) for slot, shape in enumerate(work.outputs)]
    else:
        produced = runs.usage(index).outputs
        dtypes = [tensor.dtype for tensor in (*produced, *work.inputs) if tensor]
        widths = [protos.dtype_bytes(tensor.dtype) if tensor else 0 for tensor in work.inputs]
        given = [(tensor.shape, protos.dtype_bytes(tensor.dtype)) for tensor in produced]
    dtype = next((_name(dtype) for dtype in dtypes if protos.is_float(dtype)), "")
    if names.moves_nothing(plain):
        return dtype, 0
    if names.DRAWS_RANDOM.fullmatch(plain) or "PyFunc" in plain:  # No formula says what those take.
        return dtype, None
    taken = [(tensor.shape if tensor else None, width) for tensor, width in zip(work.inputs, widths)]
    read, written = ([(formulas.elements(shape) or 0) * width for shape, width in side] for side in (taken, given))
    if not any(formulas.elements(shape) is not None for shape, _ in given or taken):
        return dtype, None
    if work.float_ops is None and (names.is_product(op.type) or (formulas.has_formula(op.type) and not work.written)):
        return dtype, None
    is_partly_known = None in (formulas.elements(shape) for shape, _ in (*taken, *given))
    if work.written and is_partly_known and not (work.float_ops or _READS_WHAT_IT_GIVES.fullmatch(plain)):
        return dtype, None  # The unknown tensor may be nearly all of it.
    if names.OPTIMIZER_TYPES.fullmatch(plain) or plain.startswith("Assign"):
        written = []  # It works in place, and its result is the variable.
    if _READS_WHAT_IT_GIVES.fullmatch(plain):
        return dtype, sum(written)
    return dtype, min(sorted(read)[-2:], default=0) if _CHANGES_ROWS.fullmatch(plain) else sum(read) + sum(written)


def _name(dtype: int) -> str:
    plain = dtype % protos.REF_DTYPE_OFFSET
    if plain in _DOUBLES:
        return "float64"
    return "float16" if protos.dtype_bytes(plain) == 2 else "float32"
