"""on_devices.py mirrored, or on_devices.py memory BATCH, which prints its allocator's peak."""

import sys

import tensorflow as tf

layers = tf.keras.layers
if sys.argv[1] == "mirrored":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = tf.keras.Sequential([tf.keras.Input([64]), layers.Dense(1)])
        model.compile("sgd", "mse")
    model.fit(tf.ones([256, 64]), tf.ones([256]), verbose=0)
else:
    tf.config.threading.set_inter_op_parallelism_threads(1)  # Or the peak goes by which ops happen to overlap.
    batch, data = int(sys.argv[2]), tf.ones([256, 64, 128])  # A data set does not grow with its batches.
    model = tf.keras.Sequential([tf.keras.Input([64, 128]), *(layers.Dense(128, "tanh") for _ in range(6))])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(tf.data.Dataset.from_tensors((data[:batch],) * 2).repeat(8), verbose=0)
    print(tf.config.experimental.get_memory_info("CPU:0")["peak"])
