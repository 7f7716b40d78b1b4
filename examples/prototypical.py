"""A prototypical network (Snell et al., 2017), trained on 20-way episodes and tested on 5-way ones.

Usage: python examples/prototypical.py omniglot28.npz [seconds]

The file has x_background, y_background, x_evaluation and y_evaluation.
"""

import sys
import time

import numpy as np

import fastak as ak

import keras  # isort: skip (after fastak, which chooses TensorFlow's CPU kernels)
from keras import layers, ops  # isort: skip

WAYS, QUERIES = 20, 3


def embedder():
    model = keras.Sequential([keras.Input((28, 28)), layers.Reshape((28, 28, 1))])
    model.add(layers.Rescaling(1 / 255))
    for filters, stride in ((32, 2), (48, 2), (64, 1), (64, 2)):
        model.add(layers.Conv2D(filters, 3, stride, "same", use_bias=False))
        model.add(layers.BatchNormalization(momentum=0.9))
        model.add(layers.ReLU())
    model.add(layers.Flatten())
    model.add(layers.Dense(64))
    return model


def nearness(vectors, ways):
    """Logits for the queries, which follow the one support image of each class."""
    return -ops.sum(ops.square(vectors[ways:, None] - vectors[None, :ways]), axis=-1) / 8


def main(path, seconds=150):
    start, data = time.monotonic(), np.load(path)
    x, y = data["x_background"], data["y_background"]
    # A character that is turned is another character.
    turned = [(np.rot90(x, k, (1, 2)), y + k * (y.max() + 1)) for k in range(4)]
    source = tuple(map(np.concatenate, zip(*turned, strict=True)))

    def loss(labels, vectors):
        logits = nearness(vectors, WAYS)
        return keras.losses.sparse_categorical_crossentropy(labels[WAYS:], logits, True)

    model = embedder()
    model.compile("adam", loss)
    for episode, _ in ak.Episodes([source], WAYS, shots=1, queries=QUERIES, seed=0):
        left = 1 - (time.monotonic() - start) / float(seconds)
        if left <= 0:
            break
        model.optimizer.learning_rate = 3e-3 * left
        images = np.concatenate([episode.support_x, episode.query_x])
        model.train_on_batch(images, np.concatenate([episode.support_y, episode.query_y]))

    vectors = model.predict(data["x_evaluation"], batch_size=500, verbose=0)
    hits = []
    for episode, _ in ak.Episodes([(vectors, data["y_evaluation"])], seed=0).take(2000):
        logits = nearness(np.concatenate([episode.support_x, episode.query_x]), 5)
        hits.append(ops.convert_to_numpy(logits).argmax(1) == episode.query_y)
    print(f"5-way 1-shot accuracy {np.mean(hits):.2%} after {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
