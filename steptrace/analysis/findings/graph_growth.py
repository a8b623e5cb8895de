"""A graph that gains ops as it trains."""

from typing import Iterator

from steptrace.analysis.findings.evidence import Evidence, Finding


def graph_growth(evidence: Evidence) -> Iterator[Finding]:
    """Between steps of one session: a resumed job may rightly have another graph."""
    if evidence.summary.loop:  # It has measured what the growth costs.
        return
    pairs = [
        (a.info, b.info)
        for a, b in zip(evidence.steps, evidence.steps[1:])
        if a.info.session == b.info.session and a.info.task == b.info.task
    ]
    # A saver or summary made once between two steps is not growth.
    grown = [
        (a, b)
        for a, b in pairs
        if a.graph_ops and (b.graph_ops or 0) - a.graph_ops >= (b.step or 0) - (a.step or 0) > 0
    ]
    if grown and len(grown) * 2 > len(pairs):
        first, last = grown[0][0], grown[-1][1]
        made_late = list(evidence.steps[-1].context.tracebacks.stacks)[first.graph_ops :]
        yield Finding(
            "graph_growth",
            "The graph grows as training runs",
            f"It had {first.graph_ops:,} ops at step {first.step} and {last.graph_ops:,} at step {last.step}.",
            "Build every op before the loop and feed it new values; graph.finalize() will point at the line.",
            made_late[0] if made_late else None,
            saves_us=max((last.run_us or 0) - evidence.wall_us, 0) + (last.between_runs_us or 0),
        )
