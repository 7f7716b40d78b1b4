"""Compiled steps and epochs to time, on the device that is there."""

import numpy as np
from _common import Took
from _fit_fastak import EpochTimer

import fastak as ak
from fastak.backend import ExecutionConfig, KernelManager, Loop, framework
from fastak.backend.kernels import _switch
from fastak.blocks.graph._graph import Graph
from fastak.data import Splitting, read
from fastak.training import Scorer, Trainer, TrainRequest

import keras  # isort: skip (after fastak, which chooses TensorFlow's CPU kernels)
from keras import ops  # isort: skip
from fastak.training._problem import SearchProblem

NETWORKS = {
    "Conv2D, 32x32x32": lambda: [
        keras.Input((32, 32, 32)),
        keras.layers.Conv2D(64, 3, padding="same"),
    ],
    "Conv2D, strided": lambda: [keras.Input((32, 32, 32)), keras.layers.Conv2D(64, 3, 2, "same")],
    "Conv1D, 256x64": lambda: [keras.Input((256, 64)), keras.layers.Conv1D(64, 5, padding="same")],
    "SeparableConv2D": lambda: [keras.Input((32, 32, 32)), keras.layers.SeparableConv2D(64, 3)],
}


def stock_and_generic(layers):
    """Two models with the same weights. A dense layer comes first, so that inputs get gradients."""
    models = []
    for _ in range(2):
        first, *rest = layers()
        models.append(keras.Sequential([first, keras.layers.Dense(first.shape[-1]), *rest]))
    models[1].set_weights(models[0].get_weights())
    _switch.use_generic(models[1])
    return models


def training_step(model, x, *, xla, steps=1):
    """A call that runs forward, backward and the update on all of `x`, and waits for the result."""
    optimizer = keras.optimizers.SGD(1e-9)
    optimizer.build(model.trainable_variables)

    def step(data, stretch, index):
        def objective():
            loss = ops.mean(ops.square(model(data, training=True)))
            return loss, []

        framework.apply(optimizer, framework.differentiate(objective, model)[0], model)

    if keras.backend.backend() == "jax":  # there, `xla` only chooses a compiled loop over steps
        xla = False
    variables, config = [*model.variables, *optimizer.variables], ExecutionConfig(xla=xla)
    run, data = framework.compile_loops([Loop(step)], variables, config), framework.to_device(x)

    def call():
        run(data, np.array([[steps]], "int32"))
        framework.to_host([optimizer.iterations.value])

    return call


class Epoch:
    """A call that trains the first candidate for an epoch, and validates it."""

    def __init__(self, x, y, *, augment=False, kernels="auto", seed=0):
        graph = Graph(*ak.ImageClassifier(augment=augment)._build_graph())
        dataset = read(x, y, graph.topology.inputs, graph.heads, splitting=Splitting(), seed=seed)
        scorer = Scorer(graph.heads, dataset.specs)
        self.timer = EpochTimer()
        settings = {"seed": seed, "callbacks": [self.timer]}
        self.trainer = Trainer(
            SearchProblem(graph, dataset, scorer, KernelManager(kernels), **settings)
        )
        self.request = TrainRequest(
            self.trainer.problem.describe({}).values, dataset.folds, epochs=1
        )

    def __call__(self):
        """The seconds of the epoch alone, without what a trial does before its first."""
        self.timer.seconds.clear()
        if error := self.trainer.run(self.request).error:
            raise error
        return Took(sum(self.timer.seconds))

    @property
    def model(self):
        return self.trainer.programs.get(self.request.values).model
