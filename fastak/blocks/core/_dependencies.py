"""What a candidate needs from outside the process, and a search can do without."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fastak.backend import lightgbm_problem

Say = Callable[[str], None]


class Unavailable(OSError):
    """A dependency could not be downloaded or loaded."""


class Dependency:
    """Weights or a library that a candidate needs. A graph fetches each only once.

    Attributes:
        error: Why fetching failed, if it has.
        downloads: Whether it comes over the network. If one download fails, all would.
        alternative: A sentence on how to do without it.
        download_seconds: Time spent downloading that has not yet been credited to a budget.
    """

    download_seconds = 0.0
    error: Unavailable | None = None
    downloads = False
    alternative = ""

    @property
    def is_fetched(self) -> bool:
        raise NotImplementedError

    def fetch(self, say: Say = lambda message: None) -> Any:
        """Make the dependency ready for use, or raise `Unavailable`."""
        raise NotImplementedError


class LightGBM(Dependency):
    alternative = "Or search other models than 'trees'."
    _is_loaded = False

    @property
    def is_fetched(self) -> bool:
        return self._is_loaded

    def fetch(self, say: Say = lambda message: None) -> None:
        if not self._is_loaded and self.error is None:
            problem = lightgbm_problem()
            self.error, self._is_loaded = Unavailable(problem) if problem else None, not problem
        if self.error:
            raise self.error
