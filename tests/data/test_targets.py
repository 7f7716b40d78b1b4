import json

import numpy as np
import pandas as pd
import pytest

from fastak.data import LabelSpec, Spec

FORMS = {
    "gaps": np.array([30, -1, 7, 30], "int16"),
    "large": np.array([2**60 + 1, 2**60, 5, 5]),
    "floats": np.array([2.0, 0.0, 1.0, 2.0], "float32"),
    "booleans": np.array([True, False, False, True]),
    "strings": np.array(["é", "猫", "a", "é"]),
    "bytes": np.array([b"\xff", b"a", b"b", b"a"]),
    "list": ["dog", "cat", "dog", "cow"],
    "series": pd.Series([3, 1, 2, 1], index=[9, 8, 7, 6]),
    "nullable": pd.Series([3, 1, 2, 1], dtype="Int64"),
    "categorical": pd.Series(["b", "a", "b", "c"], dtype="category"),
    "column": np.array([[1], [0], [2], [1]]),
    "one-hot": np.eye(3, dtype="int32")[[2, 0, 1, 2]],
}


@pytest.mark.parametrize("y", FORMS.values(), ids=FORMS)
def test_labels_come_back_as_they_were_even_through_json(y):
    spec = LabelSpec.infer(y, "y", multi_label=False)
    spec = Spec.from_json(json.loads(json.dumps(spec.to_json())))
    probabilities = np.eye(spec.width)[spec.encode(y, "y").astype(int)]
    decoded = spec.decode(spec.decide(probabilities, 0.5, 1))
    assert decoded.tolist() == np.asarray(y).reshape(4, -1).tolist()
    assert list(spec.labels) == sorted(spec.labels)
    if isinstance(y, np.ndarray):
        assert decoded.dtype == y.dtype


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", 1, "b"], "all numbers, all strings or all booleans"),
        (np.linspace(0, 1, 50), "use a regressor"),
        ([[1, 1, 0], [0, 1, 0]], "multi_label=True"),
        ([[0.5, 0.5], [0, 1]], "only 0 and 1"),
        ([None, None], "No row"),
        (np.zeros((3, 2, 2)), "must have shape"),
    ],
)
def test_what_cannot_be_labels(y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LabelSpec.infer(y, "y", multi_label=False)


def test_labels_of_another_type_are_not_silently_all_wrong():
    with pytest.raises(ValueError, match="same type"):
        LabelSpec.infer([1, 2], "y", multi_label=False).encode(["1", "2"], "y")
