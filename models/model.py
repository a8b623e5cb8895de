"""What the driver needs from a model, and the layers that the models share."""

import math
from dataclasses import dataclass
from typing import Any, Callable, List

from steptrace.hooks.runtime.compat import tf
from steptrace.models.datasets.source import Source


@dataclass(frozen=True)
class Model:
    source: Source  # Its name is also that of the model's gin file.
    prepare: Callable[[Any, bool], Any]  # One uint8 image, and whether this is training, to the network's input.
    network: Callable[[Any, bool], Any]  # A batch of those, and the same flag, to logits.


def _weights(shape: List[int], gain: float, weight_decay: float = 0.0) -> Any:
    fan_in = 1
    for size in shape[:-1]:
        fan_in *= size
    weights = tf.get_variable(
        "weights", shape, initializer=tf.truncated_normal_initializer(stddev=math.sqrt(gain / fan_in))
    )
    if weight_decay:
        tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, weight_decay * tf.nn.l2_loss(weights))
    return weights


def _add_biases(values: Any) -> Any:
    return tf.nn.bias_add(
        values, tf.get_variable("biases", [int(values.shape[-1])], initializer=tf.zeros_initializer())
    )


def convolution(name: str, images: Any, filters: int) -> Any:
    with tf.variable_scope(name):
        kernel = _weights([5, 5, int(images.shape[-1]), filters], gain=2)
        return tf.nn.relu(_add_biases(tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "SAME")))


def pool(name: str, images: Any, window: int) -> Any:
    with tf.name_scope(name):
        return tf.nn.max_pool(images, [1, window, window, 1], [1, 2, 2, 1], "SAME")


def dense(name: str, values: Any, units: int, relu: bool = True, weight_decay: float = 0.0) -> Any:
    with tf.variable_scope(name):
        width = int(values.shape[1:].num_elements())
        flat = values if values.shape.ndims == 2 else tf.reshape(values, [-1, width])
        result = _add_biases(tf.matmul(flat, _weights([width, units], 2 if relu else 0.1, weight_decay)))
        return tf.nn.relu(result) if relu else result
