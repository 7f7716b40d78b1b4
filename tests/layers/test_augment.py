import gc

import keras
import numpy as np
import pytest
from scipy import ndimage

from fastak import layers
from fastak.backend import ExecutionConfig, Loop, framework
from fastak.layers._image import _augment
from tests.helpers import BACKEND, numpy

IMAGES = np.random.default_rng(0).uniform(0, 255, (4, 12, 16, 3)).astype("float32")
SAME = np.repeat(IMAGES[:1], 64, axis=0)
EVERYTHING = {
    "crop": (8, 10),
    "translation": 0.1,
    "rotation": 0.1,
    "flip": "horizontal",
    "zoom": 0.2,
    "contrast": 0.2,
    "cutout": 0.25,
}
SCIPY_MODES = {
    "reflect": "reflect",
    "nearest": "nearest",
    "wrap": "grid-wrap",
    "constant": "grid-constant",
}


def train(layer, images=IMAGES):
    return numpy(layer(images, training=True))


def exactly(value):
    return (value, value)


@pytest.mark.parametrize("fill_mode", SCIPY_MODES)
@pytest.mark.parametrize("seed", range(2))
def test_the_fused_warp_is_scipys_affine_transform(fill_mode, seed):
    down, right, turn, zoom = np.random.default_rng(seed).uniform(-0.3, 0.3, 4)
    layer = layers.Augment(
        translation=exactly(down),
        width_translation=exactly(right),
        rotation=exactly(turn),
        zoom=exactly(zoom),
        fill_mode=fill_mode,
        fill_value=7,
    )
    cos, sin = np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)
    matrix = np.eye(3)
    matrix[:2, :2] = np.array([[cos, sin], [-sin, cos]]) * (1 + zoom)
    centre = np.array([5.5, 7.5, 0])
    offset = centre - matrix @ centre - [12 * down, 16 * right, 0]
    expected = [
        ndimage.affine_transform(
            image, matrix, offset, order=1, mode=SCIPY_MODES[fill_mode], cval=7
        )
        for image in IMAGES
    ]
    np.testing.assert_allclose(train(layer), expected, atol=0.02)


def test_positive_is_counter_clockwise_down_and_right():
    turned = train(layers.RandomRotation(exactly(0.05), fill_mode="nearest"))
    expected = ndimage.rotate(IMAGES, 18, axes=(1, 2), reshape=False, order=1, mode="nearest")
    np.testing.assert_allclose(turned, expected, atol=0.02)
    moved = train(layers.RandomTranslation(exactly(0.25), exactly(0.125), fill_mode="wrap"))
    np.testing.assert_allclose(moved, np.roll(IMAGES, (3, 2), axis=(1, 2)), atol=0.02)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomRotation", [exactly(0.1), "nearest"]),
        ("RandomTranslation", [exactly(0.2), exactly(-0.1), "nearest"]),
        ("RandomZoom", [exactly(0.3), exactly(-0.2), "nearest"]),
    ],
)
def test_the_units_are_those_of_keras(name, arguments):
    ours, stock = (getattr(module, name)(*arguments) for module in (layers, keras.layers))
    np.testing.assert_allclose(train(ours), train(stock), atol=0.05)


def test_each_image_is_cropped_at_a_place_of_its_own():
    windows = {IMAGES[0, i : i + 10, j : j + 15].tobytes() for i in range(3) for j in range(2)}
    assert {crop.tobytes() for crop in train(layers.RandomCrop(10, 15, seed=0), SAME)} == windows


def test_about_half_of_the_images_are_mirrored():
    flipped = train(layers.RandomFlip("horizontal", seed=0), SAME)
    mirrored = (flipped == SAME[:, :, ::-1]).all(axis=(1, 2, 3))
    np.testing.assert_array_equal(flipped[~mirrored], SAME[~mirrored])
    assert 20 < mirrored.sum() < 44


def test_contrast_scales_about_the_mean():
    mean = IMAGES.mean(axis=(1, 2), keepdims=True)
    changed = train(layers.Augment(contrast=exactly(-0.5)))
    np.testing.assert_allclose(changed, mean + (IMAGES - mean) / 2, atol=1e-3)


def test_cutout_blanks_one_patch():
    holes = (train(layers.Augment(cutout=0.25, fill_value=-1, seed=0), SAME) == -1).all(axis=3)
    heights, widths = holes.any(axis=2).sum(axis=1), holes.any(axis=1).sum(axis=1)
    np.testing.assert_array_equal(holes.sum(axis=(1, 2)), heights * widths)
    assert (heights.max(), widths.max()) == (3, 4)


def test_inference_takes_the_centre_and_nothing_else():
    np.testing.assert_array_equal(
        numpy(layers.Augment(**EVERYTHING)(IMAGES)), IMAGES[:, 2:10, 3:13]
    )
    np.testing.assert_array_equal(numpy(layers.RandomRotation(0.3)(IMAGES)), IMAGES)


