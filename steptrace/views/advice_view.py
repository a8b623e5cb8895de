"""Lays out findings."""

from steptrace.analysis.advice import Advice
from steptrace.units import duration, plural, size
from steptrace.views.page import Line, Page, Style, warnings


def page(advice: Advice) -> Page:
    subject = f" in step {advice.step}, which took {duration(advice.wall_us)}" if advice.wall_us is not None else ""
    blocks: Page = [
        Line(
            f"{plural(len(advice.findings), 'finding') if advice.findings else 'No findings'}{subject}.", Style.HEADLINE
        )
    ]
    blocks += warnings(advice.warnings)
    for rank, finding in enumerate(advice.findings, start=1):
        saving = (
            duration(finding.saves_us)
            if finding.saves_us
            else size(finding.saves_bytes)
            if finding.saves_bytes
            else None
        )
        blocks += [
            Line(""),
            Line(f"{rank}. {finding.title}" + (f" (saves at most {saving})" if saving else ""), Style.HEADLINE),
        ]
        blocks.append(Line(f"   {finding.evidence}"))
        blocks += [Line(f"   Made at {finding.source}.")] if finding.source else []
        blocks.append(Line(f"   Fix: {finding.fix}"))
    return blocks
