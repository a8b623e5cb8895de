"""How much of the possible gain does `steptrace tune` give by itself, on trainers that other people wrote?

    python -m benchmarks.public_trainers FOLDER [NAME...] [--budget=SECONDS] [--rounds=N]

FOLDER has a folder for each trainer, with two checkouts of it: `original`, and `best`, which you have made as fast as
you can without changing what it learns. Beside them, `trainer.json` has the `command` that trains, as a list of a
Python, a script and its arguments; any `environment` that it needs, and any `best_environment` on top of that; and
`learns`, a pattern whose last match in the output is the model's score. What `tune` wrote is left beside them.
"""

import argparse
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict, List

from benchmarks import measure

_ROOT = Path(__file__).absolute().parent.parent
_LEAST_SHARE = 0.5  # Of the seconds that the best effort saves.
_NOISE = 0.05  # Of the original's time.
# The scores are compared under seeds that owe nothing to steptrace.
_SEEDED = """
import os, random, runpy, sys, numpy, wrapt
def seed(tensorflow=None):
    random.seed(0), numpy.random.seed(0), tensorflow and tensorflow.compat.v1.set_random_seed(0)
seed(), wrapt.register_post_import_hook(seed, "tensorflow")  # The script's own import may be part of its edit.
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def _environment(*changes: Dict[str, str]) -> Dict[str, str]:
    variables = {name: value for given in (os.environ, *changes) for name, value in given.items()}
    return {**variables, "PYTHONPATH": os.pathsep.join(filter(None, [str(_ROOT), variables.get("PYTHONPATH")]))}


def _tune(folder: Path, trainer: Dict[str, Any], budget: float) -> Dict[str, Any]:
    tuned, (python, *program) = folder / "tuned", trainer["command"]
    shutil.rmtree(tuned, ignore_errors=True)
    shutil.copytree(folder / "original", tuned)
    command = [python, "-m", "steptrace", "tune", "--json", f"--budget={budget}", *program]
    variables = _environment(trainer.get("environment", {}))
    done = subprocess.run(command, cwd=tuned, env=variables, capture_output=True, text=True)
    (folder / "tune.log").write_text(done.stderr)
    result = json.loads(done.stdout or "{}")
    if result.get("patch"):
        subprocess.run(["git", "apply", result["patch"]], cwd=tuned, check=True)
    return result


def _train(checkout: Path, command: List[str], variables: Dict[str, str], learns: str, scores: List[str]) -> float:
    """In a copy, so that no run finds what an earlier one cached."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(checkout, os.path.join(scratch, "checkout")))
        (copy / "seeded_run.py").write_text(_SEEDED)
        started = time.perf_counter()
        done = subprocess.run(command, cwd=copy, env=variables, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    found = re.findall(learns, done.stdout)
    if done.returncode or not found:
        sys.exit(f"{checkout} did not train to the end:\n{done.stderr[-2000:]}")
    scores.append(found[-1])
    return seconds


def _gains_enough(folder: Path, budget: float, rounds: int) -> bool:
    trainer = json.loads((folder / "trainer.json").read_text())
    result, (python, *program), own = _tune(folder, trainer, budget), trainer["command"], trainer.get("environment", {})
    settings = dict(result.get("settings", {}))
    changes = {"original": {}, "best": trainer.get("best_environment", {}), "tuned": settings.pop("environment", {})}
    launcher = {"tuned": ["-m", "steptrace", "run", "--no_profile", "--gin_file=tuned.gin"] * bool(settings)}
    scores: Dict[str, List[str]] = {name: [] for name in changes if name != "tuned" or result.get("improved")}
    contenders = {
        name: functools.partial(
            _train,
            folder / name,
            [python, *launcher.get(name, ()), "seeded_run.py", *program],
            _environment(own, changes[name]),
            trainer["learns"],
            scores[name],
        )
        for name in scores
    }
    secs = {name: min(times) for name, times in measure.interleaved(contenders, rounds).items()}  # Noise only adds.
    original, best, tuned = secs["original"], secs["best"], secs.get("tuned", secs["original"])
    possible, gained = original - best, original - tuned
    share = f"{gained / possible:.0%} of the gain" if possible > _NOISE * original else "nothing to gain"
    did = [change["what"] for change in result.get("changes", ())] or result.get("conclusion", "failed")
    figures = f"{original:.1f} s, best {best:.1f} s, tuned {tuned:.1f} s: {share}, by {did}; scores {scores}"
    measure.judge(f"{folder.name} is no slower", figures, gained > -_NOISE * original)
    return possible > _NOISE * original and gained >= _LEAST_SHARE * possible


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--budget", type=float, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    names = flags.names or sorted(path.parent.name for path in flags.folder.glob("*/trainer.json"))
    if not names:
        sys.exit(f"No folder in {flags.folder} has a trainer.json.")
    met = sum(_gains_enough(flags.folder.absolute() / name, flags.budget, flags.rounds) for name in names)
    measure.judge(
        f"{_LEAST_SHARE:.0%} of the gain", f"on {met} of {len(names)}, target 8 in 12", met * 12 >= 8 * len(names)
    )
    sys.exit(bool(measure.missed))


if __name__ == "__main__":
    main()
