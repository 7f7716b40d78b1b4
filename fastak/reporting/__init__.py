"""What the user sees of a search: progress, the leaderboard and plots. Private."""

from fastak.reporting._displays import Log, inert
from fastak.reporting._errors import plot_errors
from fastak.reporting._explanations import plot_explanation
from fastak.reporting._leaderboard import leaderboard, short_leaderboard, to_html
from fastak.reporting._plots import plot_forecast, plot_search
from fastak.reporting._progress import reporter_for, row_counter
