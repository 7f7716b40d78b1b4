"""The estimator that every task is a preset of."""

from fastak.auto_model._estimator import AutoModel, Callbacks, Folder, GraphAutoModel
from fastak.auto_model._params import Unset
from fastak.auto_model._shapley import background_rows, parts_of, shapley_values
from fastak.auto_model._state import read_state
