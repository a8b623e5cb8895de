"""Three large inputs through `steptrace summary`, each beside its peer, in one run on a current Python.

    ./dev python tf1 -m benchmarks.long_job FOLDER
    pip install xprof . && python -m benchmarks.large_profiles FOLDER FILE.xplane.pb

The first line records ten million steps. The file's step is repeated to 200 MB.
"""

import argparse
import functools
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import against_xprof, measure, scaling

_SUMMARY = ("-m", "steptrace", "summary")
_OVERVIEW = "import sys, xprof.convert.raw_to_tool_data as r; r.xspace_to_tool_data(sys.argv[1:], 'overview_page', %r)"
_MOST_SECS = 1


def _race(rounds: int, **commands: tuple) -> list:
    """For each command, its seconds and its bytes."""
    runs = {name: functools.partial(measure.process, *command) for name, command in commands.items()}
    return [list(zip(*samples)) for samples in measure.interleaved(runs, rounds).values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("long_job", type=Path)
    parser.add_argument("profile", type=Path)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        profile, timeline = Path(scratch, "host.xplane.pb"), f"{scratch}/huge.json"
        profile.write_bytes(against_xprof.repeated(flags.profile))
        ours, peer = _race(3, ours=(*_SUMMARY, profile), peer=("-c", _OVERVIEW % against_xprof.AFRESH, profile))
        measure.ratio(f"{profile.stat().st_size / 1e6:.0f} MB, against xprof's overview", ours[0], peer[0], 1, 1, "s")
        measure.ratio("its memory", ours[1], peer[1], 1, 1e-6, "MB")
        scaling.write(f"{scratch}/huge", 5000)
        ours, peer = _race(5, ours=(*_SUMMARY, timeline), peer=("-c", scaling.LOAD, timeline))
        measure.ratio("a million events, against json.load", ours[0], peer[0], 0.5, 1, "s")
        measure.ratio("its memory", ours[1], peer[1], 1, 1e-6, "MB")
    ours, peer = _race(5, ours=(*_SUMMARY, flags.long_job), peer=(*_SUMMARY, scaling.SMALL_RUN))
    figures = f"{measure.spread(ours[0], 1, 's')} against {measure.spread(peer[0], 1, 's')} for a small run"
    measure.judge("ten million steps", f"{figures}, target {_MOST_SECS} s", statistics.median(ours[0]) <= _MOST_SECS)
    sys.exit(bool(measure.missed))


if __name__ == "__main__":
    main()
