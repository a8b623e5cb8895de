"""Runs a job under `MonitoredTrainingSession` or under `Estimator`."""

import contextlib
import importlib.util
from typing import Any, Optional

from steptrace.errors import InputError, unknown
from steptrace.hooks.runtime.compat import VERSION, tf
from steptrace.models.cluster_task import WaitForChief
from steptrace.models.job import Job
from steptrace.models.progress import ProgressHook

STRATEGIES = ("mirrored", "multi_worker_mirrored")


def has_estimator() -> bool:
    return importlib.util.find_spec("tensorflow_estimator") is not None and hasattr(tf, "estimator")


def _serve_variables(job: Job) -> Any:
    """Starts this task's server. Workers see only themselves and the parameter servers, so any one can restart."""
    if not job.task.cluster:
        return None
    if "ps" not in job.task.cluster:
        raise InputError('TF_CONFIG has no "ps" tasks. Add some, or pass --strategy=multi_worker_mirrored.')
    server = job.task.start_server(job.session_config)
    job.session_config.device_filters.extend(["/job:ps", job.task.device])
    if not job.task.is_chief:
        job.hooks = [WaitForChief(server.target, job.session_config), *job.hooks]
    return server


def run_session(job: Job) -> None:
    if job.strategy:
        raise InputError("--strategy needs --api=estimator.")
    server, task = _serve_variables(job), job.task
    with tf.Graph().as_default():
        tf.set_random_seed(job.seed)
        setter = task.cluster and tf.train.replica_device_setter(worker_device=task.device, cluster=task.cluster)
        with tf.device(job.device_fn or setter) if job.device_fn or setter else contextlib.nullcontext():
            iterator = tf.data.make_initializable_iterator(job.batches())
            graph = job.build(*iterator.get_next())
        if job.warm_start_from:
            tf.train.warm_start(job.warm_start_from)
        with tf.train.MonitoredTrainingSession(
            master=server.target if server else "",
            is_chief=task.is_chief,
            checkpoint_dir=job.model_dir if task.is_chief else None,
            scaffold=tf.train.Scaffold(local_init_op=tf.group(iterator.initializer, tf.local_variables_initializer())),
            hooks=[
                tf.train.StopAtStepHook(last_step=job.max_steps),
                ProgressHook(graph.loss, job.max_steps),
                *graph.hooks,
                *job.hooks,
            ],
            save_checkpoint_steps=job.checkpoint_steps,
            save_summaries_steps=None,
            save_summaries_secs=None,
            log_step_count_steps=None,
            config=job.session_config,
        ) as session:
            while not session.should_stop():
                session.run(graph.train_op)


def _strategy(job: Job) -> Optional[Any]:
    if job.strategy == "multi_worker_mirrored":
        return tf.distribute.experimental.MultiWorkerMirroredStrategy()
    if job.strategy == "mirrored" and tf.config.experimental.list_physical_devices("GPU"):
        return tf.distribute.MirroredStrategy()
    if job.strategy == "mirrored":
        job.session_config.device_count["CPU"] = 2
        return tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"], tf.distribute.ReductionToOneDevice())
    if job.strategy:
        raise unknown("strategy", job.strategy, STRATEGIES)
    return None


def run_estimator(job: Job) -> None:
    if not has_estimator():
        raise InputError(f"TensorFlow {VERSION} has no Estimator. Use --api=session.")
    if job.task.cluster and not job.strategy and "chief" not in job.task.cluster:
        raise InputError('Estimator needs a "chief" task in TF_CONFIG. Add one, or use --api=session.')

    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        graph = job.build(features, labels)
        hooks = [ProgressHook(graph.loss, job.max_steps), *graph.hooks]
        return tf.estimator.EstimatorSpec(mode, loss=graph.loss, train_op=graph.train_op, training_hooks=hooks)

    with tf.Graph().as_default():
        strategy = _strategy(job)
    server = None if strategy else _serve_variables(job)
    config = tf.estimator.RunConfig(
        model_dir=job.model_dir,
        tf_random_seed=job.seed,
        save_checkpoints_steps=job.checkpoint_steps,
        # Under this strategy TensorFlow saves no checkpoint unless it also saves summaries.
        save_summary_steps=job.checkpoint_steps if job.strategy == "multi_worker_mirrored" else 0,
        log_step_count_steps=None,
        session_config=job.session_config,
        train_distribute=strategy,
        device_fn=job.device_fn,
    )
    estimator = tf.estimator.Estimator(model_fn, config=config, warm_start_from=job.warm_start_from)
    if job.strategy == "multi_worker_mirrored":  # Only this entry point starts the strategy's servers.
        spec = tf.estimator.TrainSpec(lambda: job.batches(), job.max_steps, job.hooks)
        with tf.Graph().as_default():  # It copies the strategy, which TF 2 cannot do eagerly.
            tf.estimator.train_and_evaluate(estimator, spec, tf.estimator.EvalSpec(lambda: job.batches()))
    else:
        estimator.train(lambda: job.batches(), job.hooks, max_steps=job.max_steps)
    del server


LOOPS = {"session": run_session, "estimator": run_estimator}
