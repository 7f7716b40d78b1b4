"""The parts on their own: augmentation, a warm prediction, and the generic kernels.

Usage: python benchmarks/parts.py DATA_FOLDER
"""

import sys

import numpy as np
from _common import header, image_file, load, medians, report
from _steps import NETWORKS, Epoch, stock_and_generic, training_step

import fastak as ak
from fastak.backend import ExecutionConfig, framework

import keras  # isort: skip (after fastak, which chooses TensorFlow's CPU kernels)

ALL_CHANGES = ak.ImageAugmentation(0.1, False, True, 0.05, 0.1, 0.0, cutout_factor=0.0)


def against(ours, theirs):
    return f"{ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms"


def augmentation(side, crop, batch):
    """Crop, shift, rotate, flip and zoom on uint8 images, each side in a compiled function."""
    stock = [
        keras.layers.RandomCrop(crop, crop),
        keras.layers.RandomTranslation(0.1, 0.1),
        keras.layers.RandomRotation(0.05),
        keras.layers.RandomFlip("horizontal"),
        keras.layers.RandomZoom(0.1),
    ][side == crop :]
    changes = {"translation": 0.1, "rotation": 0.05, "flip": "horizontal", "zoom": 0.1}
    fused = [ak.layers.Augment(crop=(crop, crop) if crop < side else None, **changes)]
    x = framework.to_device(
        np.random.default_rng(0).integers(0, 256, (batch, side, side, 3), "uint8")
    )

    def compiled(layers):
        def apply(x):
            for layer in layers:
                x = layer(x, training=True)
            return [x]

        apply(x)
        variables = [variable for layer in layers for variable in layer.variables]
        call = framework.compile_call(apply, variables, ExecutionConfig(xla=False))
        return lambda: framework.to_host(call(x))

    seconds = medians({"stock": compiled(stock), "fused": compiled(fused)}, rounds=15)
    ratio = seconds["stock"] / seconds["fused"]
    measured = f"{against(seconds['fused'], seconds['stock'])}, {ratio:.1f} times faster"
    report(f"Augmenting {batch} of {side}x{side}x3 to {crop}", measured, "10 times", ratio >= 10)


def augmented_epoch(x, y):
    seconds = medians(
        {"plain": Epoch(x, y), "augmented": Epoch(x, y, augment=ALL_CHANGES)}, rounds=5
    )
    extra = seconds["augmented"] / seconds["plain"] - 1
    measured = f"{seconds['augmented']:.2f} s against {seconds['plain']:.2f} s, {extra:+.0%}"
    report("An MNIST epoch with augmentation", measured, "15%", extra <= 0.15)


def warm_prediction(x, y):
    model = ak.ImageClassifier(max_trials=1, seed=0, verbose=0).fit(x, y, epochs=1)
    seconds = medians({"one": lambda: model.predict(x[:1])}, rounds=200)["one"]
    report("Warm predict on one image", f"{seconds * 1e3:.2f} ms", "5 ms", seconds < 5e-3)


def generic_kernels(name, layers):
    for xla, most in ((True, 2.5), (False, 5))[: 1 + framework.RUNS_WITHOUT_XLA]:
        stock, generic = stock_and_generic(layers)
        x = np.random.default_rng(0).normal(size=(64, *stock.input_shape[1:])).astype("float32")
        seconds = medians(
            {
                "stock": training_step(stock, x, xla=xla),
                "generic": training_step(generic, x, xla=xla),
            }
        )
        ratio = seconds["generic"] / seconds["stock"]
        measured = f"{against(seconds['generic'], seconds['stock'])}, {ratio:.1f} times"
        report(
            f"Generic {name}, {'with' if xla else 'without'} XLA",
            measured,
            f"{most} times",
            ratio <= most,
        )


def main(folder):
    header(f"Parts, on {framework.NAME}")
    x, y, _, _ = load(image_file(folder))
    augmentation(256, 224, batch=32)
    augmentation(32, 32, batch=256)
    for name, layers in NETWORKS.items():
        generic_kernels(name, layers)
    augmented_epoch(x, y)
    warm_prediction(x, y)


if __name__ == "__main__":
    main(*sys.argv[1:])
