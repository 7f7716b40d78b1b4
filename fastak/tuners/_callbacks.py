"""The events that a search reports to its observer."""

from __future__ import annotations

from fastak._records import Trial
from fastak.tuners._state import SearchState


class SearchCallback:
    """Receives a search's events. This base class ignores them."""

    def on_search_begin(self, state: SearchState) -> None:
        pass

    def on_retrain_begin(self, state: SearchState) -> None:
        pass

    def on_photo_decoded(self, done: int, files: int) -> None:
        """Report progress in decoding image files, before the search has started."""

    def on_message(self, message: str) -> None:
        pass

    def on_progress(
        self, title: str, folds: int, done: float, planned: float, unit: str = "epochs"
    ) -> None:
        """Report progress after each call to the device, with epochs summed over the folds."""

    def on_trial_end(self, trial: Trial) -> None:
        pass

    def on_search_end(self, trial: Trial) -> None:
        pass

    def close(self) -> None:
        pass
