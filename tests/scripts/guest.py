"""guest.py HOST...: a seeded session loop in a program with habits that a guest must not upset."""

import sys

HOSTS = sys.argv[1:]
if "gevent" in HOSTS:
    import gevent.monkey

    gevent.monkey.patch_all()
if "eventlet" in HOSTS:
    import eventlet

    eventlet.monkey_patch()
import os  # noqa: E402
import signal  # noqa: E402
import threading  # noqa: E402
import time  # noqa: E402

if "polls" in HOSTS:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
import tensorflow.compat.v1 as tf  # noqa: E402

hooks = []
if "hooks" in HOSTS:
    from steptrace.hooks import TraceHook

    hooks = [TraceHook("steptrace-run", "auto")]
tf.disable_eager_execution()
weight, notices, intervals = tf.Variable(1.0), [], set()
train_op = tf.train.GradientDescentOptimizer(0.01).minimize(weight**2)
with tf.train.MonitoredSession(hooks=hooks) as session:
    for step in range(1, 61):
        session.run(train_op)
        time.sleep(0.001)
        intervals.add(sys.getswitchinterval())
        if step == 7 and "gevent" in HOSTS:  # libev's handler is in C, where `signal` cannot see it.
            gevent.signal_handler(signal.SIGTERM, notices.append, 1)
        if step == 31 and {"polls", "gevent"} & set(HOSTS):
            os.kill(os.getpid(), signal.SIGTERM)
    is_warned = bool(notices) or signal.SIGTERM in signal.sigpending()
    print(is_warned, intervals, threading.active_count(), session.run(weight))
try:
    os.wait()
except ChildProcessError:
    print("no children")
