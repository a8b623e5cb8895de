"""Two jobs never hold one folder, with or without locks."""

import concurrent.futures
import os
import subprocess
import sys
import threading

import pytest

from steptrace.record.channel import JobInfo
from steptrace.record.folder import claim
from steptrace.record.folder.run_folder import RunFolder
from tests.support import manifest


@pytest.fixture(params=[True, False], ids=["locks", "no locks"])
def has_locks(request, monkeypatch):
    monkeypatch.setattr(claim, "_has_locks", lambda _: request.param)


def test_jobs_that_start_at_the_same_moment_each_get_a_folder_of_their_own(tmp_path, has_locks):
    start = threading.Barrier(4)

    def take(folder):
        start.wait()
        return claim.FolderClaim(folder)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for round_ in range(30):
            claims = list(pool.map(take, [str(tmp_path / str(round_))] * 4))
            assert len({each.path for each in claims}) == 4
            for each in claims:
                each.release()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_only_a_job_that_is_known_to_be_dead_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "_has_locks", lambda _: False)
    dead = int(subprocess.check_output([sys.executable, "-c", "import os; print(os.getpid())"]))
    (tmp_path / f".steptrace-claim-{claim._machine()}-{dead}-00000000").touch()
    first = claim.FolderClaim(str(tmp_path))
    first.release()
    assert (first.path, os.listdir(str(tmp_path))) == (str(tmp_path), [])
    elsewhere = tmp_path / f".steptrace-claim-another1-{dead}-00000000"
    elsewhere.touch()
    second = claim.FolderClaim(str(tmp_path))
    assert (second.path, second.rival) == (str(tmp_path / "job-2"), str(elsewhere))


def test_a_folder_with_no_locks_is_claimed_by_a_notice_and_a_second_job_moves_on(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "_has_locks", lambda _: False)
    said, job = [], JobInfo("1.15", "", "train")
    folders = [RunFolder(str(tmp_path), name, job, said.append) for name in ("first", "second")]
    assert [manifest(each.path)["job"] for each in folders] == ["first", "second"]
    assert (folders[1].path, len(said), ".steptrace-claim-" in said[0]) == (str(tmp_path / "job-2"), 1, True)