def test_under_xla_it_is_seeded_and_differs_from_step_to_step():
    def two_steps(seed):
        layer = layers.Augment(**EVERYTHING, seed=seed)
        assert layer.supports_jit

        seen = keras.Variable(np.zeros((2, 4, *layer(IMAGES).shape[1:]), "float32"))

        def step(data, stretch, index):
            framework.put(seen, index, layer(data, training=True))

        run = framework.compile_loops([Loop(step)], [*layer.variables, seen], ExecutionConfig())
        run(framework.to_device(IMAGES[[0] * 4]), np.array([[2]], "int32"))
        return framework.to_host([seen.value])[0]

    first = two_steps(seed=1)
    assert len({image.tobytes() for step in first for image in step}) == 8
    np.testing.assert_array_equal(first, two_steps(seed=1))
    assert not np.array_equal(first, two_steps(seed=2))


def test_channels_first_single_images_and_uint8_agree():
    fixed = {"rotation": exactly(0.1), "zoom": exactly(0.1)}
    whole = IMAGES.astype("uint8")
    expected = train(layers.Augment(**fixed), whole.astype("float32"))
    first = train(layers.Augment(**fixed, data_format="channels_first"), np.moveaxis(whole, 3, 1))
    np.testing.assert_allclose(np.moveaxis(first, 1, 3), expected, atol=1e-3)
    np.testing.assert_allclose(train(layers.Augment(**fixed), whole[0]), expected[0], atol=1e-3)


def test_every_layer_trains_in_a_stock_model_and_survives_saving(tmp_path):
    stack = [
        layers.Resizing(14, 14),
        layers.RandomCrop(12, 12, seed=1),
        layers.RandomTranslation(0.1, 0.1, seed=2),
        layers.RandomRotation(0.1, seed=3),
        layers.RandomFlip(seed=4),
        layers.RandomZoom(0.1, seed=5),
        layers.RandomContrast(0.1, seed=6),
        layers.Augment(**EVERYTHING, seed=7),
    ]
    assert {type(layer).__name__ for layer in stack} == set(layers.__all__)
    tail = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((12, 16, 3)), *stack, *tail])
    model.compile("adam", "mse", jit_compile=BACKEND != "torch")  # there it would mean Dynamo
    assert model.jit_compile or BACKEND == "torch"
    assert np.isfinite(model.train_on_batch(IMAGES, np.zeros(4)))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    assert [layer._warp for layer in loaded.layers[1:8]] == [layer._warp for layer in stack[1:]]
    np.testing.assert_allclose(numpy(loaded(IMAGES)), numpy(model(IMAGES)), rtol=1e-5)


@pytest.mark.parametrize(
    "arguments", [{"rotation": 2}, {"flip": "sideways"}, {"zoom": (0.2, 0.1)}, {"crop": (0, 4)}]
)
def test_a_bad_factor_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        layers.Augment(**arguments)


@pytest.mark.skipif(BACKEND == "torch", reason="nothing is compiled")
def test_equal_settings_share_one_compilation_after_the_first_layer_is_gone(monkeypatch):
    traces = []
    monkeypatch.setattr(_augment, "augment", lambda x, draws, *, warp: traces.append(1) or x)
    for _ in range(2):
        layers.Augment(zoom=0.3)(keras.ops.convert_to_tensor(IMAGES), training=True)
        gc.collect()
    assert len(traces) == 1


@pytest.mark.parametrize(
    "strengths",
    [
        {},
        {"shift": 0.125, "flip_y": 1.0},
        {"shift": 0.05, "flip_y": 1.0, "turn": 0.1, "zoom": 0.2, "contrast": 0.2, "cutout": 0.25},
    ],
)
def test_strengths_that_are_inputs_augment_as_constants_do(strengths):
    given = dict.fromkeys(layers.TracedAugment.STRENGTHS, 0.0) | strengths
    flip = "vertical" if given["flip_y"] else None
    plain = layers.Augment(
        translation=given["shift"],
        flip=flip,
        rotation=given["turn"],
        zoom=given["zoom"],
        contrast=given["contrast"],
        cutout=given["cutout"],
        interpolation="bilinear" if given["turn"] else "nearest",
        seed=3,
    )
    traced = layers.TracedAugment(
        lambda: list(map(keras.ops.convert_to_tensor, given.values())), lambda: 0.0
    )
    traced.generator = framework.Seeds(3)
    found, expected = (numpy(layer(IMAGES, training=True)) for layer in (traced, plain))
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert np.array_equal(expected, IMAGES) == (not strengths)


def test_while_training_each_image_is_mirrored_in_every_other_epoch():
    def mirrored(epoch):
        strengths = [keras.ops.array(float(n == "flip_x")) for n in layers.TracedAugment.STRENGTHS]
        layer = layers.TracedAugment(lambda: strengths, lambda: keras.ops.array(float(epoch)))
        found = numpy(layer(IMAGES, training=True))
        return [np.allclose(a, b[:, ::-1], atol=1e-3) for a, b in zip(found, IMAGES, strict=True)]

    first, second, third = map(mirrored, range(3))
    assert first == third == [not flipped for flipped in second]
    assert abs(sum(first) - sum(second)) <= 1
