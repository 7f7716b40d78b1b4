import itertools

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.data import encode_inputs, read
from fastak.data.columns import _memory
from fastak.data.loaders import _streams
from tests.helpers import (
    QUICK,
    clusters,
    only_tensorflow,
    only_torch,
    photo_folder,
    reviews,
    small,
    stripes,
)

pytestmark = pytest.mark.filterwarnings("ignore:x was read once")


class Batches(keras.utils.PyDataset):
    def __init__(self, *arrays, endless=False):
        super().__init__()
        self.arrays, self.endless, self.asked = arrays, endless, []

    @property
    def num_batches(self):
        return None if self.endless else -(-len(self.arrays[0]) // 7)

    def __getitem__(self, index):
        self.asked.append(index)
        start = 7 * index % len(self.arrays[0])
        return tuple(array[start : start + 7] for array in self.arrays)


def tf_data(*arrays):
    import tensorflow as tf

    return tf.data.Dataset.from_tensor_slices(arrays)


def reused_buffer(*arrays):
    buffers = [array[:1].copy() for array in arrays]
    for row in range(len(arrays[0])):
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer[0] = array[row]
        yield tuple(buffers)


FORMS = [
    pytest.param(lambda *arrays: zip(*arrays, strict=True), id="rows"),
    pytest.param(lambda *a: (Batches(*a)[i] for i in range(Batches(*a).num_batches)), id="batches"),
    pytest.param(reused_buffer, id="one buffer"),
    pytest.param(Batches, id="PyDataset"),
    pytest.param(tf_data, id="tf rows", marks=only_tensorflow),
    pytest.param(lambda *a: tf_data(*a).batch(8, True), id="tf batches", marks=only_tensorflow),
]
ONE_HOT = np.eye(4, dtype="float32")[np.arange(24) % 4]
DATA = {
    "grey": (ak.ImageInput, *stripes(24)),
    "colour": (ak.ImageInput, *stripes(24, (8, 8, 3))),
    "as high as classes": (ak.ImageInput, np.arange(24 * 72.0).reshape(24, 4, 6, 3), ONE_HOT),
    "as wide as classes": (ak.Input, clusters(24)[0], ONE_HOT),
    "table": (ak.StructuredDataInput, *clusters(24)),
    "text": (ak.TextInput, np.array(reviews(24)[0], object), np.arange(24) % 2),
}


def rows_of(node, x, y=None, **arguments):
    dataset = read(x, y, [node()], [ak.ClassificationHead()], splitting=None, seed=0, **arguments)
    return dataset.specs, dataset.source.take(slice(None))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", DATA)
def test_a_stream_reads_as_its_arrays_do(form, kind):
    node, x, y = DATA[kind]
    specs, expected = rows_of(node, x, y, validation_data=(x, y))
    np.testing.assert_equal(rows_of(node, form(x, y), validation_data=form(x, y))[1], expected)
    for stream in (form(x), form(x, y)):
        np.testing.assert_array_equal(
            encode_inputs(specs, stream)[0][:], encode_inputs(specs, x)[0][:]
        )


@only_torch
def test_a_data_loader():
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    x, y = stripes(24)
    loader = DataLoader(TensorDataset(torch.tensor(x), torch.tensor(y)), batch_size=5)
    specs, rows = rows_of(ak.ImageInput, loader)
    np.testing.assert_equal(rows, rows_of(ak.ImageInput, x, y)[1])
    np.testing.assert_array_equal(encode_inputs(specs, loader)[0], x)


def test_several_inputs_and_heads_with_weights():
    (images, y), table = stripes(12), pd.DataFrame({"n": range(12), "c": list("aab") * 4})
    items = (
        ((images[i : i + 5], dict(table[i : i + 5])), (y[i : i + 5], -y[i : i + 5]), y[i : i + 5])
        for i in (0, 5, 10)
    )
    ends = (
        [ak.ImageInput(), ak.StructuredDataInput()],
        [ak.ClassificationHead(), ak.RegressionHead()],
    )
    streamed = read(items, None, *ends, splitting=None, seed=0)
    plain = read([images, table], [y, -y], *ends, splitting=None, seed=0, sample_weight=y)
    assert streamed.source.fingerprint() == plain.source.fingerprint()


def test_a_stream_is_read_once_and_a_message_says_so():
    x, y = clusters(119)
    stream = Batches(x, y, endless=True)
    with pytest.warns(UserWarning, match="any random step inside it is frozen"):
        model = small().fit(
            stream, epochs=8, steps_per_epoch=17, validation_data=zip(x, y, strict=True)
        )
    assert stream.asked == list(range(17))
    assert model.evaluate(stream, steps=17) == model.evaluate(x, y)
    assert model.score(Batches(x, y)) > 0.95
    assert model.predict(itertools.cycle(x), batch_size=5, steps=3).shape == (15, 1)


def test_an_endless_stream_is_refused(monkeypatch):
    x, y = clusters()
    with pytest.raises(ValueError, match="x is endless. Pass steps_per_epoch="):
        small().fit(Batches(x, y, endless=True))
    with pytest.raises(ValueError, match="endless. Pass validation_steps="):
        small().fit(x, y, validation_data=Batches(x, y, endless=True))
    with pytest.raises(ValueError, match="or 0.05 s. Pass steps_per_epoch="):
        small(time_limit=0.05).fit(itertools.repeat((x[:1], y[:1])))
    for cap in ("MAX_ITEMS", "MAX_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(_streams, cap, 50)
            with pytest.raises(ValueError, match="has not ended after (51|1) items"):
                small().fit(itertools.repeat((x, y)))


@only_tensorflow
def test_a_repeated_dataset_is_refused_unread():
    with pytest.raises(ValueError, match="x is endless"):
        small().fit(tf_data(*clusters()).repeat().batch(4))


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "gave no rows"),
        ([np.ones(4)], r"must give \(x, y\)"),
        ([(np.ones(4), 0), (np.ones(5), 1)], r"Row 1 of x has shape \(5,\)"),
        ([(np.ones(4), 0), (np.ones(4), 1, 1.0)], "Item 2 of x does not have the parts"),
        ([(np.ones((2, 4)), [0, 1]), (np.ones((2, 4)), [1])], "item 2 of x differ"),
    ],
)
def test_a_faulty_stream_gets_a_clear_error(items, message):
    with pytest.raises(ValueError, match=message):
        small().fit(iter(items))


