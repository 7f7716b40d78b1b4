# %% [markdown]
# # Saving and serving
#
# Whatever form a model leaves in, it takes raw input: its scaling and vocabularies go with it. This
# one tells the species of penguins (Gorman, Horst and Hill). Exporting needs the TensorFlow
# backend, which is the default.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import tensorflow as tf
from _setup import SCALE, ak, fetch, keras

url = "https://raw.githubusercontent.com/allisonhorst/palmerpenguins/main/inst/extdata/penguins.csv"
columns = ["species", "island", "bill_length_mm", "bill_depth_mm", "body_mass_g"]
penguins = pd.read_csv(fetch("penguins/penguins.csv", url), usecols=columns)
new = penguins[::4].dropna()

model = ak.StructuredDataClassifier(time_limit=15 * SCALE, seed=0)
model = model.fit(penguins.drop(new.index), "species")

# %% [markdown]
# **For Python with fastak:** one file, which holds no pickle and loads on any backend.

# %%
model.save("penguins.fastak")
ak.load("penguins.fastak").predict_proba(new[:3])

# %% [markdown]
# **For Keras:** an ordinary model. `model_inputs` puts a table into the form that it takes.

# %%
model.export_model().save("penguins.keras")
keras.models.load_model("penguins.keras").predict(model.model_inputs(new[:3]), verbose=0)

# %% [markdown]
# **For a server without fastak:** a SavedModel that takes the columns by name. `export` keeps it
# only if it answers as `predict` does. Names that end in `.onnx` and `.tflite` give those formats.

# %%
model.export("penguins", "saved_model", strings=True)

served = tf.saved_model.load("penguins")
request = {name: tf.constant(new[name].to_numpy()) for name in columns[1:]}
(probabilities,) = served.signatures["serving_default"](**request).values()
probabilities[:3].numpy()

# %%
answers = model.classes_[probabilities.numpy().argmax(axis=1)]
for species, rows in new.groupby(answers):
    plt.scatter(rows["bill_length_mm"], rows["bill_depth_mm"], label=species)
plt.title(f"The SavedModel's answers, {(answers == new['species']).mean():.0%} right")
plt.xlabel("bill length (mm)")
plt.ylabel("bill depth (mm)")
plt.legend()
plt.show()
