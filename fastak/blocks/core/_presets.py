"""The presets: named sets of hyperparameter values, which the default tuner tries.

Each block says in `choose` what a preset means for its own hyperparameters. The names are stored
with the trials.
"""

# Each is tried on top of those that were accepted. They cost a short trial a little, and pay in a
# full one, unless they destroy what the label depends on.
REGULARISERS = ("flip", "shift", "distort")
SIZES = ("small", "medium", "large", "huge")
VARIANTS = ("shallow", "deep", "randomised", "fine")  # in their place, for gradient-free families
SMALLEST = "tiny"
FEW_ROWS = "few_rows"  # for batches that are too small to take statistics of
PRESETS = (*REGULARISERS, *SIZES, *VARIANTS, SMALLEST, FEW_ROWS)
FAMILY = "family:"  # starts the name of a preset that switches to another family
PORTFOLIO = "portfolio:"  # and that of a whole candidate, which was learned on other data
