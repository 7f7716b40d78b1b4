# %% [markdown]
# # A table
#
# Who earns over $50,000, from the 1994 US census (Becker and Kohavi)? The file has numbers,
# categories and `?` for gaps, and none of that needs preparing.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from _setup import SCALE, ak, fetch
from sklearn.metrics import ConfusionMatrixDisplay

url = "https://archive.ics.uci.edu/static/public/2/adult.zip"
names = ["age", "employer", "weight", "education", "years", "marriage", "occupation", "role"]
names += ["race", "sex", "gain", "loss", "hours", "country", "income"]
path = fetch("adult/adult-train.csv.gz", url, "adult.data")
people = pd.read_csv(path, names=names, skipinitialspace=True)
train, test = people[:-5000], people[-5000:]
train.head(3)

# %% [markdown]
# The search tries boosted trees, a linear model and networks, and blends the best. A fitted
# estimator shows as its leaderboard.

# %%
model = ak.StructuredDataClassifier(time_limit=30 * SCALE, seed=0).fit(train, "income")
model

# %% [markdown]
# `schema_` says how each column was understood. `column_types` would override it.

# %%
model.schema_

# %%
answers = model.predict(test).ravel()
ConfusionMatrixDisplay.from_predictions(test["income"], answers, cmap="Blues", colorbar=False)
plt.title(f"Test accuracy {model.score(test, 'income'):.1%}")
plt.show()
