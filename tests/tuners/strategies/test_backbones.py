"""Which frozen encoders the default tuner tries, against a trainer that only pretends to train."""

import numpy as np
import pytest

import fastak as ak
from fastak.blocks import BASELINE
from fastak.blocks.pretrained._base import PretrainedModel
from fastak.training import Trainer, TrainResult


@pytest.mark.parametrize(
    ("seconds", "loss", "expected"),
    [
        (400, 0.4, ["minilm", "mpnet", "e5"]),
        (60, 0.4, ["minilm", "e5", "network"]),
        (400, 0.9, ["minilm", "network"]),
    ],
)
def test_the_largest_frozen_encoder_that_fits_comes_before_any_network(
    seconds, loss, expected, clock, monkeypatch
):
    def run(trainer, request, progress):
        scored = np.full((len(trainer.problem.dataset.scored_rows), 2), 0.5, "float32")
        if BASELINE in request.values:
            return TrainResult(scores={"loss": 1.0}, weights=[[]], predictions=[scored])
        candidate = trainer.problem.describe(request.values)
        encoder = request.values.get("text_block/pretrained/encoder")
        tried.append(encoder or ("linear" if candidate.gradient_free else "network"))
        limits.append(request.seconds)
        if len(tried) > len(expected):
            raise KeyboardInterrupt
        took = 1 + sum(part.flops for part in candidate.frozen) * len(texts) / 120e9
        clock.now, scores = clock.now + took, {"loss": loss if encoder else 0.3}
        return TrainResult(scores=scores, seconds=took, weights=[[]], predictions=[scored])

    tried, limits = [], []
    monkeypatch.setattr(Trainer, "run", run)
    monkeypatch.setattr(PretrainedModel, "fetch", lambda *arguments: None)
    words = np.random.default_rng(0).choice(list("abcdefgh"), (4000, 8))
    texts = [f"it is the {''.join(letters)} of my card" for letters in words]
    model = ak.TextClassifier(time_limit=seconds, seed=0, verbose=0, ensemble=False)
    with pytest.warns(UserWarning, match="interrupted"):
        model.fit(texts, np.arange(len(texts)) % 2)
    assert tried == ["linear", *expected]
    assert limits[0] <= seconds / 3
