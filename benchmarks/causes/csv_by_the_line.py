from harness import FIXED, FOLDER, loss_of, minimize, next_of, tf, train

with open(FOLDER + "/rows.csv", "w") as file:
    file.write("1.5,2.5,3.5,4.5,5.5,6.5,7.5,8.5\n" * 5000)


def parse(lines):
    return tf.stack(tf.io.decode_csv(lines, [[0.0]] * 8), axis=-1)


rows = tf.data.TextLineDataset(FOLDER + "/rows.csv").repeat()
rows = rows.batch(512).map(parse) if FIXED else rows.map(parse).batch(512)  # planted: input
train(minimize(loss_of(next_of(rows.prefetch(2)))))
