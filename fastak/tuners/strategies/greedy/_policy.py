"""All the tuned numbers of the default tuner. docs/search.md states the policy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    """Constants set by hand, on the benchmarks' images and the learning half of the tables."""

    tolerance_of_loss: float = 0.12  # the tolerance, as a share of the loss
    tolerance_of_gain: float = 0.15  # the tolerance's cap, as a share of the gain over baseline
    stopping: float = 2  # the tolerances by which a network or another family may trail
    later_networks: float = 0.3  # the weight of an untried network, once another has been tried
    opening: float = 0.75  # the largest share of the time left for an opening move
    exploring: float = 0.2  # the largest share of a family's time for a short trial or compiling
    size_rows: float = 1000  # a network pays only if it sees this many rows...
    size_power: float = 0.3  # ...times its flops to this power
    single_epochs: float = 6  # the fewest epochs for a search's only trial
    continuation: float = 0.5  # a trial is continued if its best epoch is past this share of it
    sample_rows: int = 40_000  # for a quick first model of a large table
    stride: float = 0.2  # from one neighbour to the next, as a share of an Int's or a Float's range
    normalising_rows: int = 8  # the smallest batch for batch normalisation


POLICY = Policy()
