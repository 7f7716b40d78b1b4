"""What a trial learns, from the trials of real searches.

`curves.json` has, for each data set, the baseline's loss and some leaderboard rows from searches on
two cores. A row is its flops, its epochs with its parents', its loss and its seconds. For images
the loss is the share of wrong answers, and the pictures were flipped and shifted.
"""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fastak.training import key_of


@dataclass(frozen=True)
class Curves:
    """Losses for any candidate of the recorded families.

    Attributes:
        factors: By the end of a hyperparameter's name: the loss's factor if it is on, in a first
            epoch and after many. They are estimates, from searches with and without it.
        noise: The relative spread of losses among candidates.
        capacity: Networks with more flops overfit, and have twice the loss.
    """

    baseline: float
    rows: dict
    factors: dict = field(default_factory=dict)
    noise: float = 0.01
    capacity: float = np.inf

    def solved(self, candidate):
        """The loss and the seconds of a recorded trial of about the same cost, chosen at random."""
        rng = random.Random(key_of(candidate.values))
        near = sorted(
            self.rows[candidate.family], key=lambda r: abs(np.log(r[0] / candidate.flops))
        )
        flops, _, loss, seconds = rng.choice(near[:2])
        return loss * rng.gauss(1, self.noise), seconds * candidate.flops / flops

    def trained(self, candidate, epochs):
        """The loss from a power law in flops and epochs, which stops at the best recorded loss."""
        flops, lengths, losses, _ = np.log(np.array(self.rows[candidate.family]).T)
        terms = np.c_[flops - flops.mean(), lengths - lengths.mean()]
        slopes = np.linalg.lstsq(terms, losses - losses.mean(), rcond=1e-3)[0].clip(None, 0)
        own = np.log([candidate.flops, epochs]) - [flops.mean(), lengths.mean()]
        loss = np.exp(max(losses.mean() + slopes @ own, losses.min()))
        for ending, (early, late) in self.factors.items():
            is_on = any(name.endswith(ending) and on for name, on in candidate.values.items())
            # The recorded rows have it on, and trained for long.
            loss *= (np.interp(epochs, [1, 8], [early, late]) if is_on else 1) / min(late, 1)
        loss *= random.Random(key_of(candidate.values)).gauss(1, self.noise)
        return float(loss * (2 if candidate.flops > self.capacity else 1))


def recorded(name):
    return Curves(**json.loads(Path(__file__).with_name("curves.json").read_text())[name])
