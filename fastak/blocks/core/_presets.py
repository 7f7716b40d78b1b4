"""The presets: named sets of hyperparameter values, which the default tuner tries.

Each block says in `choose` what a preset means for its own hyperparameters. The names are stored
with the trials.
"""

# Each is tried on top of those that were accepted. They cost a short trial a little, and pay in a
# full one, unless they destroy what the label depends on.
REGULARISERS = ("flip", "shift", "distort")
SIZES = ("small", "medium", "large", "huge", "giant")  # each is applied on top of the last
# These are tried on a family's leader once it is trained. Distortion pays only in long runs.
VARIANTS = ("shallow", "deep", "randomised", "fine", "distort")
SMALLEST = "tiny"
FEW_ROWS = "few_rows"  # for batches that are too small to take statistics of
PRESETS = tuple(dict.fromkeys((*REGULARISERS, *SIZES, *VARIANTS, SMALLEST, FEW_ROWS)))
FAMILY = "family:"  # starts the name of a preset that switches to another family
PORTFOLIO = "portfolio:"  # and that of a whole candidate, which was learned on other data
