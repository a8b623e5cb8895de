"""What people attach to bug reports holds none of their secrets."""

import re

from tests.support import SCRIPTS, cli, python

KEEPS_THE_GRAPH = re.compile(r"graph\.meta|run_metadata-\d+\.pb")


def secrets_in(path):
    return set(re.findall(rb"SECRET-[a-z]+", path.read_bytes()))


def test_no_file_keeps_a_secret_but_the_graph_and_the_config_their_own(tmp_path, monkeypatch):
    home = tmp_path / "SECRET-home"
    home.mkdir()
    (home / "job.py").write_text((SCRIPTS / "secretive.py").read_text())
    variables = {"HOME": str(home), "TOKEN": "SECRET-environment"}
    python("-m", "steptrace", "run", "job.py", "--key=SECRET-argument", cwd=str(home), env=variables, code=1)
    folder, allowed = (
        home / "steptrace-run",
        {"operative_config.gin": {b"SECRET-gin"}, "manifest.json": {b"SECRET-raised"}},
    )
    for path in filter(lambda each: each.is_file(), folder.rglob("*")):
        own = (
            {b"SECRET-constant", b"SECRET-input"}
            if KEEPS_THE_GRAPH.fullmatch(path.name)
            else allowed.get(path.name, set())
        )
        assert secrets_in(path) <= own, path.name
    (folder / "run_metadata-6.pb").write_text("So that a warning names a path.")
    monkeypatch.setenv("HOME", str(home))
    assert cli("report", folder, "-o", tmp_path / "report.html").code == 0
    assert cli("diff", folder, folder, "-o", tmp_path / "diff.html").code == 0
    assert secrets_in(tmp_path / "report.html") == secrets_in(tmp_path / "diff.html") == set()
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in (r"time.sleep(0.004 * bool(\"...\"))", "died of", "Ignored run_metadata-6.pb"))
