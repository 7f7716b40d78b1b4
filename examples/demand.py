# %% [markdown]
# # A shop's demand
#
# A year of daily sales of 50 items, simulated so that the truth is known. Many days have no sale,
# weekends are busier, and a promotion lifts sales by four fifths.

# %%
import numpy as np
import pandas as pd
from _setup import SCALE, ak

rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=379)
sales = pd.DataFrame({"item": np.arange(50).repeat(len(days)), "day": np.tile(days, 50)})
sales["promotion"] = (rng.random(len(sales)) < 0.1).astype(int)
rates = rng.lognormal(0, 1.3, 50)[sales["item"]] * (1 + 0.8 * sales["promotion"])
sales["units"] = rng.poisson(rates * np.where(sales["day"].dt.day_of_week >= 5, 1.4, 1))
past, later = sales[sales["day"] <= days[-15]], sales[sales["day"] > days[-15]]

model = ak.TimeseriesForecaster(
    predict_until=14,
    time_column="day",
    series_column="item",
    quantiles=[0.1, 0.9],
    time_limit=30 * SCALE,
    seed=0,
).fit(past, "units")

# %% [markdown]
# The planned promotions go in as `future`. Where many days have no sale, the forecast is the mean,
# so the days add up to a total that can be ordered.

# %%
plan = later.drop(columns="units")
forecast = model.predict(future=plan)
print(f"Forecast: {forecast['units'].sum():.0f} units. Sold: {later['units'].sum()}.")
forecast.head()

# %%
model.plot_forecast(future=plan, series=[0, 2, 6])
