import numpy as np
import pytest
from PIL import Image
from scipy import stats

import fastak as ak
from tests.helpers import numpy, photo_folder


def numbered(classes=8, each=10, start=0):
    """Each image holds its own row number."""
    y = np.random.default_rng(0).permutation(np.arange(classes * each) % classes) + start
    return np.arange(len(y)).reshape(-1, 1, 1), y


def test_every_episode_is_well_formed():
    sources = [numbered(), numbered(4, start=100)]
    seen = set()
    for episode, source in ak.Episodes(sources, (2, 6), (1, 3), 4, seed=0).take(400):
        ways = episode.query_y.max() + 1
        shots = len(episode.support_y) // ways
        seen.add((source, ways, shots))
        np.testing.assert_array_equal(episode.support_y, np.arange(ways).repeat(shots))
        np.testing.assert_array_equal(episode.query_y, np.arange(ways).repeat(4))
        np.testing.assert_array_equal(
            episode.support_class_ids[::shots], episode.query_class_ids[::4]
        )
        assert len(set(episode.query_class_ids)) == ways
        rows = np.concatenate([episode.support_x, episode.query_x]).ravel()
        assert len(set(rows)) == len(rows)
        np.testing.assert_array_equal(sources[source][1][rows], np.r_[episode[2], episode[5]])
    most = {0: 6, 1: 4}
    assert seen == {(s, w, k) for s in most for w in range(2, most[s] + 1) for k in (1, 2, 3)}


def test_sources_follow_their_weights_and_images_are_equally_likely():
    episodes = ak.Episodes([numbered(3, 50)] * 3, 2, 1, 1, weights=[3, 0, 1], seed=0).take(4000)
    ids, rows = zip(*((source, e.support_x.ravel()) for e, source in episodes), strict=True)
    assert stats.chisquare(np.bincount(ids)[::2], [3000, 1000]).pvalue > 0.001
    assert 1 not in ids
    assert stats.chisquare(np.bincount(np.concatenate(rows), minlength=150)).pvalue > 0.001


def test_a_seed_repeats_the_stream_however_it_is_taken():
    first, second, other = (ak.Episodes(numbered(), queries=2, seed=seed) for seed in (0, 0, 1))
    taken = [*first.take(2), *first.take(1)]
    np.testing.assert_equal(taken, [next(second) for _ in range(3)])
    assert len({episode.query_x.tobytes() for episode, _ in [*taken, next(other)]}) == 4


def test_small_and_unwanted_classes_are_left_out():
    x, y = np.zeros((32, 2, 2)), np.repeat(list("abcd"), [10, 10, 2, 10])
    with pytest.warns(UserWarning, match="Left out 1 of the 3 classes of sources.0., such as 'c'"):
        episodes = ak.Episodes([(x, y)], 2, 1, 2, classes=[["a", "c", "d"]], seed=0)
    assert {label for e, _ in episodes.take(20) for label in e.query_class_ids} == {"a", "d"}


def test_only_the_files_of_an_episode_are_read(tmp_path, monkeypatch):
    opened, real = set(), Image.open
    folder = photo_folder(tmp_path)
    monkeypatch.setattr(Image, "open", lambda path, **how: opened.add(path) or real(path, **how))
    episodes = ak.Episodes([folder], ways=2, queries=2, seed=0)
    assert not opened
    episode, _ = next(episodes)
    assert len(opened) == 6
    red = episode.query_x[..., 0].mean((1, 2)) > 128
    np.testing.assert_array_equal(red, episode.query_class_ids == "red")


def test_arrays_are_resized_like_the_layer():
    x = np.random.default_rng(0).integers(0, 256, (2, 20, 30, 3), dtype="uint8")
    episode, _ = next(ak.Episodes((x, [0, 1]), 2, 1, 0, image_size=8))
    layer = ak.layers.Resizing(8, 8, crop_to_aspect_ratio=True, antialias=True)
    assert episode.support_x.dtype == np.uint8
    np.testing.assert_allclose(episode.support_x, numpy(layer(x[episode[2]])), atol=0.51)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ways": 9}, "has 8 classes with the 3 images"),
        ({"ways": (4, 2)}, "rising"),
        ({"shots": 0}, "shots must be at least 1"),
        ({"weights": [1, 2]}, "weights must be 1 numbers"),
        ({"weights": [0]}, "all 0"),
        ({"classes": [0, 99]}, "classes names 99"),
        ({"classes": [[0], [1]]}, "for each of the 1 sources"),
        ({"sources": []}, "sources is empty"),
        ({"sources": [(np.zeros((3, 2, 2)), [0, 1])]}, "has 3 images"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ak.Episodes(**{"sources": [numbered()], "queries": 2} | arguments)
