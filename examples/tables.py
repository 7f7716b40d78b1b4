# %% [markdown]
# # A table
#
# Who earns over $50,000, from the 1994 US census (Becker and Kohavi)? The file has numbers,
# categories and `?` for gaps, and none of that needs preparing. A fitted estimator shows as its
# leaderboard.

# %%
import pandas as pd
from _setup import SCALE, ak, fetch

url = "https://archive.ics.uci.edu/static/public/2/adult.zip"
names = ["age", "employer", "weight", "education", "years", "marriage", "occupation", "role"]
names += ["race", "sex", "gain", "loss", "hours", "country", "income"]
path = fetch("adult/adult-train.csv.gz", url, "adult.data")
people = pd.read_csv(path, names=names, skipinitialspace=True)
train, test = people[:-5000], people[-5000:]

model = ak.StructuredDataClassifier(time_limit=30 * SCALE, seed=0).fit(train, "income")
model

# %% [markdown]
# `schema_` says how each column was understood. `column_types` would override it.

# %%
model.schema_

# %% [markdown]
# Which columns does it go by? Each is shuffled in turn, to see how much the loss grows.

# %%
print(f"Test accuracy: {model.score(test, 'income'):.1%}")
model.feature_importance(test[:2000], "income").head()

# %% [markdown]
# And why does it say what it does of one person?

# %%
model.plot_explanation(test[:1])

# %% [markdown]
# These are the people that it got most wrong, among those that it did not train on.

# %%
worst = model.validation_predictions().nlargest(3, "loss")
train.iloc[worst.index].assign(predicted=worst["predicted"].to_numpy())

# %%
model.plot_errors()