def test_steps_are_refused_for_arrays():
    with pytest.raises(ValueError, match="steps_per_epoch says how much of a dataset"):
        small().fit(*clusters(), steps_per_epoch=3, **QUICK)


def test_a_large_stream_is_spooled_to_a_file(monkeypatch):
    x, y = stripes()
    monkeypatch.setattr(_memory, "_MAX_BYTES", 2000)
    found = _streams.Stream(Batches(x, y)).read("x", [(2, 3)], labelled=True)
    assert isinstance(found[0], np.memmap)
    np.testing.assert_equal(found, (x, y, None))


def test_the_directory_loaders_split_without_overlap(tmp_path):
    folder = photo_folder(tmp_path / "photos", each=5)
    split = {"batch_size": 3, "image_size": (6, 9), "validation_split": 0.2, "seed": 1}
    train, held = (
        ak.image_dataset_from_directory(folder, subset=name, **split)
        for name in ("training", "validation")
    )
    assert sorted(train.file_paths + held.file_paths) == ak.list_images(folder)
    assert (len(train), len(held), train.class_names) == (3, 1, ["blå", "red"])
    assert train.take(1).file_paths + train.skip(1).file_paths == train.file_paths
    rows = rows_of(ak.ImageInput, train, validation_data=held)[1]
    assert rows["x0"].shape == (10, 6, 9, 3)
    np.testing.assert_array_equal(rows["x0"][..., 0].mean((1, 2)) > 128, rows["y0"])
    grey = ak.image_dataset_from_directory(folder, color_mode="grayscale")
    assert grey[0][0].shape == (10, 256, 256, 1)
    with pytest.raises(ValueError, match="Pass a seed"):
        ak.image_dataset_from_directory(folder, validation_split=0.2, subset="training")

    for name, encoding in (("neg", "utf-16"), ("pos", "utf-8-sig")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(f"très {name}ative", encoding)
    ((texts, labels),) = ak.text_dataset_from_directory(tmp_path, max_length=8, shuffle=False)
    assert (list(texts), list(labels)) == (["très neg", "très pos"], ["neg", "pos"])
