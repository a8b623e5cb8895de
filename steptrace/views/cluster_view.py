"""Lays out what is known of a cluster."""

import collections
from typing import Counter, List, Optional, Tuple

from steptrace.analysis.cluster.stretches import HoldUp, Stretch
from steptrace.analysis.cluster.watcher import IMBALANCE_FACTOR, ClusterSummary
from steptrace.analysis.cluster.workers import Worker
from steptrace.analysis.summary import Summary
from steptrace.units import duration, plural, size
from steptrace.views.page import Line, Page, Ref, Style, table, warnings

_MOST_NAMED = 3


def headline(summary: Summary) -> Page:
    """It names whoever cost the cluster the most."""
    cluster = summary.cluster
    if cluster is None or len(cluster.workers) + len(cluster.parameter_servers) < 2:
        return []
    lost_us: Counter[str] = collections.Counter(dict.fromkeys(cluster.stragglers, 0))
    for hold_up in (each for stretch in cluster.stretches for each in stretch.hold_ups):
        lost_us[hold_up.task] += round(hold_up.lost_us)
    for absence in cluster.absences:
        lost_us[absence.task] += round(absence.lost_us)
    named = [task + f", which loses it {duration(us)}" * bool(us) for task, us in lost_us.most_common(_MOST_NAMED)]
    verdict = f"is held up by {', and by '.join(named)}" if named else "has no task that was seen to hold it up"
    return [Line(f"The cluster of {plural(len(cluster.workers), 'worker')} {verdict}.", Style.HEADLINE)]


def findings(cluster: ClusterSummary) -> Page:
    found = [_hold_up(stretch, each) for stretch in cluster.stretches for each in stretch.hold_ups]
    found += [
        f"{each.task} took no step for {duration(each.us)} from {duration(each.start_us)} on, which lost "
        f"{duration(each.lost_us)}."
        for each in cluster.absences
    ]
    for worker in (each for each in cluster.workers if each.straggler and not cluster.stretches):
        found.append(f"{worker.task} is a straggler: a step takes it {duration(worker.step_us or worker.own_us)}.")
    if cluster.imbalance and cluster.imbalance > IMBALANCE_FACTOR:
        busiest = max(cluster.parameter_servers, key=lambda server: server.bytes)
        found.append(
            f"The parameter servers are unbalanced: {busiest.task} carries {cluster.imbalance:.1f}x the mean traffic. "
            "Partition the largest variables, or place them by size."
        )
    moved = ", ".join(f"{task} by {duration(-offset)}" for task, offset in cluster.clock_offsets_us.items() if offset)
    return warnings(found) + ([Line(f"Clocks were aligned: {moved}.", Style.NOTE)] if moved else [])


def _hold_up(stretch: Stretch, found: HoldUp) -> str:
    what = "is a straggler" if any(each.task == found.task for each in stretch.workers) else "keeps the workers waiting"
    when = "from {} to {}".format(*map(duration, stretch.during_us(found)))
    return f"{found.task} {what} {when}, which loses {duration(found.lost_us)}. `steptrace advise` says why."


def _workers(cluster: ClusterSummary) -> Page:
    """For each stretch, if their pace changed."""
    several: List[Tuple[Optional[float], List[Worker]]]
    several = [(each.start_us, each.workers) for each in cluster.stretches] if cluster.stretches[1:] else []
    rows = [
        (start_us, worker.task, worker.step_us, worker.own_us, worker.waiting_us)
        for start_us, workers in several or [(None, cluster.workers)]
        for worker in workers
    ]
    return table((">From", "Worker", ">Step", ">Own work", ">Waiting"), rows, (duration, str, *[duration] * 3))


def tables(cluster: ClusterSummary, top: int) -> Page:
    servers = [(server.task, server.bytes, server.busy_us) for server in cluster.parameter_servers]
    return (
        _workers(cluster)
        + table(("Parameter server", ">Traffic a step", ">Busy"), servers, (str, size, duration))
        + table(("Link", ">Traffic a step"), [(flow.name, flow.bytes) for flow in cluster.links[:top]], (str, size))
        + table(
            ("Variable", ">Traffic a step"),
            [(Ref(flow.name), flow.bytes) for flow in cluster.variables[:top]],
            (str, size),
        )
    )
