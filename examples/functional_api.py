"""A graph with a block of one's own and two heads: which digit it is, and how much ink it has."""

import keras
from sklearn.datasets import load_digits

import fastak as ak


class Residual(ak.Block):
    def build(self, hp, inputs):
        (x,) = inputs
        hidden = keras.layers.Dense(hp.Choice("units", [32, 64, 128]), activation="gelu")(x)
        return x + keras.layers.Dense(x.shape[-1])(hidden)


digits = load_digits()
x, label, ink = digits.images, digits.target, digits.images.mean(axis=(1, 2))

images = ak.ImageInput()
scaled = ak.Normalization()(images)
shapes = ak.SpatialReduction()(ak.ConvBlock()(scaled))
pixels = Residual()(ak.Flatten()(scaled))
both = ak.Merge("concatenate")([shapes, pixels])
outputs = [ak.ClassificationHead(name="digit")(both), ak.RegressionHead(name="ink")(both)]

model = ak.GraphAutoModel(inputs=images, outputs=outputs, max_trials=3, seed=0)
model.fit(x[:1500], [label[:1500], ink[:1500]], epochs=10, validation_split=0.2)

print(model.leaderboard()[["trial", "status", "score", "seconds", "residual/units"]])
print(model.evaluate(x[1500:], [label[1500:], ink[1500:]], return_dict=True))
