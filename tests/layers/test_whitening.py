import numpy as np
from keras import ops

from fastak.blocks.graph._muon import orthogonalised
from fastak.layers._image._whitening import WhitenedConv2D
from tests.helpers import numpy


def test_correlated_patches_come_out_decorrelated():
    rng = np.random.default_rng(0)
    images = (rng.normal(size=(500, 6, 6, 2)) + rng.normal(size=(500, 1, 1, 1))).astype("float32")
    layer = WhitenedConv2D(8, 2, use_bias=False)
    layer.build(images.shape)
    layer.kernel.assign(np.eye(8).reshape(2, 2, 2, 8))
    layer.adapt(images)
    np.testing.assert_allclose(np.cov(numpy(layer(images)).reshape(-1, 8).T), np.eye(8), atol=0.08)
    layer.adapt(np.zeros((3, 1, 1, 2)))
    assert np.isfinite(numpy(layer(images))).all()


def test_muon_evens_out_the_singular_values():
    rng = np.random.default_rng(0)
    for shape in ((30, 6), (6, 30)):
        left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
        gradient = ops.convert_to_tensor((left * np.geomspace(1, 20, 6)) @ right, "float32")
        update = numpy(*orthogonalised([gradient]))
        found = left.T @ update @ right.T
        np.testing.assert_allclose(found, 0.95 * np.eye(6), atol=0.3)
