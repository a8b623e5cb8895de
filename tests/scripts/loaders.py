"""loaders.py KIND...: for each, a loop that waits for work which is done elsewhere. Its run folder has that name."""

import concurrent.futures
import multiprocessing
import queue
import socket
import sys
import threading
import time

import numpy as np


def compute(_=None):
    until = time.thread_time() + 0.04
    while time.thread_time() < until: sum(range(20_000))  # computes  # noqa: E701  # fmt: skip
    return np.ones([4, 8], "f")


def doze(_=None):
    time.sleep(0.1)  # dozes
    return np.ones([4, 8], "f")


def download(connection):
    connection.send(b"?")
    connection.recv(1)  # downloads
    return np.ones([4, 8], "f")


def forever(work):
    def run():
        while True:
            work()

    threading.Thread(target=run, daemon=True).start()


def from_a_queue():
    batches = queue.Queue(2)
    forever(lambda: time.sleep(30))  # A thread that only sleeps is not what the loop waits for.
    forever(lambda: batches.put(doze()))
    return batches.get


def from_the_network():
    server, pool = socket.socket(), concurrent.futures.ThreadPoolExecutor(1)
    server.bind(("127.0.0.1", 0))
    server.listen(1)
    connection, peer = socket.create_connection(server.getsockname()), server.accept()[0]
    threading.Thread(
        target=lambda: [time.sleep(0.1) or peer.send(b"!") for _ in iter(lambda: peer.recv(1), b"")], daemon=True
    ).start()
    return lambda: pool.submit(download, connection).result()


def from_threads():
    pool = concurrent.futures.ThreadPoolExecutor(3)
    return lambda: list(pool.map(compute, range(3))).pop()


def from_processes(method):
    pool = multiprocessing.get_context(method).Pool(1)
    return lambda: pool.apply(compute)


SOURCES = {
    "queue": from_a_queue,
    "network": from_the_network,
    "threads": from_threads,
    "fork": lambda: from_processes("fork"),
    "spawn": lambda: from_processes("spawn"),
}

if __name__ == "__main__":
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    for kind in sys.argv[1:]:
        with tf.Graph().as_default():
            rows = fed = tf.placeholder(tf.float32, [4, 8])
            take = SOURCES[kind.split()[0]]()
            if "generator" in kind:
                made = tf.data.Dataset.from_generator(lambda take=take: (take() for _ in range(99)), tf.float32, [4, 8])
                rows = tf.data.make_one_shot_iterator(made).get_next()
            train_op = tf.train.GradientDescentOptimizer(0.1).minimize(rows @ tf.get_variable(kind.split()[0], [8, 1]))
            with tf.Session() as session:
                session.run(tf.global_variables_initializer())
                for _ in range(20 if kind == "threads" else 36):
                    session.run(train_op, None if "generator" in kind else {fed: take()})
