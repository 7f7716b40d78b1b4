# %% [markdown]
# # Forecasting air quality
#
# Hourly readings from an Italian street (De Vito et al., 2008). The task is the next day's
# temperature, `T`, with a band that says how sure the forecast is.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from _setup import SCALE, ak, fetch

url = "https://archive.ics.uci.edu/static/public/360/air+quality.zip"
path = fetch("air_quality/AirQualityUCI.csv", url, "AirQualityUCI.csv")
readings = pd.read_csv(path, sep=";", decimal=",", usecols=["Date", "Time", "T", "RH", "AH"])
readings = readings.dropna()
past, later = readings[:-1000], readings[-1000:]
past.tail(3)

# %% [markdown]
# Dates and times stay as the file has them. Its -200 means that a sensor was off. Relative and
# absolute humidity are not known in advance, so they are `past_columns`.

# %%
model = ak.TimeseriesForecaster(
    predict_until=24,
    time_column=["Date", "Time"],
    past_columns=["RH", "AH"],
    missing_values=[-200],
    quantiles=[0.1, 0.9],
    time_limit=40 * SCALE,
    seed=0,
).fit(past, "T")
model.predict().head()

# %% [markdown]
# `backtest` forecasts from each day of the later rows, without training again.

# %%
tested = model.backtest(later, step=24).dropna()
inside = tested["actual"].between(tested["forecast_q0.1"], tested["forecast_q0.9"])
print(f"Mean absolute error: {(tested['actual'] - tested['forecast']).abs().mean():.1f} °C")
print(f"Inside the band of 80%: {inside.mean():.0%}")

# %%
model.plot_forecast()
plt.show()
