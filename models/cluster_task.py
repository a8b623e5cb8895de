"""This process's place in a cluster, from TF_CONFIG."""

import json
import os
import time
from dataclasses import dataclass, field
from typing import Any, Dict, List

from steptrace.errors import InputError
from steptrace.hooks.runtime.compat import tf


@dataclass
class ClusterTask:
    cluster: Dict[str, List[str]] = field(default_factory=dict)  # Empty for a job of one process.
    job: str = "chief"
    index: int = 0

    @classmethod
    def from_environment(cls) -> "ClusterTask":
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            if not config.get("cluster"):
                return cls()
            task = cls(config["cluster"], config["task"]["type"], int(config["task"].get("index", 0)))
            known = task.job in ("chief", "worker", "ps") and 0 <= task.index < len(task.cluster.get(task.job, ()))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f'TF_CONFIG is not JSON with a "cluster" and a "task" ({type(error).__name__}: {error}).'
            ) from None
        if not known:
            raise InputError(f"TF_CONFIG: {task.job} {task.index} is not a chief, worker or ps task of its cluster.")
        return task

    @property
    def name(self) -> str:
        return f"{self.job}-{self.index}" if self.cluster else ""

    @property
    def device(self) -> str:
        return f"/job:{self.job}/task:{self.index}"

    @property
    def workers(self) -> int:
        return max(len(self.cluster.get("chief", ())) + len(self.cluster.get("worker", ())), 1)

    @property
    def rank(self) -> int:
        return self.index + (self.job == "worker" and "chief" in self.cluster)

    @property
    def is_chief(self) -> bool:
        return self.job != "ps" and self.rank == 0

    def start_server(self, config: Any) -> Any:
        return tf.train.Server(
            tf.train.ClusterSpec(self.cluster), job_name=self.job, task_index=self.index, config=config
        )


class WaitForChief(tf.train.SessionRunHook):
    """Holds a worker until the variables exist. TensorFlow would look only every 30 seconds."""

    def __init__(self, target: str, config: Any) -> None:
        self._target, self._config = target, config

    def begin(self) -> None:
        missing = tf.report_uninitialized_variables(tf.global_variables())
        with tf.Session(self._target, config=self._config) as session:
            while len(session.run(missing)):
                time.sleep(0.2)


class SyncHook(tf.train.SessionRunHook):
    """Runs `SyncReplicasOptimizer`'s hook under a coordinator of its own.

    Its thread ends blocked on gradients that never come, and the session's coordinator would wait two minutes for it.
    """

    def __init__(self, hook: Any) -> None:
        self._hook = hook

    def begin(self) -> None:
        self._hook.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._coordinator = tf.train.Coordinator()
        self._hook.after_create_session(session, self._coordinator)

    def before_run(self, run_context: Any) -> None:
        self._coordinator.raise_requested_exception()

    def end(self, session: Any) -> None:
        self._coordinator.request_stop()
