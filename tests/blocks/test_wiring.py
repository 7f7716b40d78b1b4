import copy

import keras
import keras_tuner
import pytest

import fastak as ak
from tests.helpers import Small, clusters, small, stripes, trainer_for


def test_a_cycle_is_refused():
    node, block = ak.Input(), ak.DenseBlock()
    with pytest.raises(ValueError, match="cycle"):
        ak.AutoModel(node, ak.RegressionHead()(block(ak.DenseBlock()(block(node)))))


def test_a_loose_input_is_refused():
    used, loose = ak.Input(), ak.Input()
    with pytest.raises(ValueError, match="Input 1.*not connected"):
        ak.AutoModel([used, loose], ak.RegressionHead()(used))
    with pytest.raises(ValueError, match="not among its inputs"):
        ak.AutoModel(used, ak.RegressionHead()(ak.Merge()([used, loose])))


def test_outputs_must_be_heads():
    node = ak.Input()
    with pytest.raises(ValueError, match="outputs must be all heads"):
        ak.AutoModel(node, ak.DenseBlock()(node))


def test_a_wrong_rank_names_the_block():
    with pytest.raises(ValueError, match=r"RNNBlock.*rank 3.*\(None, 4\)"):
        small(ak.RNNBlock()).fit(*clusters())


def test_a_layer_that_every_trial_would_share_is_refused():
    class Shared(ak.Block):
        layer = keras.layers.Dense(3)

        def build(self, hp, inputs):
            return self.layer(inputs[0])

    with pytest.raises(ValueError, match="share the trainable weight"):
        small(Shared()).fit(*clusters())


def test_names_follow_from_the_graph_and_blocks_are_not_changed():
    node, first, second = ak.Input(), Small(), Small()
    before = copy.deepcopy(vars(first))
    estimator = ak.AutoModel(node, ak.ClassificationHead()(second(first(node))))
    for _ in range(2):
        assert {"small/units", "small_2/units"} < set(
            trainer_for(estimator, *clusters()).problem.describe({}).values
        )
    assert vars(first) == before


def test_an_argument_is_fixed_searched_or_a_hyperparameter():
    units = keras_tuner.engine.hyperparameters.Choice("any", [3, 5])
    block = ak.DenseBlock(num_layers=1, num_units=units)
    space = {
        hp.name: hp for hp in trainer_for(small(block), *clusters()).problem.describe({}).hp.space
    }
    assert "dense_block/num_layers" not in space
    assert space["dense_block/num_units"].values == [3, 5]
    assert "dense_block/dropout" in space


def test_large_images_start_at_a_low_resolution():
    modest, large = (
        trainer_for(
            ak.ImageClassifier(pretrained=False), *stripes(8, (side, side, 3))
        ).problem.describe({})
        for side in (64, 256)
    )
    assert large.values["image_block/resolution"] == 64
    assert large.parameters == modest.parameters


def test_a_mistyped_preset_is_an_error():
    with pytest.raises(ValueError, match="Did you mean 'large'"):
        ak.DenseBlock()._choose(keras_tuner.HyperParameters(), "units", [1, 2], larg=2)
