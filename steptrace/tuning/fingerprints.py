"""In a trial's process: takes a digest of each of the first batches, so that two settings can be compared by them."""

import hashlib
from typing import Any, List

import numpy as np
import tensorflow.compat.v1 as tf

from steptrace.interception import Patches
from steptrace.tuning import pipelines


class Fingerprints:
    def __init__(self, patches: Patches, most_batches: int) -> None:
        self.by_pipeline: List[List[str]] = []
        self._most_batches = most_batches
        pipelines.at_each_end(patches, self._watched)

    def _watched(self, dataset: Any) -> Any:
        digests: List[str] = []
        self.by_pipeline.append(digests)
        is_unpacked = type(dataset.element_spec) is tuple

        def note(*arrays: Any) -> bool:
            if len(digests) < self._most_batches:
                digests.append(digest(map(np.asarray, arrays)))
            return True

        def watch(*parts: Any) -> Any:
            batch = parts if is_unpacked else parts[0]
            leaves = [leaf for leaf in tf.nest.flatten(batch, expand_composites=True) if isinstance(leaf, tf.Tensor)]
            noted = tf.py_func(note, [leaf for leaf in leaves if leaf.dtype not in (tf.variant, tf.resource)], tf.bool)
            with tf.control_dependencies([noted]):
                return tf.nest.map_structure(
                    lambda leaf: tf.identity(leaf) if isinstance(leaf, tf.Tensor) else leaf,
                    batch,
                    expand_composites=True,
                )

        return dataset.map(tf.autograph.experimental.do_not_convert()(watch))


def digest(arrays: Any) -> str:
    hashed = hashlib.sha1()
    for array in arrays:
        hashed.update(repr((array.shape, array.tolist() if array.dtype == object else "")).encode())
        hashed.update(b"" if array.dtype == object else array.tobytes())
    return hashed.hexdigest()
