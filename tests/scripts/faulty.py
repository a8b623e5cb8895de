"""A seeded trainer to which things happen: faulty.py FOLDER FAULT... It prints a digest of its weights for each.

With several faults, each is met by a forked child of its own, in a subfolder, and its exit code is printed too.
"""

import hashlib
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import time

from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import tf
from steptrace.probe import folder as folders
from steptrace.probe import owner
from tests.support import scribe_of, wait_until

NOBODY = 65534


def strike(folder, fault, step):
    if step == 10 and fault in ("deleted", "read_only", "full", "scribe_dies", "scribe_stops", "abandoned"):
        owner.running().wait()
    if step == 10 and fault == "deleted":
        shutil.rmtree(folder)
    if step == 10 and fault == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))
    if step == 10 and fault == "read_only":
        os.chmod(f"{folder}/steptrace-raw", 0o555)
        if os.getuid() == 0:  # Permissions do not bind root.
            os.seteuid(NOBODY)
    if step == 20 and fault == "read_only":
        os.seteuid(os.getuid())
        os.chmod(f"{folder}/steptrace-raw", 0o755)
    if step == 10 and fault == "scribe_dies":
        scribe_of(folder).kill()
    if step in (10, 30) and fault == "scribe_stops":
        folders.MOST_RAW_BYTES = 100_000
        scribe_of(folder).send_signal(signal.SIGSTOP if step == 10 else signal.SIGCONT)
    if step == 10 and fault in ("SIGTERM", "SIGINT", "SIGKILL"):
        os.kill(os.getpid(), getattr(signal, fault))
        time.sleep(60)
    if step == 10 and fault == "os_exit":
        os._exit(3)
    if step == 10 and fault == "exception":
        raise KeyError("the user's own")
    if step == 10 and fault == "fork":
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
        child.start()
        child.terminate()
        child.join()
        assert child.exitcode == -signal.SIGTERM
    if step == 10 and fault == "shared":
        wait_until(lambda: os.path.exists(f"{folder}/job-2/timeline-10.json"))


def train(folder, fault):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    if fault == "no_scribe":
        sys.executable = f"{folder}/no python"
    hooks = [] if fault == "no_hooks" else [TraceHook(folder, "every:1", keep_last=40)]
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        weights = tf.get_variable("weights", [8, 8])
        loss = tf.reduce_sum(tf.random.normal([4, 8]) @ weights)
        train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
        with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
            for number in range(1, 10**9 if fault == "endless" else 31):
                session.run(train_op)
                strike(folder, fault, number)
            print(hashlib.sha1(session.run(weights).tobytes()).hexdigest(), flush=True)


def in_a_child(folder, fault):
    for descriptor, ending in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{folder}.{ending}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    train(folder, fault)


top, *faults = sys.argv[1:]
if len(faults) == 1:
    train(top, *faults)
for each in faults if len(faults) > 1 else ():
    process = multiprocessing.get_context("fork").Process(target=in_a_child, args=[f"{top}/{each}", each])
    process.start()
    process.join()
    print(each, process.exitcode, flush=True)
