"""The system calls that Python lacks. Each raises `OSError`."""

import ctypes
import functools
import os
from typing import Optional

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
READ_ONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 1, 0x20, 0x1000, 0x4000, 0x40000
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "nvidia*", "dri", "kfd", "dxg", "accel*")  # A job's.
_DETACH = 2
_SET_PARENT_DEATH_SIGNAL, _DROP_FROM_BOUNDING_SET, _NO_NEW_PRIVILEGES = 1, 24, 38
_ADMINISTER = 21  # CAP_SYS_ADMIN


@functools.lru_cache(1)
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> int:
    given = [os.fsencode(argument) if isinstance(argument, str) else argument for argument in arguments]
    result = int(getattr(_libc(), name)(*given))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def system_call(number: int, *arguments: object) -> int:
    return _call(
        "syscall", *(ctypes.c_long(given) if isinstance(given, int) else given for given in (number, *arguments))
    )


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces)


def mount(source: str, target: str, kind: Optional[str] = None, flags: int = 0, options: Optional[str] = None) -> None:
    _call("mount", source, target, kind, ctypes.c_ulong(flags), options)


def make_read_only(target: str) -> None:
    # A namespace may not clear a flag that it inherited. statvfs gives these three the numbers that mount does.
    inherited = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    mount("none", target, flags=REMOUNT | BIND | READ_ONLY | inherited)


def unmount(target: str) -> None:
    _call("umount2", target, _DETACH)


def change_root(folder: str) -> None:
    """Unlike after `chroot`, no path leads back to the old root."""
    os.chdir(folder)
    _call("pivot_root", ".", ".")
    unmount(".")


def die_with_parent(signal_number: int) -> None:
    _call("prctl", _SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal_number))


def forbid_mounting() -> None:
    """For the programs that this process starts. It matters only to root's, as any other loses its rights at exec."""
    _call("prctl", _DROP_FROM_BOUNDING_SET, ctypes.c_ulong(_ADMINISTER))


def forbid_privileges() -> None:
    _call("prctl", _NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
