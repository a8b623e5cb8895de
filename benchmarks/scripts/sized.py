"""sized.py MODEL BATCH [STEPS]: trains one of five kinds of model, on a batch that is fixed in the graph."""

import sys

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
kind, batch = sys.argv[1], int(sys.argv[2])


def batches(example):
    rows = tf.data.Dataset.from_tensors((example, tf.constant(1))).repeat().batch(batch, drop_remainder=True)
    return tf.data.make_one_shot_iterator(rows.prefetch(2)).get_next()


def mlp():
    values, labels = batches(tf.ones([1024]))
    for _ in range(6):
        values = tf.nn.dropout(tf.layers.dense(values, 256, tf.nn.relu), rate=0.1)
    return values, labels


def cnn():
    values, labels = batches(tf.ones([64, 64, 3]))
    for filters in (16, 16, 32):
        values = tf.layers.conv2d(values, filters, 3, padding="same", activation=tf.nn.relu)
    return tf.layers.flatten(tf.layers.max_pooling2d(values, 8, 8)), labels


def embedding():
    words, labels = batches(tf.range(100) * 37)
    vectors = tf.nn.embedding_lookup(tf.get_variable("words", [50_000, 128]), words)
    return tf.layers.dense(tf.reduce_mean(tf.tanh(vectors), 1), 128, tf.nn.relu), labels


def rnn():
    values, labels = batches(tf.ones([40, 32]))
    return tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(64), values, dtype=tf.float32)[0][:, -1], labels


def transformer():
    words, labels = batches(tf.range(64))
    values = tf.nn.embedding_lookup(tf.get_variable("words", [8000, 64]), words)
    for _ in range(3):
        query, key, value = (tf.reshape(tf.layers.dense(values, 64), [batch, 64, 4, 16]) for _ in range(3))
        weights = tf.nn.dropout(tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", query, key)), rate=0.1)
        values += tf.reshape(tf.einsum("bhqk,bkhd->bqhd", weights, value), [batch, 64, 64])
        values += tf.layers.dense(tf.layers.dense(values, 256, tf.nn.relu), 64)
    return values[:, 0], labels


features, labels = globals()[kind]()
loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(features, 10))
train_op = tf.train.AdamOptimizer(1e-5).minimize(loss, tf.train.get_or_create_global_step())
with tf.train.MonitoredSession() as session:
    for _ in range(int(sys.argv[3]) if sys.argv[3:] else 20):
        session.run(train_op)
