"""Installs steptrace as a user would, beside each checked release of TensorFlow: ./dev matrix [VERSION...]

Nothing that was there may change its version, `pip check` must pass, `run`, `report` and `tune` must work, and so must
a short job with each kind of loop.
"""

import functools
import json
import os
import pathlib
import platform
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

ROOT = pathlib.Path(__file__).absolute().parent.parent
CPU = "tensorflow-cpu" if (sys.platform, platform.machine()) == ("linux", "x86_64") else "tensorflow"
# By release: the Python, and what its users have.
RELEASES = {
    "1.15": ("3.7", ["tensorflow-gpu==1.15", "protobuf<3.21", "numpy<1.19"]),
    "2.4": ("3.8", [f"{CPU}==2.4.*"]),
    "2.6": ("3.7", [f"{CPU}==2.6.*", "keras==2.6.*"]),  # It has the narrowest pins.
    "2.10": ("3.10", [f"{CPU}==2.10.*", "numpy<2"]),
    "2.13": ("3.11", [f"{CPU}==2.13.*"]),
    "2.15": ("3.11", [f"{CPU}==2.15.*"]),
    "2.16": ("3.11", [f"{CPU}==2.16.*"]),
    "2.19": ("3.12", [f"{CPU}==2.19.*"]),
    "newest": ("3.11", [CPU]),
}


def check(python, wanted, folder):
    def call(program, *arguments):
        done = subprocess.run(
            [folder / "env/bin" / program, *arguments], cwd=folder, env=variables, capture_output=True
        )
        assert done.returncode == 0, f"{program} {arguments}:\n{(done.stdout + done.stderr).decode()[-3000:]}"
        return done.stdout.decode()

    def installed():
        return {each["name"]: each["version"] for each in json.loads(call("pip", "list", "--format=json"))}

    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    subprocess.check_call([python, "-m", "venv", folder / "env"])
    call("pip", "install", "pip==24.0")  # The last for Python 3.7, whose own cannot back out of a wrong choice.
    call("pip", "install", *wanted)
    before = installed()
    call("pip", "install", f"{copy_of_source(folder)}[demo,shell]")
    moved = {name: (version, installed().get(name)) for name, version in before.items() - installed().items()}
    assert not moved, f"moved: {moved}"
    call("pip", "check")
    shutil.copy(ROOT / "tests/scripts/sleepy.py", folder)
    call("steptrace", "run", "--output_dir=run", "sleepy.py")
    findings = json.loads(call("steptrace", "advise", "run", "--json"))["findings"]
    assert any((each["source"] or "").startswith("sleepy.py:") for each in findings if each["saving_us"]), findings
    call("steptrace", "report", "run")
    isolation = [] if subprocess.call("unshare -rmn true", shell=True) == 0 else ["--allow=side_effects"]
    assert json.loads(call("steptrace", "tune", "--json", "--budget=30", *isolation, "sleepy.py"))["baseline_us"]
    call("pip", "install", "pytest", "hypothesis")
    call("python", "-m", "pytest", "source/tests/tf/test_runtimes.py")


def copy_of_source(folder):
    """pip would leave a build in the checkout."""
    skipped = shutil.ignore_patterns(".*", "bazel-*", "build", "node_modules", "__pycache__", "*.egg-info")
    return shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=skipped)


def try_release(pythons, release):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            check(pythons[RELEASES[release][0]], RELEASES[release][1], pathlib.Path(scratch))
        except AssertionError as error:
            print(f"It failed beside TensorFlow {release}: {error}", flush=True)
            return False
    print(f"steptrace installs and works beside TensorFlow {release}.", flush=True)
    return True


if __name__ == "__main__":
    pythons = dict(each.split("=") for each in sys.argv[1:] if "=" in each)
    releases = [each for each in sys.argv[1:] if "=" not in each] or RELEASES
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(functools.partial(try_release, pythons), releases))))
