"""The presets: named sets of hyperparameter values, which the default tuner tries.

Each block says in `choose` what a preset means for its own hyperparameters. The names are stored
with the trials.
"""

# Each regulariser is tried on top of those already accepted. They cost a short trial a little, and
# help a full one, unless they destroy what the label depends on.
REGULARISERS = ("flip", "shift", "distort")
SIZES = ("small", "medium", "large", "huge", "giant")  # each is applied on top of the last
# Variants are tried on a family's best trial once it is trained. Distortion helps only long runs.
VARIANTS = ("shallow", "deep", "randomised", "fine", "distort")
SMALLEST = "tiny"
FEW_ROWS = "few_rows"  # for batches that are too small to take statistics of
PRESETS = tuple(dict.fromkeys((*REGULARISERS, *SIZES, *VARIANTS, SMALLEST, FEW_ROWS)))
FAMILY = "family:"  # starts the name of a preset that switches to another family
PORTFOLIO = "portfolio:"  # starts the name of a whole candidate that was learned on other data
