"""`FASTAK_CACHE` keeps compiled programs for later processes."""

import os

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
    assert before
    damaged = min(before, key=lambda path: path.stat().st_size)
    damaged.write_bytes(damaged.read_bytes()[::-1])
    spoiled = damaged.read_bytes()

    assert run_python("-c", SEARCH) == first
    after = written(folder)
    assert after.keys() == before.keys()
    assert [path for path in before if after[path] != before[path]] == [damaged]
    assert damaged.read_bytes() != spoiled


def open_cache(setting):
    cache = _disk_cache.DiskCache()
    cache.prepare(setting)
    cache.open()
    return cache


@pytest.fixture
def opened(monkeypatch):
    """The folders that the framework was given."""
    monkeypatch.setattr(framework, "keep_programs_in", (folders := []).append)
    monkeypatch.setattr(_disk_cache.atexit, "register", lambda function: None)
    return folders


def test_only_entries_with_their_own_checksum_survive(tmp_path, opened):
    cache = open_cache(str(tmp_path))
    for name in ("whole.pb", "cut-cache", "swapped.pb", "gone.pb"):
        (cache.folder / name).write_bytes(b"code")
    cache.seal()
    (cache.folder / "cut-cache").write_bytes(b"co")
    (cache.folder / "gone.pb").unlink()
    (cache.folder / "swapped.pb.crc32").write_bytes((cache.folder / "whole.pb.crc32").read_bytes())
    (cache.folder / "unsealed.pb").write_bytes(b"code")
    open_cache(str(tmp_path))
    assert sorted(path.name for path in cache.folder.iterdir()) == ["whole.pb", "whole.pb.crc32"]
    assert opened == [cache.folder] * 2


def test_another_version_or_gpu_has_another_folder(tmp_path, opened, monkeypatch):
    open_cache(str(tmp_path))
    monkeypatch.setattr(_disk_cache._machine, "installed_gpus", lambda: ["Pretend GPU"])
    open_cache(str(tmp_path))
    monkeypatch.setattr(framework, "versions", lambda: {"framework": "0.1"})
    open_cache(str(tmp_path))
    assert len(set(opened)) == 3


def test_a_folder_that_cannot_be_used_costs_a_warning(tmp_path, opened):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="FASTAK_CACHE is not used.*file"):
        open_cache(str(tmp_path / "file")).seal()
    open_cache("off").seal()
    assert opened == []


@pytest.mark.skipif(BACKEND == "jax", reason="JAX can start a cache at any time")
def test_so_does_a_framework_that_cannot_use_one(tmp_path):
    framework.gpus()
    with pytest.warns(UserWarning, match="FASTAK_CACHE is not used.*(Import fastak|PyTorch)"):
        open_cache(str(tmp_path))


@pytest.fixture
def home(tmp_path, monkeypatch, opened):
    """The user's cache folder, on a machine with a GPU."""
    monkeypatch.setattr(_disk_cache.platformdirs, "user_cache_dir", lambda name: tmp_path / name)
    monkeypatch.setattr(_disk_cache._machine, "expects_gpu", lambda: True)
    monkeypatch.setattr(_disk_cache._machine, "installed_gpus", lambda: ["Pretend GPU"])
    monkeypatch.setattr(_disk_cache, "_MIN_FREE_BYTES", 0)
    monkeypatch.setattr(framework, "needs_no_cache", lambda: False)
    return tmp_path / "fastak"


def test_a_gpu_has_a_private_cache_unless_it_is_turned_off(home, opened, monkeypatch):
    assert open_cache("off").folder is None
    assert not home.exists()
    assert opened == [folder := open_cache(None).folder]
    assert (folder.parent, folder.stat().st_mode & 0o777) == (home, 0o700)
    monkeypatch.setattr(_disk_cache._machine, "expects_gpu", lambda: False)
    assert open_cache(None).folder is None


@pytest.mark.parametrize("trouble", ["a file", "shared", "a full disk", "the user's own"])
def test_a_default_cache_that_cannot_be_used_is_passed_over_in_silence(trouble, home, monkeypatch):
    if trouble == "a file":
        home.touch()
    elif trouble == "shared":
        open_cache(None).folder.chmod(0o777)
    elif trouble == "a full disk":
        monkeypatch.setattr(_disk_cache, "_MIN_FREE_BYTES", 1 << 60)
    else:
        monkeypatch.setattr(framework, "needs_no_cache", lambda: True)
    assert open_cache(None).folder is None


def test_the_oldest_entries_make_room_and_other_files_stay(home, monkeypatch):
    cache, older = open_cache(None), home / f"jax-{'0' * 16}"
    files = [
        home / "notes/kept",
        older / "tuning/result",
        cache.folder / "a.pb",
        cache.folder / "b.pb",
    ]
    for age, path in enumerate(files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(100))
        os.utime(path, (age, age))
    cache.seal()
    monkeypatch.setattr(_disk_cache, "_MAX_BYTES", 150)
    open_cache(None)
    assert [path.exists() for path in files] == [True, False, False, True]
