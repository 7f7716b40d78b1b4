import tracemalloc

import numpy as np
import pytest

from fastak.backend import framework
from fastak.data import Source, StringColumn, TextSpec
from fastak.training.device import _columns
from tests.helpers import numpy


def decoded(rows):
    return [bytes(row).rstrip(b"\0").decode() for row in rows]


def test_strings_come_back_the_same_on_the_host_and_on_the_device():
    rng = np.random.default_rng(0)
    values = ["".join(rng.choice(list("aé中😀 "), rng.integers(1, 9))) for _ in range(30)]
    first, second = rng.integers(-1, 3, 20), rng.integers(-1, 30, 25)
    short = StringColumn.pack([(first, ["a", "b", "c"])], (4, 64), 64)
    joined = short.followed_by(StringColumn.pack([(second, values)], (4, 64), 64))
    wanted = [["a", "b", "c", ""][i] for i in first] + [[*values, ""][i] for i in second]

    rows = rng.permutation(45).astype("int32")
    assert (short.width, joined.width) == (4, 64)
    assert decoded(joined[rows][:, 0]) == [wanted[i] for i in rows]
    placed = _columns.place(Source({"x": joined}))["x"]
    np.testing.assert_array_equal(
        numpy(_columns.take(placed, framework.to_device(rows))), joined[rows]
    )


@pytest.mark.parametrize("max_length", [None, 60_000])
def test_one_long_text_does_not_multiply_the_memory_of_the_others(max_length):
    texts = [f"text number {i}" for i in range(3000)] + ["long " * 100_000]
    tracemalloc.start()
    spec = TextSpec.infer(texts, "x", max_length)
    encoded = spec.encode(texts, "x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # padding would take 180 MB
    assert decoded(encoded[2999:]) == [texts[2999], texts[-1][: max_length or 64]]
