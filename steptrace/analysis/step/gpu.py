"""What did the GPUs run, how much of it on Tensor Cores, and when did they wait?"""

import collections
import functools
import re
from dataclasses import dataclass
from typing import Dict, List, Optional, Tuple

import numpy as np

from steptrace.analysis.step import breakdown
from steptrace.model import executions, names
from steptrace.model.executions import Column, Executions

_KERNELS_KEPT, _GAPS_KEPT = 50, 5
# cuBLAS, cuDNN and CUTLASS name a kernel after its matrix instruction's shape, or its family.
_ON_TENSOR_CORES = re.compile(r"[hsci](884|1688|8816)|16816|16832|hmma|[wg]mma|tensorop|xmma(?!.*(ffma|simt))|nvjet")
_IN_16_BITS = re.compile(r"half|b?fp?16|bfloat|h884|h1688|16816|hmma|hgemm|hcudnn|nvjet_(sm\d+_)?[ht]")
_NEW_ENOUGH = re.compile(r"volta|turing|ampere|sm_?([789]\d|1\d\d)")
_TRITON = re.compile(r"gemm_fusion|triton")  # XLA's own products, whose names say nothing of how they run.


@dataclass
class Kernel:
    name: str
    op_type: str  # That launched most of it.
    count: int
    total_us: float
    uses_tensor_cores: bool  # Going by its name.


@dataclass
class GpuPause:
    device: str
    us: float
    before: str  # The op whose kernel ended it.


@dataclass
class GpuUse:
    """Times are sums over the GPUs, but for the last four, which are of the busiest."""

    kernel_us: float
    kernel_count: int
    kernels: List[Kernel]
    products_us: float  # Of matrix products and convolutions, which are what Tensor Cores can run.
    tensor_core_us: Optional[
        float
    ]  # This and the next are parts of that. None if it may have none, or names do not tell.
    products_in_16_bits_us: Optional[float]
    narrow_on_tensor_cores_us: Optional[float]  # Both at once. The rest of those on Tensor Cores are in TF32.
    copies_exposed_us: float  # Copies and collectives that no kernel hid.
    collectives_exposed_us: float
    launch_wait_us: float  # It was idle, and the host was neither computing nor waiting for input.
    longest_gaps: List[GpuPause]


def use_of(runs: Executions) -> Optional[GpuUse]:
    if not (runs.has_kernels and runs.trace.info.timed):
        return None
    micros, kernels = runs.kernel_end - runs.kernel_start, _by_name(runs)
    is_product = runs.of_type(names.is_product)[runs.kernel_owner]
    fused = set(filter(_TRITON.match, set(runs.kernel_names)))
    is_product |= np.array([name in fused for name in runs.kernel_names])
    products: Dict[str, float] = collections.defaultdict(float)
    for index in np.flatnonzero(is_product).tolist():
        products[runs.kernel_names[index]] += float(micros[index])
    total_us = sum(products.values())
    unclear_us = sum(us for name, us in products.items() if not kernel_name(name) or _TRITON.search(name))
    is_new = any(_traits(kernel.name)[1] for kernel in kernels)

    def part(*patterns: "re.Pattern[str]") -> Optional[float]:
        is_clear = is_new and 2 * unclear_us <= total_us
        return (
            sum(us for name, us in products.items() if all(pattern.search(name) for pattern in patterns))
            if is_clear
            else None
        )

    busiest = int(np.bincount(runs.device[runs.kernel_owner], micros).argmax())
    return GpuUse(
        float(micros.sum()),
        len(micros),
        kernels[:_KERNELS_KEPT],
        total_us,
        part(_ON_TENSOR_CORES),
        part(_IN_16_BITS),
        part(_ON_TENSOR_CORES, _IN_16_BITS),
        *_waits(runs, busiest),
        _longest_gaps(runs, busiest),
    )


@functools.lru_cache(4096)
def _traits(name: str) -> Tuple[bool, bool]:
    """Whether a kernel runs on Tensor Cores, and whether its GPU has them."""
    return bool(_ON_TENSOR_CORES.search(name)), bool(_ON_TENSOR_CORES.search(name) or _NEW_ENOUGH.search(name))


@functools.lru_cache(4096)
def kernel_name(detail: str) -> str:
    """TensorFlow 1 gives the op's label, with or without the kernel's name before it."""
    return "" if re.match(r"[^ <(]*:\w+$|$", detail) else re.sub(r" \S+:\w+(#.*)?$|(?<=^Memcpy...) .*", "", detail)


def _by_name(runs: Executions) -> List[Kernel]:
    found: Dict[Tuple[str, int], List[float]] = collections.defaultdict(list)
    type_ids = runs.ops.type_ids[runs.op[runs.kernel_owner]].tolist()
    for key, micros in zip(zip(runs.kernel_names, type_ids), (runs.kernel_end - runs.kernel_start).tolist()):
        found[key].append(micros)
    kernels: Dict[str, Kernel] = {}
    for (detail, type_id), times in sorted(found.items(), key=lambda item: -sum(item[1])):
        name, op_type = kernel_name(detail), runs.ops.types.values[type_id]
        if name:
            kernel = kernels.setdefault(name, Kernel(name, op_type, 0, 0, _traits(name)[0]))
            kernel.count, kernel.total_us = kernel.count + len(times), kernel.total_us + sum(times)
    return sorted(kernels.values(), key=lambda kernel: -kernel.total_us)


def _waits(runs: Executions, gpu: int) -> Tuple[float, float, float]:
    here, device = runs.device == gpu, names.parse_device(runs.devices[gpu])
    copies = [copy for copy in runs.transfers if device in map(names.parse_device, (copy.source, copy.destination))]
    starts = np.array([copy.start_us for copy in copies], dtype=float)
    computes, collectives = runs.kind == executions.COMPUTE, runs.of_type(names.is_collective)
    # A GPU that sends to another or receives from one may be waiting for that one's kernels.
    has_peers = any("CPU" not in copy.source + copy.destination for copy in runs.transfers)
    elsewhere = computes & (~runs.by_kernel_time | (~here & has_peers))
    layers = [
        [breakdown.on_gpu(runs, here & computes)],
        [(starts, starts + [copy.duration_us for copy in copies])],
        [breakdown.on_gpu(runs, here & collectives), breakdown.on_host(runs, collectives & (here | ~runs.launched))],
        [*breakdown.working(runs, elsewhere), breakdown.on_host(runs, runs.kind == executions.INPUT)],
    ]
    so_far = [breakdown.covered(*(kernel for layer in layers[: count + 1] for kernel in layer)) for count in range(4)]
    first, last = runs.window()
    return so_far[1] - so_far[0], so_far[2] - so_far[1], max(last - first - runs.between_runs_us() - so_far[3], 0)


def _longest_gaps(runs: Executions, gpu: int) -> List[GpuPause]:
    own: Column = np.flatnonzero(runs.device[runs.kernel_owner] == gpu)  # They are in order of start.
    gaps = runs.kernel_start[own][1:] - np.maximum.accumulate(runs.kernel_end[own])[:-1]
    longest = [place for place in np.argsort(-gaps)[:_GAPS_KEPT].tolist() if gaps[place] > 0]
    ending = (runs.ops[runs.op[runs.kernel_owner[own[gap + 1]]]].name for gap in longest)
    return [GpuPause(runs.devices[gpu], float(gaps[gap]), name) for gap, name in zip(longest, ending)]
