"""Times a plain session's runs until one of them is a step. Many a session only restores and predicts."""

import contextlib
import weakref
from time import perf_counter
from typing import Any

from steptrace.hooks.graph.run_kinds import RunKinds
from steptrace.hooks.graph.run_roles import RunRoles
from steptrace.model.loop import Loop
from steptrace.probe.loop_log import LoopLog
from steptrace.probe.owner import Probe

_MOST_UNSENT = 1000


class LooseRuns:
    def __init__(self, probe: Probe, session: Any, roles: RunRoles) -> None:
        self._log = LoopLog(probe, Loop())
        self._kinds = RunKinds(roles, self._log)
        self.finish = weakref.finalize(session, self._log.finish)

    def run(self, run: Any, fetches: Any, *args: Any, **kwargs: Any) -> Any:
        started = perf_counter()
        results = run(fetches, *args, **kwargs)
        with contextlib.suppress(Exception):  # The samples still show the run.
            signature = self._kinds.signature(fetches)
            known = self._kinds.known.get(signature) or self._kinds.learn(fetches, signature, may_be_step=False)
            self._log.ended(known, started)
            if len(self._log.events) > _MOST_UNSENT:
                self._log.pass_on()
        return results
