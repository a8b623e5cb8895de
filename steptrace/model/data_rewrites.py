"""Which of its own changes does TensorFlow make to a tf.data pipeline, as it starts an iterator?"""

from typing import Mapping, Optional, Set, Tuple

PARALLEL_MAPS, PREFETCH = "map_parallelization", "inject_prefetch"
AUTOTUNES, OPTIMIZES = "autotune", "apply_default_optimizations"
OPTIMIZATION_OPTIONS = (PARALLEL_MAPS, PREFETCH, OPTIMIZES)
_BY_DEFAULT_SINCE = {PARALLEL_MAPS: (2, 5), PREFETCH: (2, 11)}


def made(version: Tuple[int, ...], options: Mapping[str, Optional[bool]]) -> Set[str]:
    """An option that the user did not set is None, or missing."""
    if False in (options.get(AUTOTUNES), options.get(OPTIMIZES)):
        return set()
    return {
        rewrite
        for rewrite, since in _BY_DEFAULT_SINCE.items()
        if (version >= since if options.get(rewrite) is None else options[rewrite])
    }
