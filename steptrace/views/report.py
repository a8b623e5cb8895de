"""Builds the HTML report: one file, with its script, style and data inside."""

import dataclasses
import json
import os
from typing import Dict, List, Optional, Sequence

import numpy as np

from steptrace.analysis import clock_offsets, op_totals
from steptrace.analysis.critical_path import CriticalPath
from steptrace.analysis.footprint import footprint
from steptrace.analysis.footprint.account import account_of, resident_of
from steptrace.analysis.loop.parts import totals_by_kind
from steptrace.analysis.step_summary import StepSummary
from steptrace.analysis.summary import Summarizer, Summary
from steptrace.analysis.tfprof import op_costs
from steptrace.analysis.tfprof.options import Options
from steptrace.analysis.tfprof.profile import Node, profile
from steptrace.formats.json_text import Json, JsonObject
from steptrace.model import executions, names
from steptrace.model.executions import Column, Executions
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import Event, Numbering, Trace
from steptrace.model.tracebacks import Frame
from steptrace.units import count, duration, size
from steptrace.views import cluster_view, loop_view, memory_view, profile_view, summary_view
from steptrace.views.page import Line, Page, Style, table, warnings

STEP_LIMIT = 20
_OP_ROWS = 500
_PROFILED_OPS = 50_000  # Above this, the per-op profile is left to `steptrace profile`.


def render(recording: Recording, steps: List[Step]) -> str:
    summarizer = Summarizer(recording)
    shown, by_task = [], {}
    for step, trace in recording.read(steps):
        summary, runs, path = summarizer.add(step, trace)
        shown.append((summary, _step_data(recording, step, summary, runs, path)))
        if trace.info.task and trace.info.timed:
            by_task[trace.info.task] = trace
    whole = summarizer.result()
    views = [{**data, **_step_text(summary, whole)} for summary, data in shown]
    if len(by_task) > 1:
        tasks = [Executions(trace) for trace in clock_offsets.aligned(list(by_task.values()))]
        views.append(
            {
                "label": "All tasks, latest steps",
                "headline": "Each task's latest traced step, on one clock.",
                "timeline": _timeline(tasks),
            }
        )
    data = {
        "title": os.path.basename(os.path.abspath(recording.path)),
        "loop": _loop_data(whole),
        "notes": _blocks(_run_text(whole)),
        "cluster": _blocks(cluster_view.tables(whole.cluster, 20) if whole.cluster else []),
        "times": {
            task: [[(s.first_step + s.last_step) / 2, s.mean_us] for s in times.spans]
            for task, times in recording.step_times.items()
        },
        "steps": views,
        "focus": next(index for index, (summary, _) in enumerate(shown) if summary is whole.focus),
    }
    # "<" is escaped so that no name can close the script element or open a comment.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    head, tail = (
        _asset("report.html")
        .replace("/*STYLE*/", _asset("report.css"))
        .replace("/*SCRIPT*/", _script())
        .split("/*DATA*/")
    )
    return head + payload + tail


