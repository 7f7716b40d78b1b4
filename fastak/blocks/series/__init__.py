"""Time series and forecasts."""
