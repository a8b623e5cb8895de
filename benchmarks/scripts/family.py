"""python family.py (exec | fork | work) COUNT. It prints one figure."""

import multiprocessing
import os
import subprocess
import sys
import time


def compute(seconds: float, depth: int = 20) -> float:
    """Returns the CPU time of the process's other threads, as a share of this one's."""
    if depth:  # A loader's stack is about this deep.
        return compute(seconds, depth - 1)
    began, all_began = time.thread_time(), time.process_time()
    while time.thread_time() - began < seconds:
        sum(number * number for number in range(10_000))
    return (time.process_time() - all_began) / (time.thread_time() - began) - 1


def fork() -> None:
    os.waitpid(os.fork() or os._exit(0), 0)


if __name__ == "__main__":
    kind, count = sys.argv[1], int(sys.argv[2])
    if kind != "exec":
        import tensorflow.compat.v1 as tf

        tf.Session().close()
    if kind == "work":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(compute, [count]))
    else:
        started = time.perf_counter()
        for _ in range(count):
            fork() if kind == "fork" else subprocess.check_call([sys.executable, "-c", ""])
        print((time.perf_counter() - started) / count)
