"""How batches of indices reach their rows: all on the device at once, or a chunk at a time.

A chunk is a small source of its own, with the indices renumbered. So one compiled step serves
resident and streamed data, with the same result.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from fastak import _clock
from fastak.backend import ExecutionConfig, framework, in_background
from fastak.data import Source
from fastak.training.device import _columns

_CHUNK_BYTES = 1 << 24  # untuned; two chunks are on the device at a time

Chunk = tuple[Any, np.ndarray]  # columns on the device, and batches of indices into them


class DeviceDataset:
    """A source on `config`'s devices: all of it at once, or if it `streams` a chunk at a time."""

    def __init__(self, source: Source, config: ExecutionConfig, *, streams: bool) -> None:
        self.source, self.streams, self._config = source, streams, config
        self.wait_seconds = 0.0
        # The upload goes on while the model is made ready.
        self._upload = None if streams else in_background(self._place_columns, source)
        self._row_bytes = sum(row.nbytes for row in source.take(np.zeros(1, "int32")).values())

    @property
    def columns(self) -> Any:
        """The whole source on the device, unless it streams."""
        start, upload = (
            _clock.now(),
            self._upload or in_background(self._place_columns, self.source),
        )
        self._upload = None if upload.exception() else upload  # one that failed is tried again
        columns = upload.result()
        self.wait_seconds += _clock.now() - start
        return columns

    def over(self, batches: np.ndarray, least: int = 0) -> BatchIterator:
        """Iterate over batches. A chunk's length is a multiple of `least` or of a batch's rows."""
        if not self.streams:
            return BatchIterator(batches, len(batches), lambda some: (self.columns, some))
        size = math.prod(batches.shape[1:])
        least = max(least, size)
        length = least * min(
            max(_CHUNK_BYTES // (least * self._row_bytes), 1), len(self.source) // least + 1
        )
        return BatchIterator(batches, length // size, lambda some: self._chunk(some, length))

    def place(self, arrays: Mapping[str, np.ndarray]) -> Any:
        with self._device():
            placed = {name: framework.to_device(array) for name, array in arrays.items()}
            return self._config.replicas.share(placed)

    def release(self) -> None:
        """Release the device's memory, even while models still refer to this data set."""
        self._upload = None

    def _chunk(self, batches: np.ndarray, length: int) -> Chunk:
        """Load the rows of `batches`, padded to one `length` so that nothing is compiled again."""
        padding = batches < 0
        # Read in ascending order, which is fastest from a disk.
        rows, places = np.unique(np.where(padding, ~batches, batches), return_inverse=True)
        places = places.reshape(batches.shape).astype("int32")
        columns = self.source.take(np.pad(rows, (0, length - len(rows)), "edge"))
        return self._place_columns(Source(columns)), np.where(padding, ~places, places)

    def _place_columns(self, source: Source) -> Any:
        with self._device():
            return self._config.replicas.share(_columns.place(source))

    def _device(self) -> contextlib.AbstractContextManager[Any]:
        """Return the device's scope. It is per thread, so the loading thread must enter it."""
        return framework.on_cpu() if self._config.cpu else contextlib.nullcontext()


class BatchIterator:
    """Gives batches in order, with their rows. It loads the next chunk while one is in use."""

    def __init__(
        self, batches: np.ndarray, steps: int, load: Callable[[np.ndarray], Chunk]
    ) -> None:
        self._batches, self._steps, self._load = batches, max(steps, 1), load
        self._chunks: dict[int, Future[Chunk]] = {}
        self._worker = ThreadPoolExecutor(1)  # its thread starts with the first chunk to load ahead

    def at(self, step: int) -> Chunk:
        """Return the chunk that holds `step`, with its batches from `step` on."""
        if len(self._batches) <= self._steps and not self._chunks:
            self._chunks[0] = Future()
            self._chunks[0].set_result(self._load(self._batches))
        first = step - step % self._steps
        self._chunks.pop(first - self._steps, None)
        for start in (first, first + self._steps):
            if start not in self._chunks and start < len(self._batches):
                some = self._batches[start : start + self._steps]
                self._chunks[start] = self._worker.submit(self._load, some)
        data, batches = self._chunks[first].result()
        return data, batches[step - first :]

    def __iter__(self) -> Iterator[Chunk]:
        return map(self.at, range(0, len(self._batches), self._steps))
