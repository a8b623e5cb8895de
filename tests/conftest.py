"""A test that does not apply to an environment is skipped there, and says why."""

import fcntl
import gc
import os
import shutil
import tarfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support import FIXTURES, STARTUP

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads spin in each new process.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(STARTUP)]))  # For trials.
os.environ.pop("TF_CONFIG", None)
os.environ["STEPTRACE_HANG_SECS"] = "3600"  # A busy machine can take 30 s to reach a step. Tests of hangs set it.
settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all of TensorFlow's modules.


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Gives the folder of a scenario, which whichever of pytest's workers first wants it fills, by `record(folder)`."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def folder_of(name, record):
        folder, done = base / f"recorded-{name}", base / f"recorded-{name}.done"
        with open(str(base / f"recorded-{name}.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(str(folder), ignore_errors=True)
                folder.mkdir()
                record(folder)
                done.touch()
        return folder

    return folder_of


def unpacked(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp(name)
    with tarfile.open(str(FIXTURES / f"{name}.tar.xz")) as archive:
        archive.extractall(str(folder))
    return folder


@pytest.fixture(scope="session")
def format_1(tmp_path_factory):
    """Folders that 8b23830 (`first`) and 3c7e8e5 wrote, each beside what that commit's `summary --json` said."""
    return unpacked("format_1", tmp_path_factory)


@pytest.fixture(scope="session")
def format_2(tmp_path_factory):
    """Likewise of 04b5e80."""
    return unpacked("format_2", tmp_path_factory)
