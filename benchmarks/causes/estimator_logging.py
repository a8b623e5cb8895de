from harness import FIXED, Clock, estimator, loss_of, ones, tf


def model(features):
    square = tf.get_variable("square", [384, 384], trainable=False)
    tf.identity(tf.linalg.svd(square, compute_uv=False)[0], "spectral_norm")
    return loss_of(features)


logging = tf.train.LoggingTensorHook(["spectral_norm"], every_n_iter=1000 if FIXED else 2)  # planted: hook
estimator(model).train(ones, [logging, Clock()], steps=71)
