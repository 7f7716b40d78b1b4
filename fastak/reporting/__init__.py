"""What the user sees of a search: progress, the leaderboard and plots. Private."""

from fastak.reporting._leaderboard import leaderboard, to_html
from fastak.reporting._plots import plot_forecast, plot_search
from fastak.reporting._progress import listener_for, row_counter

__all__ = ["leaderboard", "listener_for", "plot_forecast", "plot_search", "row_counter", "to_html"]
