from harness import FIXED, Clock, estimator, loss_of, ones, tf


def model(features):
    tf.get_variable("frozen", [40_000, 128], trainable=False)
    return loss_of(features)


trainer = estimator(model, save_checkpoints_steps=1000 if FIXED else 6)  # planted: checkpoint
trainer.train(ones, [Clock()], steps=71)