def _asset(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()


def _script() -> str:
    return "\n".join(_asset(f"report_{part}.js") for part in ("base", "timeline", "charts", "page"))


def _blocks(page: Page) -> List[JsonObject]:
    return [dataclasses.asdict(block) for block in page]


def _loop_data(summary: Summary) -> JsonObject:
    loop = summary.loop
    if loop is None:
        return {"notes": _blocks([Line(summary.why_no_loop or "", Style.NOTE)])}
    return {
        "headline": loop_view.headline(loop),
        "kinds": [[kind, loop_view.KIND_NAMES[kind], micros] for kind, micros in totals_by_kind(loop.parts).items()],
        "notes": _blocks(loop_view.parts_table(loop) + loop_view.input_table(loop.input) + loop_view.notes(loop)),
    }


def _run_text(summary: Summary) -> Page:
    page: Page = [summary_view.overall_line(summary.overall)] if summary.overall else []
    return page + (cluster_view.findings(summary.cluster) if summary.cluster else []) + summary_view.run_notes(summary)


def _step_text(step: StepSummary, whole: Summary) -> JsonObject:
    """Last, as which steps are warm-ups is known only once all have been seen."""
    return {
        "label": summary_view.title(step) + (" (warm-up)" if step.warm_up else ""),
        "step": step.step,
        "wall": step.wall_us,
        "verdict": step.verdict,
        "headline": summary_view.headline(step),
        "notes": _blocks(
            summary_view.notes(step, bool(whole.loop)) + summary_view.time_lines(step)[bool(step.breakdown) :]
        ),
        "split": step.breakdown and dataclasses.astuple(step.breakdown)[:4],
        "totals": _blocks(summary_view.op_tables(step, None, whole.overall)),
        "devices": _blocks(summary_view.device_table(step) + summary_view.transfer_table(step, 20)),
    }


def _step_data(
    recording: Recording, step: Step, summary: StepSummary, runs: Executions, path: CriticalPath
) -> JsonObject:
    data: JsonObject = _memory_data(recording, step, runs)
    if runs.trace.info.timed:
        data["timeline"] = _timeline([runs], path)
    costs = None
    if len(runs) <= _PROFILED_OPS:
        costs = op_costs.measure(recording, [dataclasses.replace(step, trace=lambda: runs.trace)])
        data.update(_profile_data(costs))
    place, rows = step.context.tracebacks.place, []
    for total in op_totals.by_name(runs, _OP_ROWS):
        measures = costs.ops[total.name].measures if costs else op_costs.Measures()
        flops = measures.get("float_ops") or None
        rate = flops / total.total_us * 1e6 if flops and total.total_us else None
        ratio = measures["moved_bytes"] / flops if flops and measures["moved_bytes"] else None
        rows.append((total.name, total.type, total.count, total.total_us, flops, rate, ratio, place(total.name)))
    headings = ("Op", "Type", ">Count", ">Time", ">FLOPs", ">FLOP/s", ">Bytes/FLOP", "Made at")
    data["ops"] = _blocks(table(headings, rows, (str, str, str, duration, count, count, "{:.3g}".format, str)))
    data["roofline"] = [
        [name, 1 / ratio, rate, micros] for name, _, _, micros, _, rate, ratio, _ in rows if ratio and rate
    ]
    return data


def _profile_data(costs: op_costs.Costs) -> JsonObject:
    ran = Options().updated({"min_micros": 1})
    scopes = profile(costs, "scope", ran)
    data: JsonObject = {
        "flames": {"Name scopes": _flame(scopes.root, (scopes.root.micros or 0) / 2000)},
        "coverage": profile_view.coverage_line(scopes).text,
    }
    if costs.tracebacks:
        code = profile(costs, "code", ran).root
        data["flames"] = {"Source lines": _flame(code, (code.micros or 0) / 2000), **data["flames"]}
        lines: Dict[Frame, List[float]] = {}
        for node in code.walk():
            if node.source:
                figures = (node.own["micros"], node.micros, node.float_ops, node.requested_bytes)
                lines[node.source] = [a + (b or 0) for a, b in zip(lines.get(node.source, [0] * 4), figures)]
        rows = [
            (frame.place, frame.text[:90], own, total, flops or None, held or None)
            for frame, (own, total, flops, held) in lines.items()
        ]
        headings = ("Line", "Code", ">Own time", ">With callees", ">FLOPs", ">Allocated")
        data["lines"] = _blocks(
            table(
                headings, sorted(rows, key=lambda row: -row[2])[:_OP_ROWS], (str, str, duration, duration, count, size)
            )
        )
    return data


def _flame(node: Node, least_us: float) -> List[Json]:
    children = [_flame(child, least_us) for child in node.children if (child.micros or 0) >= least_us]
    return [node.name, node.micros or 0, node.source.text if node.source else "", children]


def _memory_data(recording: Recording, step: Step, runs: Executions) -> JsonObject:
    if not len(runs.trace.allocations):
        return {"holders": _blocks([Line("Memory: this trace has no allocation records.", Style.NOTE)])}
    held = footprint.of_step(step, runs)
    account, resident = account_of(held, recording), resident_of(recording, held)
    notes = [Line(memory_view.headline(account)), *map(memory_view.device_line, account.devices[1:])]
    return {
        "memory": {device.name: device.curve for device in account.devices},
        "resident": resident.samples if resident else [],
        "memoryNotes": _blocks([*notes, *memory_view.resident_lines(resident), *warnings(account.warnings)]),
        "holders": _blocks(memory_view.owner_tables(account, account.devices[0], 10)),
    }


class _Rows:
    """The timeline's rows, as columns of numbers into one table of names."""

    def __init__(self, origin: float) -> None:
        self.origin = origin
        self.strings: Numbering[object] = Numbering()
        self.rows: List[JsonObject] = []

    def add(self, label: str, starts: Column, ends: Column, ops: Sequence[Sequence[object]], flags: Column) -> None:
        """`ops` are pairs of name and type. A flag is the op's kind, plus 4 on the critical path."""
        if len(ops):
            order = np.argsort(starts, kind="stable")
            self.rows.append({
                "label": label,
                "start": _compact(np.asarray(starts)[order] - self.origin),
                "duration": _compact((np.asarray(ends) - np.asarray(starts))[order]),
                "name": [self.strings.number(ops[index][0]) for index in order.tolist()],
                "type": [self.strings.number(ops[index][1]) for index in order.tolist()],
                "flags": np.asarray(flags)[order].tolist(),
            })  # fmt: skip


def _compact(values: Column) -> List[float]:
    return list((values.astype(np.int64) if (values % 1 == 0).all() else values.round(3)).tolist())


def _python_calls(trace: Trace) -> List[Event]:
    """Callers before what they call, which is the order in which they take lanes."""
    if names.PYTHON_ROW not in trace.rows:
        return []
    return sorted(
        (event for event in trace if event.row == names.PYTHON_ROW), key=lambda each: (each.start_us, -each.duration_us)
    )


def _timeline(traces: List[Executions], path: Optional[CriticalPath] = None) -> JsonObject:
    python = _python_calls(traces[0].trace) if len(traces) == 1 else []
    rows = _Rows(min([*(runs.span()[0] for runs in traces), *(call.start_us for call in python)]))
    starts, ends = [call.start_us for call in python], [call.start_us + call.duration_us for call in python]
    rows.add("Python", starts, ends, [(call.op.name, "Python") for call in python], [executions.CALL] * len(python))
    for runs in traces:
        prefix = f"[{runs.trace.info.task}] " if len(traces) > 1 else ""
        flags = runs.kind.astype(np.int64)
        flags[path.executions if path else []] += 4
        for number, device in sorted(enumerate(runs.devices), key=lambda pair: pair[1]):
            label, own = prefix + names.short_device(device), np.flatnonzero(runs.device == number)
            kernels = np.flatnonzero(runs.device[runs.kernel_owner] == number)
            host_ends = runs.start[own] + runs.host_us[own]
            rows.add(
                label + " launches" * bool(len(kernels)),
                runs.start[own],
                host_ends,
                [runs.ops[op] for op in runs.op[own].tolist()],
                flags[own],
            )
            owners = runs.kernel_owner[kernels]
            ops = [runs.ops[op] for op in runs.op[owners].tolist()]
            rows.add(f"{label} kernels", runs.kernel_start[kernels], runs.kernel_end[kernels], ops, flags[owners])
        copies = [transfer for transfer in runs.transfers if not transfer.remote]
        starts, ends = [copy.start_us for copy in copies], [copy.start_us + copy.duration_us for copy in copies]
        rows.add(
            f"{prefix}Copies",
            starts,
            ends,
            [(copy.tensor, "copy") for copy in copies],
            [executions.TRANSFER] * len(copies),
        )
    return {
        "span": max([*(runs.span()[1] for runs in traces), *(call.start_us + call.duration_us for call in python)])
        - rows.origin,
        "strings": rows.strings.values,
        "rows": rows.rows,
    }
