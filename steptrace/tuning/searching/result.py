"""What a tuning found."""

from dataclasses import dataclass, field
from typing import Dict, List, Optional

from steptrace.analysis.findings.finding import Finding
from steptrace.formats.files.json_text import JsonObject
from steptrace.model.redaction import PRIVATE
from steptrace.remedies.remedy import Change
from steptrace.text_enum import TextEnum
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.confirmation import Speedup
from steptrace.tuning.same_examples import Examples
from steptrace.tuning.sameness import Sameness
from steptrace.tuning.trial import Trial


class Conclusion(TextEnum):
    FASTER = "faster"
    NOTHING_BETTER = "nothing better"
    UNCONFIRMED = "unconfirmed"  # Something looked faster, but the budget or the noise allowed no proof.
    INTERRUPTED = "interrupted"


class Extent(TextEnum):
    """What a job's time is of."""

    WHOLE = "whole"
    PROJECTED = "projected"  # The whole job, from its first steps and a profile of all of it.
    START = "start"  # As many steps as the profile saw. Nobody knows how many more there are.


@dataclass
class Gain:
    source: Optional[str]  # None for a setting.
    what: str
    speedup: float  # On top of the gains before it, in the search's few trials.


@dataclass
class Doubt:
    source: str
    what: str
    why: str


@dataclass
class Tuning:
    improved: bool = False
    conclusion: Conclusion = Conclusion.INTERRUPTED
    baseline_us: Optional[float] = None  # Of a step.
    best_us: Optional[float] = None  # The baseline's, unless `improved`.
    settings: JsonObject = field(default_factory=dict)  # This and the next four are empty, unless `improved`.
    job_speedup: Optional[float] = None
    patch: Optional[str] = None
    diff: List[str] = field(default_factory=list)  # The patch, without its strings and comments.
    changes: List[Gain] = field(default_factory=list)
    speedup: Optional[Speedup] = None  # Of the candidate's job, or with the script's own parameters, of its examples.
    baseline_job_us: Optional[float] = None
    best_job_us: Optional[float] = None
    extent: Extent = Extent.WHOLE
    job_steps: int = 0  # That the job's times are of.
    timed_steps: Optional[int] = None  # That were run to confirm them. None: the whole job.
    learning: Optional[Sameness] = None  # None: it was allowed to change.
    candidate: JsonObject = field(default_factory=dict)  # The settings that the search favoured, confirmed or not.
    favoured: List[Gain] = field(default_factory=list)  # Likewise.
    baseline_examples: Optional[int] = None
    best_examples: Optional[int] = None
    can_change: List[Change] = field(default_factory=list)  # What the candidate can.
    no_faster: List[str] = field(default_factory=list)
    failed: List[str] = field(default_factory=list)
    refused: List[str] = field(default_factory=list)  # Faster, but seen to change what is learnt.
    unproven: List[Doubt] = field(default_factory=list)  # Not tried, as they could not be shown safe.
    held_back: Dict[str, Change] = field(default_factory=dict)  # Worth trying, but not allowed.
    out_of_time: List[str] = field(default_factory=list)  # Worth trying, but the budget ran out.
    budget_needed: Optional[float] = None  # To try those too, and to confirm.
    session_share: Optional[float] = None  # Of the step, what settings can reach at all.
    trials: List[Trial] = field(default_factory=list)
    seconds: float = 0
    has_session: bool = True
    first_batches: Optional[Examples] = None  # Under the candidate, if it runs Python or state sooner.
    findings: List[Finding] = field(default_factory=list, metadata={PRIVATE: True})  # Of the latest profile.
    profiled: Candidate = field(default_factory=Candidate, metadata={PRIVATE: True})  # What that was of.
    best: Candidate = field(default_factory=Candidate, metadata={PRIVATE: True})
