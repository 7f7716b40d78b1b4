"""The search. The four tuners are public, as values for `tuner=`; the rest is private."""

from fastak.tuners._tuners import BayesianOptimization, Greedy, Hyperband, RandomSearch

__all__ = ["BayesianOptimization", "Greedy", "Hyperband", "RandomSearch"]
