from harness import FIXED, Clock, estimator, ones, tf

trainer = estimator(save_checkpoints_steps=1000 if FIXED else 20)
evaluation = tf.estimator.EvalSpec(ones, steps=400, throttle_secs=0)  # planted: evaluation
tf.estimator.train_and_evaluate(trainer, tf.estimator.TrainSpec(ones, 111, [Clock()]), evaluation)
