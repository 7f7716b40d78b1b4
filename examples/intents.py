# %% [markdown]
# # Text with few labels
#
# Which of 77 things does a bank's customer want (Banking77, by Casanueva et al.)? The model gets
# ten examples of each. It starts from a pretrained encoder, which the first run downloads.

# %%
import pandas as pd
from _setup import SCALE, ak, fetch

url = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data"
questions = pd.read_csv(fetch("banking77/train.csv.gz", f"{url}/train.csv"))
train = questions.groupby("category").sample(10, random_state=0)
test = questions.drop(train.index).sample(1000, random_state=0)

model = ak.TextClassifier(time_limit=60 * SCALE, squeeze=True, seed=0).fit(train, "category")
print(f"Test accuracy: {model.score(test, 'category'):.1%}")

# %%
model.predict(["Still no sign of my card", "Why was I charged twice?"])

# %% [markdown]
# The rows with the largest losses show which intents overlap, and where a label may be wrong.

# %%
worst = model.validation_predictions().nlargest(5, "loss")
worst[["actual", "predicted"]].assign(text=train["text"].to_numpy()[worst.index])

# %%
model.plot_errors()
