"""Nothing is wrong."""

from harness import batches, network, steps, train_function

train_step = train_function(network())
for _, batch in zip(steps(3000), batches()):
    train_step(*batch)
