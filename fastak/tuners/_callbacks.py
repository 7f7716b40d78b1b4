"""What a search tells whoever is watching."""

from __future__ import annotations

from fastak._records import Trial
from fastak.tuners._state import Situation


class Listener:
    """Hears everything, and does nothing with it."""

    def search_started(self, situation: Situation) -> None:
        pass

    def retraining_started(self, situation: Situation) -> None:
        pass

    def decoded(self, done: int, files: int) -> None:
        """Photos, before the search has started."""

    def said(self, message: str) -> None:
        pass

    def progressed(
        self, title: str, folds: int, done: float, planned: float, unit: str = "epochs"
    ) -> None:
        """Called after each dispatch, as `Progress` is."""

    def trial_ended(self, trial: Trial) -> None:
        pass

    def delivered(self, trial: Trial) -> None:
        pass

    def close(self) -> None:
        pass
