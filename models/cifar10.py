"""Trains the classic CIFAR-10 network, tracing chosen steps."""

import os
import sys
from typing import Any, Sequence

if not __package__:  # Run as a file, from a checkout that may not be installed.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

import gin

from steptrace.hooks.runtime.compat import tf
from steptrace.models import command, model
from steptrace.models.datasets import cifar10_files
from steptrace.models.datasets.source import CLASSES


@gin.configurable(module="steptrace.models", denylist=["image", "training"])
def cifar10_image(image: Any, training: bool, size: int = 24, augment: bool = True) -> Any:
    """Crops and standardizes one image.

    Args:
        size: the side of the crop.
        augment: in training, crop at random, flip, and vary brightness and contrast.
    """
    image = tf.cast(image, tf.float32)
    if training and augment:
        image = tf.image.random_flip_left_right(tf.image.random_crop(image, [size, size, 3]))
        image = tf.image.random_contrast(tf.image.random_brightness(image, 63), 0.2, 1.8)
    else:
        image = tf.image.resize_image_with_crop_or_pad(image, size, size)
    return tf.image.per_image_standardization(image)


def _normalize(name: str, values: Any) -> Any:
    with tf.name_scope(name):
        return tf.nn.lrn(values, depth_radius=4, bias=1.0, alpha=0.001 / 9, beta=0.75)


@gin.configurable(module="steptrace.models", denylist=["images", "training"])
def cifar10_network(
    images: Any, training: bool, filters: int = 64, hidden: Sequence[int] = (384, 192), weight_decay: float = 0.004
) -> Any:
    """Convolution, pooling and local response normalization twice, then three dense layers.

    Args:
        filters: the output channels of both convolutions.
        hidden: the widths of the dense layers before the logits.
        weight_decay: the L2 penalty on those layers.
    """
    values = _normalize("norm1", model.pool("pool1", model.convolution("conv1", images, filters), window=3))
    values = model.pool("pool2", _normalize("norm2", model.convolution("conv2", values, filters)), window=3)
    for number, units in enumerate(hidden, start=1):
        values = model.dense(f"dense{number}", values, units, weight_decay=weight_decay)
    return model.dense("logits", values, CLASSES, relu=False)


MODEL = model.Model(cifar10_files.SOURCE, cifar10_image, cifar10_network)

if __name__ == "__main__":
    command.train_from_flags(MODEL)
