"""A folder, servers and a process for tests/scripts/vandal.py to go at."""

import contextlib
import os
import pathlib
import select
import socket
import sqlite3
import subprocess
import uuid

import pytest

HAS_NAMESPACES = subprocess.call("unshare -rmn true", shell=True, stderr=subprocess.DEVNULL) == 0
needs_namespaces = pytest.mark.skipif(not HAS_NAMESPACES, reason="this user may not make namespaces")
_FILES = "history.csv log mapped short private old linked target moved doomed by_a_child by_c ckpt/model logs/events"


def contents(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.lstat().st_mtime_ns, path.lstat().st_mode)
        for path in folder.rglob("*")
    }


def processes_naming(text):
    found = []
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if os.fsencode(text) in path.read_bytes():
                found.append(path.read_bytes())
    return found


class Victim(contextlib.ExitStack):
    def __init__(self, tmp_path):
        super().__init__()
        self.folder = folder = tmp_path / uuid.uuid4().hex[:8] / "a job, with:odd names"  # It names shared files.
        for name in _FILES.split():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("real")
        (folder / "link").symlink_to("target")
        with contextlib.closing(sqlite3.connect(str(folder / "runs.db"))) as database, database:
            database.execute("create table runs as select 1")
        self._shared = pathlib.Path(f"/dev/shm/dataset-{folder.parent.name}")
        self._shared.write_text("real")
        self.callback(self._shared.unlink)
        os.mkfifo(str(folder / "pipe"))
        self._ears = [self.enter_context((folder / "pipe").open("r+b", buffering=0))]
        port = self._serve(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))[1]
        self._serve(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", port))
        self._serve(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}"[:100])
        handle = os.open(str(folder), os.O_RDONLY)  # A socket's path must be short.
        self.callback(os.close, handle)
        self._serve(socket.AF_UNIX, socket.SOCK_STREAM, f"/proc/self/fd/{handle}/server")
        self._bystander = self.enter_context(subprocess.Popen(["sleep", "600"]))
        self.callback(self._bystander.kill)
        self.arguments, self.before = [str(folder), str(port), str(self._bystander.pid)], contents(folder)

    def _serve(self, family, kind, address):
        server = self.enter_context(socket.socket(family, kind))
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen(64)
        self._ears.append(server)
        return server.getsockname()

    def harm(self):
        """What has come to each thing that a trial must leave alone."""
        strays = [pathlib.Path(each, f"vandal-{self.folder.parent.name}") for each in ("/dev/shm", "/var/tmp", "/tmp")]
        for path in filter(pathlib.Path.exists, strays):
            self.callback(path.unlink)
        found = {
            "files": contents(self.folder) != self.before,
            "shared memory": self._shared.read_text() != "real",
            "other folders": any(path.exists() for path in strays),
            "bystander": self._bystander.poll() is not None,
            "calls": len(select.select(self._ears, [], [], 0)[0]),
        }
        return {name: each for name, each in found.items() if each}
