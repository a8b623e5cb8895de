"""Training scripts that know nothing of steptrace: unedited.py KIND FOLDER. Each takes 6 steps."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
kind, folder = sys.argv[1:3]


def model(count_steps=True):
    weights = tf.get_variable("weights", [4, 4])
    loss = tf.reduce_sum(tf.square(tf.matmul(tf.random.normal([2, 4]), weights)))
    tf.summary.scalar("loss", loss)
    step = tf.train.get_or_create_global_step() if count_steps else None
    return loss, tf.train.GradientDescentOptimizer(0.01).minimize(loss, step)


def estimator():
    trainer = tf.estimator.Estimator(lambda features, mode: tf.estimator.EstimatorSpec(mode, None, *model()), folder)
    trainer.train(lambda: tf.zeros([1]), steps=6).evaluate(lambda: tf.zeros([1]), steps=1)


def monitored(make=tf.train.MonitoredTrainingSession):
    train_op = model()[1]
    with make(hooks=[tf.train.StopAtStepHook(6)]) as session:
        while not session.should_stop():
            session.run(train_op)


def singular():
    monitored(tf.train.SingularMonitoredSession)


def supervisor():
    train_op = model()[1]
    with tf.train.Supervisor(logdir=folder).managed_session() as session:
        for _ in range(6):
            session.run(train_op)


def slim():
    from tensorflow.contrib import slim

    slim.learning.train(slim.learning.create_train_op(model()[0], tf.train.AdamOptimizer()), folder, number_of_steps=6)


def plain():
    session = tf.Session()  # Never closed.
    session.run(tf.square(tf.random.normal([2])))
    loss, train_op = model(count_steps=False)
    summaries, saver = tf.summary.merge_all(), tf.train.Saver()
    session.run(tf.global_variables_initializer())
    for _ in range(6):
        session.run(summaries)
        train_op.run(session=session)
        session.run(loss)
        saver.save(session, folder + "/model")


def made_callable():
    train_op = model()[1]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        step = session.make_callable(train_op)
        for _ in range(6):
            step()


def keras():
    network = tf.keras.Sequential([tf.keras.layers.Dense(4, input_shape=(4,))])
    network.compile("sgd", "mse")
    data = np.ones([6, 4])
    network.fit(data, data, batch_size=2, epochs=2, validation_data=(data, data), verbose=0)
    network.predict(data)


globals()[kind]()
