import sys
import threading

import numpy as np
import pytest

import fastak as ak
from fastak.backend import ExecutionConfig
from fastak.data import Source
from fastak.data.columns import _memory
from fastak.data.columns._concatenated import ConcatenatedArray
from fastak.training import TrainRequest, _layout, _program_cache
from fastak.training._compiled import CompiledModel
from fastak.training.device import _dataset
from tests.helpers import clusters, numpy, run_python, small, stripes, trainer_for


def test_streamed_and_resident_training_give_the_same_model(tmp_path, monkeypatch):
    x, y = stripes(200)
    np.save(tmp_path / "x.npy", x.astype("float64"))
    mapped, chunks, chunk = (
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        [],
        _dataset.DeviceDataset._chunk,
    )
    monkeypatch.setattr(
        _dataset.DeviceDataset, "_chunk", lambda *a: chunks.append(a[2]) or chunk(*a)
    )

    def fit():
        model = ak.ImageClassifier(max_trials=1, seed=0, verbose=0, augment=True)
        model.fit(mapped[:150], y[:150], 3, validation_data=(mapped[150:], y[150:]), batch_size=16)
        return model.history, model.predict_proba(mapped)

    monkeypatch.setattr(_layout, "_MAX_EPOCHS", 1)  # as in streaming, so that sums round alike
    resident = fit()
    assert not chunks
    monkeypatch.setattr(_memory, "_MAX_BYTES", 1000)
    monkeypatch.setattr(_dataset, "_CHUNK_BYTES", 13_000)
    np.testing.assert_equal(fit(), resident)
    assert set(chunks) == {50}  # a batch that is scored, or three that train


def test_the_next_chunk_is_loaded_while_this_one_is_in_use(monkeypatch):
    class Watched(Source):
        def take(self, indices, *names):
            if 9 in indices:
                ahead.set()
            return super().take(indices, *names)

    ahead = threading.Event()
    monkeypatch.setattr(_dataset, "_CHUNK_BYTES", 16)
    feed = _dataset.DeviceDataset(
        Watched({"x": np.arange(10, dtype="float32")}), ExecutionConfig(), streams=True
    )
    batches = feed.over(np.array([[5, 1], [~5, 0], [9, ~2]], "int32"))
    data, places = batches.at(1)
    assert places.tolist() == [[~2, 0]]
    assert numpy(data["x"]).tolist() == [0, 1, 5, 5]
    assert ahead.wait(60)


def test_gathered_rows_are_those_of_the_joined_array():
    rng = np.random.default_rng(0)
    parts = [
        rng.integers(0, 255, (n, 2)).astype(t) for n, t in ((5, "uint8"), (1, ">f8"), (7, "i8"))
    ]
    column, whole = ConcatenatedArray(parts, np.dtype("float32")), np.concatenate(parts)
    for rows in (slice(3, 9), slice(None), rng.integers(0, 13, (4, 3))):
        np.testing.assert_array_equal(column[rows], whole[rows].astype("float32"), strict=True)


def test_data_leaves_the_device_before_the_batch_shrinks(monkeypatch):
    def train(compiled, *arguments, real=CompiledModel.run):
        if not compiled.data.streams:
            raise MemoryError
        return real(compiled, *arguments)

    monkeypatch.setattr(CompiledModel, "run", train)
    monkeypatch.setattr(_program_cache, "_SMALL_DATA_BYTES", 100)
    trainer = trainer_for(small(), *clusters())
    assert (
        trainer.run(TrainRequest({}, trainer.problem.dataset.folds, epochs=8)).scores["accuracy"]
        > 0.9
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory as data")
def test_the_memory_budget_follows_a_cap_on_the_process():
    script = (
        "import resource; from fastak.data.columns import _memory; "
        "resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)); "
        "print(_memory.memory_budget())"
    )
    assert 0 < int(run_python("-c", script)) < 1 << 28


def test_an_upload_that_failed_is_tried_again(monkeypatch):
    def failing(source, place=_dataset._columns.place):
        if failures:
            raise failures.pop()
        return place(source)

    failures = [MemoryError()]
    monkeypatch.setattr(_dataset._columns, "place", failing)
    data = _dataset.DeviceDataset(Source({"x": np.ones(2, "f4")}), ExecutionConfig(), streams=False)
    with pytest.raises(MemoryError):
        _ = data.columns
    assert numpy(data.columns["x"]).tolist() == [1, 1]
