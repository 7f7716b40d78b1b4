"""An array that grows a batch at a time, and moves to a temporary file when it gets large."""

from __future__ import annotations

import tempfile
from typing import IO, Any

import numpy as np

from fastak.data.columns import _memory


class ArrayBuffer:
    """Collects a stream's batches into one array. `name` is what errors call the stream."""

    def __init__(self, name: str) -> None:
        self.rows = self.bytes = 0
        self._name = name
        self._most = _memory.memory_budget() // 2  # joining the batches copies them
        self._batches: list[np.ndarray] = []
        self._shape: tuple[int, ...] | None = None
        self._file: IO[bytes] | None = None
        self._dtype: Any = None  # the dtype of the file

    def add(self, batch: np.ndarray) -> None:
        if batch.ndim == 0 or self._shape not in (None, batch.shape[1:]):
            raise ValueError(
                f"Row {self.rows} of {self._name} has shape {batch.shape[1:]}, but those before it "
                f"have {self._shape}. Resize or pad them to one shape."
            )
        self._shape = batch.shape[1:]
        self._batches.append(batch.copy())  # a generator may reuse its buffer
        self.rows, self.bytes = self.rows + len(batch), self.bytes + batch.nbytes
        if self.bytes > self._most and batch.dtype.kind in "biuf":
            self._write()

    def array(self) -> np.ndarray:
        if self._file is None:
            return np.concatenate(self._batches)
        self._write()
        with self._file as file:
            file.flush()
            return np.memmap(file, self._dtype, "r", shape=(self.rows, *(self._shape or ())))

    def _write(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="fastak-")  # noqa: SIM115 (`array` closes it)
            self._dtype = np.result_type(*{batch.dtype for batch in self._batches})
        for batch in self._batches:
            if not np.can_cast(batch.dtype, self._dtype):
                raise ValueError(
                    f"{self._name} gives {batch.dtype} after {self._dtype}. Give it one dtype."
                )
            self._file.write(batch.astype(self._dtype, copy=False).data)
        self._batches.clear()
