"""The user's Keras callbacks, run around the training of one model."""

from __future__ import annotations

import keras

from fastak.backend import keras_internals
from fastak.training._compiled import CompiledModel
from fastak.training._problem import SearchProblem


class Callbacks(keras.callbacks.CallbackList):
    """The callbacks of one run. After a fault they continue with the rebuilt model."""

    def __init__(self, problem: SearchProblem, epochs: int) -> None:
        super().__init__(list(problem.callbacks), epochs=epochs, verbose=0)
        keras_internals.call_in_turn(self)  # a thread gains nothing with so few calls
        self._has_begun = False
        for callback in self.callbacks:
            # Keras would look for the direction among the compiled metrics, and there are none.
            if getattr(callback, "mode", None) == "auto" and hasattr(callback, "monitor"):
                callback.mode = problem.scorer.direction_of(callback.monitor) or "auto"

    def attach(self, compiled: CompiledModel, steps: int) -> None:
        model = compiled.model
        model.stop_training = False
        if self.callbacks and not model.compiled:
            model.compile(compiled.step.optimizer, auto_scale_loss=False, jit_compile=False)
        self.set_model(model)
        if not self._has_begun:
            self._has_begun = True
            self.set_params(self.params | {"steps": steps})
            self.on_train_begin()

    def detach(self) -> None:
        for holder in (self, *self.callbacks):
            keras.callbacks.Callback.set_model(holder, None)  # an override may not accept None
