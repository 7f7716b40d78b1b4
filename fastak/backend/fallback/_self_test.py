"""Finds out whether a kind of kernel works, by running it compiled, forward and backward.

An eager call proves nothing: Keras catches a cuDNN error there, and misses it in a compiled step.
The step has a softmax and Adam because XLA links libdevice only into programs that call it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from fastak.backend._config import ExecutionConfig
from fastak.backend._framework import framework
from fastak.backend._keras_internals import sublayers
from fastak.backend._loops import Loop
from fastak.backend.kernels import _switch

# Constant weights leave the random state alone.
_FIXED = {"kernel_initializer": "ones"}
_RECURRENT = {**_FIXED, "recurrent_initializer": "ones", "return_sequences": True, "seed": 0}

KERNEL_KINDS: dict[str, Callable[[], list[keras.Layer]]] = {
    "dense": lambda: [layers.Dense(8, **_FIXED)],
    "convolution": lambda: [layers.Conv1D(8, 3, **_FIXED), layers.MaxPooling1D()],
    "recurrent": lambda: [layers.LSTM(8, **_RECURRENT), layers.GRU(8, **_RECURRENT)],
}


def kinds_in(model: keras.Model) -> list[str]:
    """Return the kinds of kernel, besides "dense", that a model needs."""
    found = sublayers(model)
    kinds = {
        "convolution": (*_switch.CONVOLUTIONS, *_switch.POOLINGS),
        "recurrent": _switch.RECURRENT,
    }
    return [name for name, kind in kinds.items() if any(isinstance(x, kind) for x in found)]


def self_test(kind: str, *, generic: bool, xla: bool) -> Exception | None:
    """Take one training step on the default device, and return the error if there is one."""
    try:
        model = keras.Sequential([keras.Input((8, 4)), *KERNEL_KINDS[kind]()])
        if generic:
            _switch.use_generic(model, KERNEL_KINDS)
        optimizer = framework.Adam()
        optimizer.build(model.trainable_variables)

        def step(data: Any, stretch: Any, index: Any) -> None:
            def objective() -> tuple[Any, list[Any]]:
                logits = model(data, training=True)
                loss = -ops.mean(ops.log_softmax(logits)[..., 0])
                return loss, []

            framework.apply(optimizer, framework.differentiate(objective, model)[0], model)

        able = all(layer.supports_jit for layer in sublayers(model))
        prefers_xla = framework.prefers_xla(gpu=True, convolutions=True, supports_jit=able)
        config = ExecutionConfig(xla=xla and prefers_xla, fuse=xla, gpu=bool(framework.gpus()))
        run = framework.compile_loops(
            [Loop(step)], [*model.variables, *optimizer.variables], config
        )
        run(framework.to_device(np.ones((2, 8, 4), "float32")), np.ones((1, 1), "int32"))
        framework.to_host([weight.value for weight in model.weights])
    except Exception as error:
        return error.with_traceback(None)  # the frames would keep the model on the device
    return None
