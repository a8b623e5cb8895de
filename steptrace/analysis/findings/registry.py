"""Every finding. To add one, write a module with a `find`, and name it here under its topic."""

from typing import Iterator

from steptrace.analysis.findings.cluster import hold_ups, lost_worker, unbalanced_servers
from steptrace.analysis.findings.evidence import Evidence, Finding, Topic
from steptrace.analysis.findings.gpu import cpu_fallback, idle_gpu, launches, layout_transposes, precision
from steptrace.analysis.findings.job import (
    forward_work,
    hang,
    large_constants,
    python_outside_loops,
    set_up,
    small_calls,
)
from steptrace.analysis.findings.loop import (
    awaited_work,
    checkpoints,
    evaluation,
    feed,
    feed_copy,
    fetch,
    graph_growth,
    hook,
    input_pipeline,
    new_sessions,
    other_run,
    python,
    slowdown,
    stalls,
    summaries,
    unexplained,
)
from steptrace.analysis.findings.machine import crowded, disk, interpreter, leak, quota
from steptrace.analysis.findings.needless import discarded, repeated, unneeded
from steptrace.analysis.findings.ops import (
    dense_on_sparse,
    double_precision,
    far_from_bound,
    flat_convolution,
    product_order,
    random_numbers,
    rearranging,
    temporaries,
    tiny_batch,
    unfused_cell,
    unfused_update,
    unrolled,
    whole_jacobian,
    wide_softmax,
)
from steptrace.analysis.findings.step import (
    dense_gradient,
    expensive_op,
    input_wait,
    large_transfers,
    peak_memory,
    tiny_ops,
    unfused_batch_norm,
)
from steptrace.analysis.findings.tf2 import (
    eager,
    eager_ops,
    epochs,
    other_input,
    predict,
    retracing,
    short_steps,
    to_numpy,
)

_BY_TOPIC = {
    Topic.JOB: [forward_work, hang, large_constants, python_outside_loops, set_up, small_calls],
    Topic.LOAD: [crowded, disk, interpreter, quota],
    Topic.RESIDENT: [leak],
    Topic.STEP_TIMES: [slowdown, stalls],
    Topic.LOOP: [
        unexplained,
        checkpoints,
        evaluation,
        feed,
        feed_copy,
        fetch,
        graph_growth,
        hook,
        awaited_work,
        new_sessions,
        other_run,
        python,
        summaries,
        eager,
        eager_ops,
        epochs,
        other_input,
        predict,
        retracing,
        short_steps,
        to_numpy,
    ],
    Topic.INPUT: [input_pipeline, input_wait],
    Topic.DEVICES: [cpu_fallback, idle_gpu, large_transfers],
    Topic.KERNELS: [launches, precision],
    Topic.MEMORY: [peak_memory],
    Topic.OPS: [
        layout_transposes,
        dense_gradient,
        expensive_op,
        tiny_ops,
        unfused_batch_norm,
        tiny_batch,
        unrolled,
    ],
    Topic.LINES: [
        discarded,
        repeated,
        unneeded,
        dense_on_sparse,
        double_precision,
        flat_convolution,
        product_order,
        random_numbers,
        rearranging,
        temporaries,
        unfused_cell,
        unfused_update,
        whole_jacobian,
        wide_softmax,
        far_from_bound,
    ],
    Topic.CLUSTER: [hold_ups, lost_worker, unbalanced_servers],
}


def find_all(evidence: Evidence) -> Iterator[Finding]:
    for topic, modules in _BY_TOPIC.items():
        for finding in (each for module in modules for each in module.find(evidence)):
            finding.topic = topic
            yield finding
