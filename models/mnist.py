"""Trains the classic MNIST network, tracing chosen steps."""

import os
import sys
from typing import Any, Sequence

if not __package__:  # Run as a file, from a checkout that may not be installed.
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

import gin

from steptrace.hooks.runtime.compat import tf
from steptrace.models import command, model
from steptrace.models.datasets import mnist_files
from steptrace.models.datasets.source import CLASSES


def prepare(image: Any, training: bool) -> Any:
    return tf.cast(image, tf.float32) / 255


@gin.configurable(module="steptrace.models", denylist=["images", "training"])
def mnist_network(
    images: Any, training: bool, filters: Sequence[int] = (32, 64), hidden: int = 1024, dropout: float = 0.4
) -> Any:
    """Two convolutions, each pooled, and two dense layers.

    Args:
        filters: the output channels of each convolution.
        hidden: the width of the first dense layer.
        dropout: the share of that layer's outputs dropped in training.
    """
    values = images
    for number, count in enumerate(filters, start=1):
        values = model.pool(f"pool{number}", model.convolution(f"conv{number}", values, count), window=2)
    values = model.dense("dense1", values, hidden)
    if training and dropout:
        values = tf.nn.dropout(values, rate=dropout)
    return model.dense("logits", values, CLASSES, relu=False)


MODEL = model.Model(mnist_files.SOURCE, prepare, mnist_network)

if __name__ == "__main__":
    command.train_from_flags(MODEL)
