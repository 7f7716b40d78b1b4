# %% [markdown]
# # Text
#
# A spam filter, from 5,574 text messages (Almeida and Gómez Hidalgo). Strings go in as they are,
# in any script.

# %%
import matplotlib.pyplot as plt
from _setup import SCALE, ak, fetch
from sklearn.metrics import ConfusionMatrixDisplay

url = "https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip"
lines = fetch("sms_spam/sms.tsv", url, "SMSSpamCollection").read_text("utf-8").splitlines()
labels, messages = map(list, zip(*(line.split("\t", 1) for line in lines), strict=True))

model = ak.TextClassifier(time_limit=30 * SCALE, seed=0).fit(messages[1000:], labels[1000:])

# %%
new = ["See you at six, by the station", "You have WON a free prize! Call 09061701461 now"]
for message, (_, spam) in zip(new, model.predict_proba(new), strict=True):
    print(f"{spam:6.1%} spam: {message}")

# %% [markdown]
# A lower `threshold` catches more spam, at the risk of losing real messages. It takes no new fit.

# %%
figure, pair = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
for axes, threshold in zip(pair, (0.5, 0.1), strict=True):
    model.threshold = threshold
    answers = model.predict(messages[:1000]).ravel()
    style = {"ax": axes, "cmap": "Blues", "colorbar": False}
    ConfusionMatrixDisplay.from_predictions(labels[:1000], answers, **style)
    axes.set_title(f"threshold={threshold}")
plt.show()
