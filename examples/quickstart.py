"""Searches for a digit classifier, and prints its accuracy on images that it has not seen.

Usage: python examples/quickstart.py [mnist.npz]

Without a file it uses the 8x8 digits that come with scikit-learn. A file holds the arrays x_train,
y_train, x_test and y_test.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastak as ak

if len(sys.argv) > 1:
    with np.load(sys.argv[1]) as file:
        x_train, x_test = file["x_train"], file["x_test"]
        y_train, y_test = file["y_train"], file["y_test"]
else:
    digits = load_digits()
    x_train, x_test, y_train, y_test = train_test_split(
        digits.images, digits.target, stratify=digits.target, random_state=0
    )

model = ak.ImageClassifier(time_limit=20, seed=0).fit(x_train, y_train)

print("Predicted:", *model.predict(x_test[:15]).ravel())
print("True:     ", *y_test[:15].ravel())
print(f"Test accuracy: {model.score(x_test, y_test):.2%}")
