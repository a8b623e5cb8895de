"""Real searches, cut down to the moves that a test is about."""

import dataclasses

from steptrace.tuning.course import Course
from steptrace.tuning.searching import bench, moves


def only(monkeypatch, is_wanted):
    """It tries the first option of each wanted move, and times a trial from when TensorFlow has loaded.

    Loading takes as long as the machine's load allows, which would hide a planted gain.
    """
    found, read = moves.worth_trying, Course.from_json

    def wanted(*given):
        return [dataclasses.replace(move, options=move.options[:1]) for move in found(*given) if is_wanted(move)]

    def once_loaded(fields):
        late = fields["loaded_secs"]
        ticks = [(step, age - late) for step, age in fields["ticks"]]
        return read({**fields, "secs": fields["secs"] - late, "ticks": ticks, "loaded_secs": 0})

    monkeypatch.setattr(moves, "worth_trying", wanted)
    monkeypatch.setattr(Course, "from_json", once_loaded)
    monkeypatch.setattr(bench, "_HANG_SECS", 200)
