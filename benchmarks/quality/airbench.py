"""Accuracy for a count of operations: the network that a GPU starts with on CIFAR-10, from scratch.

Usage: python -m benchmarks.quality.airbench DATA [epochs] [size]

It has the flips and shifts that short trials accept there, and a GPU's batch size. The operations
are counted, so any device gives the same figures. 10.8 epochs are the most that the target
allows, and take two cores from ten minutes to an hour.
"""

from __future__ import annotations

import fastak as ak
from benchmarks._common import (
    header,
    image_file,
    load,
    report,
    run_script,
)
from fastak.backend import KernelManager
from fastak.data import Splitting
from fastak.training import Scorer, SearchProblem, Trainer, TrainRequest
from fastak.training._problem import _GPU_BATCH
from fastak.tuners.strategies.greedy._space import with_presets


def main(folder: str, epochs: str = "10.8", size: str = "huge") -> None:
    header("The network that a GPU starts with, on CIFAR-10")
    x, y, x_test, y_test = load(image_file(folder, "cifar10"))
    estimator = ak.ImageClassifier(models=["cnn"])
    graph = estimator._graph()
    dataset = estimator._read(graph, x, y, splitting=Splitting(fraction=0.02), seed=0)
    scorer, kernels = Scorer(graph.heads, dataset.specs), KernelManager("auto")
    problem = SearchProblem(graph, dataset, scorer, kernels, seed=0, batch_size=_GPU_BATCH)
    candidate = with_presets(problem, problem.describe({}), size, "flip", "shift")
    result = Trainer(problem).run(TrainRequest(candidate.values, dataset.folds, float(epochs)))
    if result.error:
        raise result.error
    model = problem.graph.build(candidate.hp, dataset.specs, 0).model
    model.set_weights(result.weights[0])
    accuracy = (model.predict(x_test, 250, verbose=0).argmax(axis=1) == y_test.ravel()).mean()
    operations = candidate.flops * problem.rows * result.epochs
    report(
        "  Validation accuracy by epoch",
        " ".join(f"{a:.1%}" for a in result.history["val_accuracy"]),
    )
    report("  Parameters; seconds", f"{candidate.parameters:,}; {result.seconds:.0f}")
    measured = f"{accuracy:.2%} after {result.epochs:g} epochs, {operations:.2e} operations"
    met = accuracy >= 0.94 and operations <= 4e14
    report("Test accuracy", measured, "94% within 4e14", met)


if __name__ == "__main__":
    run_script(main)
