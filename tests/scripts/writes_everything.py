"""writes_everything.py FOLDER: trains, and writes there in every way that TensorFlow offers."""

import sys

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as v2

tf.disable_v2_behavior()
folder = sys.argv[1]
with open(f"{folder}/../side effect", "a") as file:
    file.write("x")
if tf.io.gfile.exists(f"{folder}/export"):
    tf.io.gfile.rmtree(f"{folder}/export")
with tf.io.gfile.GFile(f"{folder}/notes", "a") as file:
    file.write("more")

rows = tf.data.Dataset.from_tensors(tf.ones([2, 4])).repeat(1000).cache(f"{folder}/cache{len(sys.argv)}")
inputs = tf.data.make_one_shot_iterator(rows).get_next()
weights = tf.get_variable("weights", [4, 4])
loss = tf.reduce_sum(tf.square(inputs @ weights))
train_op = tf.train.GradientDescentOptimizer(0.01).minimize(loss, tf.train.get_or_create_global_step())
tf.summary.scalar("loss", loss)
newer_writer, objects = v2.summary.create_file_writer(f"{folder}/v2"), tf.train.Checkpoint(weights=weights)

with tf.Session() as session:
    session.run([tf.global_variables_initializer(), newer_writer.init()])
    objects.save(f"{folder}/objects/ckpt")
    tf.saved_model.simple_save(session, f"{folder}/export", {"inputs": inputs}, {"loss": loss})
    saver = tf.train.Saver()
    saver.save(session, f"{folder}/own")
    saved = session.run(weights)
    session.run(weights.initializer)
    saver.restore(session, f"{folder}/own")
    assert (session.run(weights) == saved).all()

scaffold = tf.train.Scaffold(saver=tf.train.Saver(max_to_keep=1))
with tf.train.MonitoredTrainingSession(
    checkpoint_dir=f"{folder}/model", scaffold=scaffold, save_checkpoint_steps=5, save_summaries_steps=1
) as session:
    for _ in range(18):
        session.run(train_op)
