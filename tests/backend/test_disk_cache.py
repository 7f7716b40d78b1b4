"""`FASTAK_CACHE` keeps compiled programs for later processes."""

import pytest

from fastak.backend import _disk_cache, framework
from tests.helpers import BACKEND, run_python

SEARCH = """
import fastak as ak
from tests.helpers import QUICK, clusters, small
print(small().fit(*clusters(), **QUICK).predict_proba(clusters(3)[0]).tolist())
"""


def written(folder):
    return {path: path.stat().st_mtime_ns for path in _disk_cache._entries(folder)}


@pytest.mark.slow
@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch compiles nothing")
def test_a_second_process_compiles_only_what_was_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAK_CACHE", str(tmp_path / "my cache"))
    first = run_python("-c", SEARCH)
    (folder,) = (tmp_path / "my cache").iterdir()
    before = written(folder)
    assert len(before) >= 2  # the step and the validation pass
    damaged = min(before, key=lambda path: path.stat().st_size)
    damaged.write_bytes(damaged.read_bytes()[::-1])
    spoiled = damaged.read_bytes()

    assert run_python("-c", SEARCH) == first
    after = written(folder)
    assert after.keys() == before.keys()
    assert [path for path in before if after[path] != before[path]] == [damaged]
    assert damaged.read_bytes() != spoiled


@pytest.fixture
def opened(monkeypatch):
    """The folders that the framework was given."""
    monkeypatch.setattr(framework, "keep_programs_in", (folders := []).append)
    monkeypatch.setattr(_disk_cache.atexit, "register", lambda function: None)
    return folders


def test_only_entries_with_their_own_checksum_survive(tmp_path, opened):
    cache = _disk_cache.DiskCache(str(tmp_path))
    for name in ("whole.pb", "cut-cache", "swapped.pb", "gone.pb"):
        (cache.folder / name).write_bytes(b"code")
    cache.seal()
    (cache.folder / "cut-cache").write_bytes(b"co")
    (cache.folder / "gone.pb").unlink()
    (cache.folder / "swapped.pb.crc32").write_bytes((cache.folder / "whole.pb.crc32").read_bytes())
    (cache.folder / "unsealed.pb").write_bytes(b"code")
    _disk_cache.DiskCache(str(tmp_path))
    assert sorted(path.name for path in cache.folder.iterdir()) == ["whole.pb", "whole.pb.crc32"]
    assert opened == [cache.folder] * 2


def test_another_version_or_gpu_has_another_folder(tmp_path, opened, monkeypatch):
    _disk_cache.DiskCache(str(tmp_path))
    monkeypatch.setattr(_disk_cache._machine, "installed_gpus", lambda: ["Pretend GPU"])
    _disk_cache.DiskCache(str(tmp_path))
    monkeypatch.setattr(framework, "versions", lambda: {"framework": "0.1"})
    _disk_cache.DiskCache(str(tmp_path))
    assert len(set(opened)) == 3


def test_a_folder_that_cannot_be_used_costs_a_warning(tmp_path, opened):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="FASTAK_CACHE is not used.*file"):
        _disk_cache.DiskCache(str(tmp_path / "file")).seal()
    _disk_cache.DiskCache(None).seal()
    assert opened == []


@pytest.mark.skipif(BACKEND == "jax", reason="JAX can start a cache at any time")
def test_so_does_a_framework_that_cannot_use_one(tmp_path):
    framework.gpus()
    with pytest.warns(UserWarning, match="FASTAK_CACHE is not used.*(Import fastak|PyTorch)"):
        _disk_cache.DiskCache(str(tmp_path))
