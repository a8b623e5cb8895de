"""One training job: its input, its graph and its evaluation, whichever API then runs it."""

from dataclasses import dataclass
from typing import Any, Callable, List, NamedTuple, Optional

import gin
import numpy as np

from steptrace.hooks.runtime.compat import tf
from steptrace.models.cluster_task import ClusterTask, SyncHook
from steptrace.models.datasets.source import Data, Split
from steptrace.models.model import Model

_EVALUATION_BATCH = 250

for _name in ("GradientDescent", "Momentum", "Adam", "Adagrad", "RMSProp"):
    gin.external_configurable(getattr(tf.train, f"{_name}Optimizer"), f"{_name}Optimizer", module="steptrace.models")


@gin.configurable(module="steptrace.models", denylist=["step"])
def learning_rate(step: Any, initial: float = 0.001, decay_steps: Optional[int] = None, decay_rate: float = 0.1) -> Any:
    """The learning rate at `step`.

    Args:
        initial: the rate at the start.
        decay_steps: how often it falls. None keeps it constant.
        decay_rate: the factor of each fall.
    """
    return (
        tf.train.exponential_decay(initial, step, decay_steps, decay_rate, staircase=True) if decay_steps else initial
    )


@gin.configurable(module="steptrace.models", allowlist=["shuffle_buffer", "parallel_calls", "prefetch"])
def input_pipeline(
    split: Split,
    prepare: Callable[[Any, bool], Any],
    batch_size: int,
    training: bool,
    seed: Optional[int] = None,
    shuffle_buffer: int = 10_000,
    parallel_calls: Optional[int] = 2,
    prefetch: int = 2,
) -> Any:
    """Batches of images and labels.

    Args:
        shuffle_buffer: how many examples are shuffled at a time.
        parallel_calls: how many images are prepared at once. None: one, which makes augmentation repeatable.
        prefetch: how many batches are made ahead. 0: none, so each step waits for its batch.
    """

    def examples(_: Any) -> Any:
        # Handed over at run time: as constants the arrays would be copied into every graph and trace.
        images, labels = tf.py_func(
            lambda: (np.ascontiguousarray(split.images), split.labels), [], [tf.uint8, tf.int32]
        )
        sliced = tf.data.Dataset.from_tensor_slices((tf.reshape(images, split.images.shape), tf.reshape(labels, [-1])))
        return sliced.shuffle(shuffle_buffer, seed).repeat() if training else sliced

    dataset = tf.data.Dataset.range(1).flat_map(examples)
    dataset = dataset.map(lambda image, label: (prepare(image, training), label), parallel_calls)
    dataset = dataset.batch(batch_size, drop_remainder=training)
    return dataset.prefetch(prefetch) if prefetch else dataset


class TrainingGraph(NamedTuple):
    loss: Any
    train_op: Any
    hooks: List[Any]


@dataclass
class Job:
    model: Model
    data: Data
    task: ClusterTask
    model_dir: str
    max_steps: int
    batch_size: int
    optimizer: Callable[[Any], Any]
    hooks: List[Any]
    session_config: Any
    checkpoint_steps: int
    warm_start_from: Optional[str]
    seed: Optional[int]
    sync_replicas: bool
    strategy: Optional[str]
    device_fn: Optional[Callable[[Any], str]]

    def batches(self) -> Any:
        seed = None if self.seed is None else self.seed + self.task.rank
        return input_pipeline(self.data.train, self.model.prepare, self.batch_size, True, seed)

    def build(self, images: Any, labels: Any) -> TrainingGraph:
        logits = self.model.network(images, True)
        with tf.name_scope("loss"):
            errors = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
            loss = tf.add_n([tf.reduce_mean(errors), *tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)])
        step = tf.train.get_or_create_global_step()
        optimizer, hooks = self.optimizer(learning_rate(step)), []
        if self.sync_replicas:
            optimizer = tf.train.SyncReplicasOptimizer(optimizer, self.task.workers, self.task.workers)
            # With no spare tokens the workers move in lock step, and so stop together.
            hooks.append(SyncHook(optimizer.make_session_run_hook(self.task.is_chief, num_tokens=0)))
        return TrainingGraph(loss, optimizer.minimize(loss, step), hooks)

    def checkpointed_step(self) -> int:
        checkpoint = tf.train.latest_checkpoint(self.model_dir)
        return int(tf.train.load_variable(checkpoint, "global_step")) if checkpoint else 0

    def test_accuracy(self) -> float:
        """Of the latest checkpoint."""
        with tf.Graph().as_default():
            batches = input_pipeline(self.data.test, self.model.prepare, _EVALUATION_BATCH, False)
            iterator = tf.data.make_initializable_iterator(batches)
            images, labels = iterator.get_next()
            right = tf.count_nonzero(
                tf.equal(tf.argmax(self.model.network(images, False), 1, output_type=tf.int32), labels)
            )
            with tf.Session() as session:
                tf.train.Saver().restore(session, tf.train.latest_checkpoint(self.model_dir))
                session.run(iterator.initializer)
                count = len(self.data.test.labels)
                return float(sum(session.run(right) for _ in range(0, count, _EVALUATION_BATCH)) / count)
