import os

import numpy as np
import pytest
from PIL import Image

import fastak as ak
from fastak.data.columns import _memory
from fastak.data.photos import Decoding, PhotoColumn, ResizeOptions
from tests.helpers import photo_folder


@pytest.fixture
def decode(tmp_path):
    """Gives the pixels of the folder `photos`, and how many files that took."""
    photo_folder(tmp_path / "photos", each=3)

    def decode(folder=tmp_path / "cache"):
        paths, counts = ak.list_images(tmp_path / "photos"), [0]
        column = PhotoColumn(paths, ResizeOptions(8, 8), (len(paths), 8, 8, 3))
        pixels, done = Decoding(folder, lambda done, files: counts.append(done))(column, "training")
        np.testing.assert_array_equal(pixels, column[:])
        assert done.all()
        return pixels, counts[-1]

    return decode


def test_only_new_and_changed_files_are_decoded_again(tmp_path, decode):
    path = tmp_path / "photos" / "red" / "plain.bmp"
    assert [decode()[1], decode()[1]] == [6, 0]
    Image.new("RGB", (8, 8), "red").save(path)
    assert decode()[1] == 1
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the same size, and the same date
        Image.new("RGB", (8, 8), "green").save(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert decode()[1] == 1
    path.unlink()
    assert decode()[1] == 0
    assert len(list((tmp_path / "cache").glob("*.npy"))) == 1


@pytest.mark.parametrize("kept", [0, 20, 500])
def test_a_damaged_cache_is_made_again(tmp_path, decode, kept):
    decode()
    (file,) = (tmp_path / "cache").glob("*.npy")
    file.write_bytes(file.read_bytes()[:kept])
    assert [decode()[1], decode()[1]] == [6, 0]


def test_a_folder_that_cannot_be_written_costs_a_warning(tmp_path, decode):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Cannot keep the decoded photos"):
        assert decode(tmp_path / "file" / "cache")[1] == 6


def test_photos_that_there_is_no_time_for_are_left_out_until_a_later_call(tmp_path):
    paths = ak.list_images(photo_folder(tmp_path / "photos", each=40, side=8))
    column = PhotoColumn(paths, ResizeOptions(8, 8), (80, 8, 8, 3))
    for folder, count in ((None, 32), (tmp_path, 32), (tmp_path, 64)):
        with pytest.warns(UserWarning, match="room to decode 32 of"):
            pixels, done = Decoding(folder, seconds=0)(column, "training")
        assert done.sum() == count
        assert 0 < done[:40].sum() < count  # of both classes
        np.testing.assert_array_equal(pixels[done], column[:][done])


def test_more_pixels_than_there_is_room_for_go_to_a_file(decode, monkeypatch):
    assert not isinstance(decode(None)[0], np.memmap)
    monkeypatch.setattr(_memory, "_MAX_BYTES", 100)
    assert isinstance(decode(None)[0], np.memmap)
