"""The search. The four tuners are public, as values for `tuner=`; the rest is private."""

from fastak.tuners._budget import Budget
from fastak.tuners._callbacks import SearchCallback
from fastak.tuners._fit import SearchOptions, retrain, search
from fastak.tuners._state import Proposal, SearchState
from fastak.tuners.executors._base import Executor
from fastak.tuners.executors._lanes import LaneExecutor, has_spare_cores
from fastak.tuners.executors._local import LocalExecutor
from fastak.tuners.storage._folder import BEST, INDEX, SearchStorage
from fastak.tuners.storage._key import search_name
from fastak.tuners.strategies._base import SearchResults, Tuner
from fastak.tuners.strategies._keras_tuner import BayesianOptimization, Hyperband, RandomSearch
from fastak.tuners.strategies._oracle_tuner import OracleTuner
from fastak.tuners.strategies._registry import make_tuner
from fastak.tuners.strategies.greedy._choose import Greedy
from fastak.tuners.strategies.greedy._family import FULL, START

__all__ = ["BayesianOptimization", "Greedy", "Hyperband", "RandomSearch"]
