import functools

import keras
import numpy as np

import fastak as ak
from fastak.tuners.storage._key import key


def defined(source, **names):
    """What a notebook cell that defines `thing` leaves behind."""
    scope = {"__name__": "__main__", "ak": ak, "keras": keras, **names}
    exec(source, scope)
    return scope["thing"]


LOSS = "def thing(a, b): return scale * helper(a - b)"
BLOCK = """
class thing(ak.Block):
    def build(self, hp, inputs):
        log.append(1)
        return keras.layers.Activation({!r})(inputs[0])
"""


def things():
    square, cube = (defined(f"def thing(x): return x ** {n}") for n in (2, 3))
    return [
        defined(LOSS, scale=1, helper=square),
        defined(LOSS, scale=2, helper=square),
        defined(LOSS, scale=1, helper=cube),
        defined(LOSS, scale=[1, 2], helper=cube),
        defined(LOSS, scale=np.array([1, 3]), helper=cube),
        *(defined("def make(n): return lambda a, b: n * a\nthing = make(n)", n=n) for n in (1, 2)),
        *(functools.partial(square, x=x) for x in (1, 2)),
        *(keras.losses.Huber(delta) for delta in (1.0, 2.0)),
        *(keras.metrics.Precision(threshold) for threshold in (0.2, 0.3)),
        *(keras.optimizers.SGD(rate) for rate in (0.1, 0.2)),
        *(defined(BLOCK.format(name), log=[])() for name in ("relu", "tanh")),
        *(ak.DenseBlock(layers) for layers in (1, 2)),
    ]


def test_what_differs_gets_another_key_and_what_is_made_again_the_same():
    keys = [key(thing) for thing in things()]
    assert len(set(keys)) == len(keys)
    assert [key(thing) for thing in things()] == keys


def test_a_blocks_log_is_not_part_of_it():
    assert key(defined(BLOCK.format("relu"), log=[])()) == key(
        defined(BLOCK.format("relu"), log=[1])()
    )
