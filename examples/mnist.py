# %% [markdown]
# # MNIST in seconds
#
# One call to `fit` finds and trains a classifier of handwritten digits (LeCun, Cortes and Burges).
# A CPU will do. For a GPU in Colab, choose *Runtime > Change runtime type*.

# %%
import matplotlib.pyplot as plt
import numpy as np
from _setup import SCALE, ak, fetch

url = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
data = np.load(fetch("mnist/mnist.npz", url))
x_train, y_train, x_test, y_test = (data[k] for k in ("x_train", "y_train", "x_test", "y_test"))

# %% [markdown]
# `time_limit` covers the whole call. The pixels go in as they are: scaling is part of the model.

# %%
model = ak.ImageClassifier(time_limit=20 * SCALE, seed=0).fit(x_train, y_train)
print(f"Test accuracy: {model.score(x_test, y_test):.2%}")

# %% [markdown]
# These are the test digits that it is least sure of, with its answer, and the label in red
# where that differs.

# %%
probabilities = model.predict_proba(x_test)
answers = model.predict(x_test).ravel()

figure, grid = plt.subplots(3, 10, figsize=(10, 3.8), layout="constrained")
for axes, row in zip(grid.flat, np.argsort(probabilities.max(axis=1)), strict=False):
    right = answers[row] == y_test[row]
    title = f"{answers[row]}" if right else f"{answers[row]}, not {y_test[row]}"
    axes.imshow(x_test[row], cmap="gray_r")
    axes.set_title(title, color="black" if right else "red")
    axes.axis("off")
plt.show()
