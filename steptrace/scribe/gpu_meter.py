"""Reads how busy and how full this job's GPUs are, through nvidia-ml-py where that is installed."""

import importlib.util
import os
from typing import Any, List, Optional, Tuple

from steptrace.model.job import GpuGauge

GpuChoice = Tuple[Optional[str], Optional[str], Optional[List[str]]]  # The arguments of a `GpuMeter`.


class GpuMeter:
    """NVML makes no CUDA context, so it takes no memory from the job. Its figures include other processes.

    Args:
        visible, order: the trainer's CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER.
        chosen: those of the visible ones that TensorFlow uses. None: all.
    """

    def __init__(self, visible: Optional[str], order: Optional[str], chosen: Optional[List[str]]) -> None:
        self._choice = visible, order, chosen
        self._nvml: Any = None
        self._devices: Optional[List[Any]] = None

    def read(self, now_us: float) -> List[GpuGauge]:
        if self._devices is None:
            self._nvml, self._devices = _open(*self._choice)
        found = []
        for number, device in enumerate(self._devices):
            try:
                memory, use = (
                    self._nvml.nvmlDeviceGetMemoryInfo(device),
                    self._nvml.nvmlDeviceGetUtilizationRates(device),
                )
            except self._nvml.NVMLError:  # A slice of a GPU has no such counter.
                continue
            found.append(GpuGauge(now_us, number, use.gpu, memory.used, memory.total))
        return found


def _open(visible: Optional[str], order: Optional[str], chosen: Optional[List[str]]) -> Tuple[Any, List[Any]]:
    """The devices are in the order that the job sees them."""
    if importlib.util.find_spec("pynvml") is None:
        return None, []
    import pynvml

    try:
        pynvml.nvmlInit()
        devices = list(map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())))
        uuids = [os.fsdecode(pynvml.nvmlDeviceGetUUID(device)) for device in devices]
        models = set(map(pynvml.nvmlDeviceGetName, devices))
    except pynvml.NVMLError:
        return None, []
    # NVML goes by the bus. CUDA puts the fastest first, by a rule that it does not publish, unless it is told not to.
    numbers = list(map(str, range(len(devices)))) if len(models) == 1 or order == "PCI_BUS_ID" else []
    seen = []
    for name in numbers if visible is None else map(str.strip, visible.split(",")):
        # A UUID may be cut short. CUDA stops at the first name that it does not know.
        named = [at for at, uuid in enumerate(uuids) if name.startswith("GPU-") and uuid.startswith(name)]
        if name not in numbers and len(named) != 1:
            break
        seen.append(devices[named[0] if named else int(name)])
    by_number = {str(number): device for number, device in enumerate(seen)}
    return pynvml, seen if chosen is None else [by_number[number] for number in chosen if number in by_number]
