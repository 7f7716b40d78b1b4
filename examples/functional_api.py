# %% [markdown]
# # The functional API, with a block of your own
#
# A graph with two branches and two heads tells which digit an image shows, and how much ink it
# has. The digits (Alpaydin and Kaynak) come with scikit-learn.

# %%
import matplotlib.pyplot as plt
from _setup import SCALE, ak, keras
from sklearn.datasets import load_digits

digits = load_digits()
x, label, ink = digits.images, digits.target, digits.images.mean(axis=(1, 2))

# %% [markdown]
# A block applies Keras layers, and asks `hp` for whatever is to be searched.


# %%
class Residual(ak.Block):
    def build(self, hp, inputs):
        (x,) = inputs
        hidden = keras.layers.Dense(hp.Choice("units", [32, 64, 128]), activation="gelu")(x)
        return x + keras.layers.Dense(x.shape[-1])(hidden)


# %% [markdown]
# Blocks are called as layers are. An argument that is left out is searched.

# %%
images = ak.ImageInput()
scaled = ak.Normalization()(images)
shapes = ak.SpatialReduction()(ak.ConvBlock(separable=False)(scaled))
pixels = Residual()(ak.Flatten()(scaled))
both = ak.Merge("concatenate")([shapes, pixels])
outputs = [ak.ClassificationHead(name="digit")(both), ak.RegressionHead(name="ink")(both)]

model = ak.GraphAutoModel(images, outputs, time_limit=40 * SCALE, seed=0)
model.fit(x[:1500], [label[:1500], ink[:1500]], validation_split=0.2)
model.leaderboard().iloc[:, :6]

# %%
model.evaluate(x[1500:], [label[1500:], ink[1500:]], return_dict=True)

# %%
model.plot_search()
plt.show()
