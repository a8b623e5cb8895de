"""Starts a scribe: entry.py PATH SOCKET (detach | LAUNCH). It is run as a file, so it needs no install."""

import os
import sys


def main(path: str, descriptor: str, how: str) -> None:
    if how == "detach" and hasattr(os, "fork") and os.fork():
        os._exit(0)
    import importlib.util
    import signal

    if os.name == "posix":  # A scheduler signals every process of a job. This one ends when the trainer has.
        signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))
        os.nice(5)  # No lower, as a job that ends waits for it, however crowded the machine is.
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.chdir(os.path.abspath(os.sep))
    sys.path[:] = dict.fromkeys([*sys.path[1:], *path.split(os.pathsep)])
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    spec = importlib.util.spec_from_file_location("steptrace", os.path.join(home, "__init__.py"))
    assert spec and spec.loader
    sys.modules["steptrace"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module("steptrace.scribe.service").serve(int(descriptor), None if how == "detach" else how)


if __name__ == "__main__":
    main(*sys.argv[1:])
