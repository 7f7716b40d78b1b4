"""The search folder, and the only code that writes to it. See docs/formats.md."""

from __future__ import annotations

import contextlib
import json
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from fastak import _checks, _files
from fastak._records import Status, Trial
from fastak._version import __version__
from fastak.data import Fold
from fastak.tuners._history import TrialArtifacts, TrialHistory

FORMAT = 1
INDEX, BEST = "search.json", "best.fastak"
_SPLIT = "split.npz"
_DRAFTS = r"\.\w+" + re.escape(_files.DRAFT_SUFFIX)
_DAMAGE = (zipfile.BadZipFile, *_files.DAMAGE)


class SearchStorage:
    """Keeps a search in a folder, if one is given. A failed write only causes a warning.

    Writing the index commits a trial. Files that the index names are written before it, and files
    that it no longer names are removed after it.
    """

    def __init__(
        self, folder: Path | None, baselines: Collection[str] = (), *, overwrite: bool = False
    ) -> None:
        self.folder = folder
        self._models = r"trial_({})\.npz".format("|".join([r"\d+", *baselines]))
        self._overwrite = overwrite
        self._lock: filelock.BaseFileLock | None = None
        self._index: dict[str, Any] = {}
        self._written: set[str] = set()
        self._complained = False

    def __enter__(self) -> SearchStorage:
        if self.folder is None:
            return self
        with self._disk():
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self.folder / ".lock")
                lock.acquire(blocking=False)
            except filelock.Timeout:
                _checks.warn(
                    f"Another search is running in {self.folder}. This one starts from its "
                    "finished trials, and leaves the folder to it; use save() to keep the model."
                )
            else:
                self._lock = lock
                self._remove(_DRAFTS)
                if self._overwrite:
                    self._remove(re.escape(INDEX))  # first, so that it never names a removed file
                    self._remove("|".join((re.escape(BEST), re.escape(_SPLIT), self._models)))
        return self

    def __exit__(self, *error: object) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def load_or_init(self, seed: int, folds: Sequence[Fold]) -> tuple[int, Sequence[Fold]]:
        """Return the stored seed and folds, or the given ones if no search is stored."""
        self._index, self._folds = {"seed": seed}, folds
        if self.folder is None or self._overwrite or not (self.folder / INDEX).is_file():
            return seed, folds
        try:
            self._index = json.loads((self.folder / INDEX).read_bytes())
            _files.check_format(self._index["format"], FORMAT, self.folder)
            self._index["trials"] = [Trial.from_json(row) for row in self._index["trials"]]
            parts = _read_arrays(self.folder / _SPLIT)
            self._folds = [Fold(*parts[f"fold{k}"]) for k in range(len(parts))]
            self._written.add(_SPLIT)
            return self._index["seed"], self._folds
        except _files.NewerFormat:
            raise
        except _DAMAGE as error:
            raise ValueError(
                f"The search in {self.folder} is damaged ({type(error).__name__}: {error}). "
                "Pass overwrite=True to start it afresh."
            ) from None

    def restore(self, history: TrialHistory) -> tuple[float, dict[str, Any] | None]:
        """Fill the history from the folder. Return the seconds spent and the oracle's state."""
        if self.folder is None or "trials" not in self._index:
            return 0.0, None
        history.finished = self._index["trials"]
        for name in self._index["models"]:
            path = self.folder / _file_of(name)
            try:
                parts = _read_arrays(path)
                weights = [parts[f"fold{k}"] for k in range(len(self._folds))]
                history.models[name] = TrialArtifacts(weights, parts["predictions"])
                self._written.add(path.name)
            except _DAMAGE:
                _checks.warn(f"{path} is missing or damaged, so that trial's model is lost.")
        for trial in history.ranked():  # the best that can be delivered has to come first
            if trial.name in history.models:
                break
            if trial.is_complete:  # an interrupted trial is run again
                trial.status, trial.reason = Status.INTERRUPTED, "Its weights were lost."
            trial.is_complete = False
        return self._index["seconds"], self._index["oracle"]

    def commit(
        self, history: TrialHistory, seconds: float, oracle: Callable[[], dict[str, Any]]
    ) -> None:
        if self.folder is None or self._lock is None:
            return
        index = {
            "format": FORMAT,
            "fastak": __version__,
            "seed": self._index["seed"],
            "seconds": seconds,
            "trials": [trial.to_json() for trial in history.finished],
            "models": list(history.models),
            "oracle": oracle(),
        }
        files = {_SPLIT: _by_fold([(fold.train, fold.validation) for fold in self._folds])}
        for name, model in history.models.items():
            files[_file_of(name)] = {**_by_fold(model.weights), "predictions": model.predictions}
        with self._disk():
            for name in files.keys() - self._written:
                _write_arrays(self.folder / name, files[name])
                self._written.add(name)
            with _files.atomic(self.folder / INDEX) as file:
                file.write(json.dumps(index, default=lambda number: number.item()).encode())
            self._remove(self._models, keep=files)

    def save_best(self, save: Callable[[Path], None]) -> None:
        """Save the estimator, which later releases can open even if the search space changes."""
        if self.folder is None or self._lock is None:
            return
        try:
            with self._disk():
                save(self.folder / BEST)
        except (NotImplementedError, TypeError, ValueError) as error:
            _checks.warn(f"The trials are stored, but {BEST} could not be written: {error}")

    def _remove(self, pattern: str, keep: Any = ()) -> None:
        for path in self.folder.iterdir() if self.folder else ():
            if re.fullmatch(pattern, path.name) and path.name not in keep:
                path.unlink()

    @contextlib.contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._complained:
                self._complained = True
                _checks.warn(
                    f"Cannot write to {self.folder} ({error.strerror or error}). The search goes "
                    "on in memory; use save() to keep the model somewhere else."
                )


def _file_of(trial: str) -> str:
    return f"trial_{trial}.npz"


def _by_fold(groups: Sequence[Sequence[np.ndarray]]) -> dict[str, Sequence[np.ndarray]]:
    return {f"fold{k}": arrays for k, arrays in enumerate(groups)}


def _write_arrays(path: Path, groups: dict[str, Sequence[np.ndarray]]) -> None:
    named: dict[str, Any] = {
        f"{group}_{i}": array for group, arrays in groups.items() for i, array in enumerate(arrays)
    }
    with _files.atomic(path) as file:
        np.savez(file, **named)


def _read_arrays(path: Path) -> dict[str, list[np.ndarray]]:
    groups: dict[str, list[np.ndarray]] = {}
    with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
        for name in archive.files:  # in the order in which they were written
            groups.setdefault(name.rpartition("_")[0], []).append(archive[name])
    return groups
