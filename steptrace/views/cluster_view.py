"""Lays out what is known of a cluster."""

from steptrace.analysis.cluster import IMBALANCE_FACTOR, ClusterSummary
from steptrace.units import duration, size
from steptrace.views.page import Line, Page, Style, table, warnings


def findings(cluster: ClusterSummary) -> Page:
    found = []
    for worker in cluster.workers:
        if worker.straggler:
            others = [other.own_us for other in cluster.workers if not other.straggler and other.own_us is not None]
            work = f", {duration(worker.own_us)} of its own against {duration(max(others))} or less elsewhere"
            step = f"a step takes it {duration(worker.step_us or worker.own_us)}"
            found.append(f"{worker.task} is a straggler: {step}{work if others and worker.own_us else ''}.")
    if cluster.imbalance and cluster.imbalance > IMBALANCE_FACTOR:
        busiest = max(cluster.parameter_servers, key=lambda server: server.bytes)
        found.append(
            f"The parameter servers are unbalanced: {busiest.task} carries {cluster.imbalance:.1f}x the mean traffic. "
            "Partition the largest variables, or place them by size."
        )
    moved = ", ".join(f"{task} by {duration(-offset)}" for task, offset in cluster.clock_offsets_us.items() if offset)
    return warnings(found) + ([Line(f"Clocks were aligned: {moved}.", Style.NOTE)] if moved else [])


def tables(cluster: ClusterSummary, top: int) -> Page:
    workers = [(worker.task, worker.step_us, worker.own_us, worker.waiting_us) for worker in cluster.workers]
    servers = [(server.task, server.bytes, server.busy_us) for server in cluster.parameter_servers]
    return (
        table(("Worker", ">Step", ">Own work", ">Waiting"), workers, (str, duration, duration, duration))
        + table(("Parameter server", ">Traffic a step", ">Busy"), servers, (str, size, duration))
        + table(("Link", ">Traffic a step"), [(flow.name, flow.bytes) for flow in cluster.links[:top]], (str, size))
        + table(
            ("Variable", ">Traffic a step"), [(flow.name, flow.bytes) for flow in cluster.variables[:top]], (str, size)
        )
    )
