# %% [markdown]
# # Few-shot episodes
#
# A prototypical network (Snell et al., 2017) learns to recognise a character from one example, on
# Omniglot (Lake, Salakhutdinov and Tenenbaum). It trains on 20-way episodes, and is tested on 5-way
# ones from alphabets that it has never seen. `ak.Episodes` feeds a plain Keras loop.

# %%
import time

import matplotlib.pyplot as plt
import numpy as np
from _setup import SCALE, ak, fetch, keras
from keras import layers, ops
from PIL import Image


def characters(part):
    """White strokes on black, 28 pixels a side, and a number for each character."""
    url = f"https://github.com/brendenlake/omniglot/raw/master/python/images_{part}.zip"
    path = fetch("omniglot/omniglot28.npz", url, f"images_{part}")
    if path.is_file():
        return np.load(path)[f"x_{part}"], np.load(path)[f"y_{part}"]
    files = sorted(path.rglob("*.png"))
    x = 255 - np.stack([Image.open(file).convert("L").resize((28, 28)) for file in files])
    return x, np.unique([str(file.parent) for file in files], return_inverse=True)[1]


x, y = characters("background")
# A character that is turned is another character.
turned = [(np.rot90(x, k, (1, 2)), y + k * (y.max() + 1)) for k in range(4)]
source = tuple(map(np.concatenate, zip(*turned, strict=True)))

# %% [markdown]
# The network makes a vector of each image. A query belongs to the class whose example is nearest.

# %%
WAYS = 20

model = keras.Sequential([keras.Input((28, 28)), layers.Reshape((28, 28, 1))])
model.add(layers.Rescaling(1 / 255))
for filters, stride in ((32, 2), (48, 2), (64, 1), (64, 2)):
    model.add(layers.Conv2D(filters, 3, stride, "same", use_bias=False))
    model.add(layers.BatchNormalization(momentum=0.9))
    model.add(layers.ReLU())
model.add(layers.Flatten())
model.add(layers.Dense(64))


def nearness(vectors, ways):
    """Logits for the queries, which follow the one example of each class."""
    return -ops.sum(ops.square(vectors[ways:, None] - vectors[None, :ways]), axis=-1) / 8


def loss(labels, vectors):
    logits = nearness(vectors, WAYS)
    return keras.losses.sparse_categorical_crossentropy(labels[WAYS:], logits, from_logits=True)


model.compile("adam", loss)

# %%
start, seconds = time.monotonic(), 150 * SCALE
for episode, _ in ak.Episodes([source], WAYS, shots=1, queries=3, seed=0):
    left = 1 - (time.monotonic() - start) / seconds
    if left <= 0:
        break
    model.optimizer.learning_rate = 3e-3 * left
    images = np.concatenate([episode.support_x, episode.query_x])
    model.train_on_batch(images, np.concatenate([episode.support_y, episode.query_y]))

# %% [markdown]
# A source may be any array. Here it holds row numbers, so that each test image is embedded once.

# %%
x, y = characters("evaluation")
vectors, hits = model.predict(x, batch_size=500, verbose=0), []
for episode, _ in ak.Episodes([(np.arange(len(x))[:, None], y)], seed=0).take(2000):
    examples, queries = episode.support_x[:, 0], episode.query_x[:, 0]
    logits = nearness(vectors[np.concatenate([examples, queries])], 5)
    answers = ops.convert_to_numpy(logits).argmax(1)
    hits.append(answers == episode.query_y)
print(f"5-way 1-shot accuracy: {np.mean(hits):.2%}")

# %% [markdown]
# The last episode: each row has a class's one example, and then its queries. Mistakes are red.

# %%
figure, grid = plt.subplots(5, 11, figsize=(9, 4.4), layout="constrained")
for way, row in enumerate(grid):
    row[0].imshow(x[examples[way]], cmap="gray")
    for axes, query in zip(row[1:], np.flatnonzero(episode.query_y == way), strict=False):
        axes.imshow(x[queries[query]], cmap="gray_r" if answers[query] == way else "Reds")
for axes in grid.flat:
    axes.axis("off")
plt.show()
