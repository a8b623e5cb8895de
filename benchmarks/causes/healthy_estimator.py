from harness import Clock, estimator, loss_of, ones, tf

estimator(lambda features: loss_of(tf.tile(features, [8, 2]), width=1024)).train(ones, [Clock()], steps=71)
