from harness import FIXED, Clock, estimator, loss_of, ones, tf


def model(features):
    tf.summary.histogram("frozen", tf.get_variable("frozen", [4000, 256], trainable=False))
    return loss_of(features)


trainer = estimator(model, save_summary_steps=1000 if FIXED else 2)  # planted: summary
trainer.train(ones, [Clock()], steps=71)
