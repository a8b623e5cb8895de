"""The program with some settings and some edits."""

import dataclasses
from typing import NamedTuple, Tuple

from steptrace.remedies.edits.edit import Edit
from steptrace.remedies.inspection import Place
from steptrace.remedies.source.patch import Patch
from steptrace.tuning.settings import Settings


class Candidate(NamedTuple):
    settings: Settings = Settings()  # Their lines are those of the source without the edits.
    edits: Tuple[Edit, ...] = ()

    def plus(self, later: "Candidate") -> "Candidate":
        return Candidate(self.settings.plus(later.settings), self.edits + later.edits)

    @property
    def patch(self) -> Patch:
        return Patch(splice for edit in self.edits for splice in edit.splices)

    @property
    def fits(self) -> bool:
        """Its edits can all be made together."""
        clashes = (edit.excludes in other.what for edit in self.edits if edit.excludes for other in self.edits)
        return self.patch.fits and not any(clashes)

    @property
    def opening(self) -> Tuple[Edit, ...]:
        """What it does differently before TensorFlow has loaded."""
        return tuple(edit for edit in self.edits if edit.precedes_tensorflow)

    @property
    def applied(self) -> Settings:
        """The settings that go with the patched source."""
        patch, moved = self.patch, {}
        for place, calls in self.settings.parallel_calls.items():
            name, _, line = place.rpartition(":")
            moved[f"{name}:{patch.after(Place(patch.path_of(name), int(line))).line}"] = calls
        return dataclasses.replace(self.settings, parallel_calls=moved)

    @property
    def own_parameters(self) -> str:
        return str(Settings(flags=self.settings.flags, gin_params=self.settings.gin_params))
