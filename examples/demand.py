# %% [markdown]
# # A planner's week
#
# Three years of a chain's sales, simulated so that the truth is known. Six stores in two regions
# sell eight items each. Weekends are busier, a promotion lifts sales by four fifths, and the week
# before Christmas doubles them. The stores close on Good Friday, so the day before is busy.

# %%
import numpy as np
import pandas as pd
from _setup import SCALE, ak

rng, days = np.random.default_rng(0), pd.date_range("2022-01-01", "2025-04-30")
sales = pd.MultiIndex.from_product([range(6), range(8), days], names=["store", "item", "day"])
sales = sales.to_frame(index=False)
sales["region"] = np.where(sales["store"] < 3, "north", "south")
sales["promotion"] = (rng.random(len(sales)) < 0.1).astype(int)

day = sales["day"]
good_fridays = pd.to_datetime(["2022-04-15", "2023-04-07", "2024-03-29", "2025-04-18"])
rate = rng.lognormal(1.5, 1, 48).repeat(len(days)) * (1 + 0.8 * sales["promotion"])
rate *= np.where(day.dt.day_of_week >= 5, 1.4, 1)
rate *= 1 + ((day.dt.month == 12) & day.dt.day.between(18, 24))
rate *= 1 + day.isin(good_fridays - pd.Timedelta(days=1)) - day.isin(good_fridays)
sales["units"] = rng.poisson(rate)

# %% [markdown]
# A till has no row for a day without sales, which `fill_gaps=0` says. Today is 6 April 2025, and
# Easter comes three weeks later than it did last year.

# %%
till = sales[sales["units"] > 0]
model = ak.TimeseriesForecaster(
    predict_until=14,
    time_column="day",
    series_column=["store", "item"],
    static_columns=["region"],
    fill_gaps=0,
    holidays="DE",
    quantiles=[0.1, 0.9],
    time_limit=30 * SCALE,
    seed=0,
).fit(till[till["day"] <= "2025-04-06"], "units")

# %% [markdown]
# The planned promotions go in as `future`. The plot marks them, and the holidays.

# %%
promotions = sales[["store", "item", "day", "promotion"]]
plan = model.future_frame().drop(columns="promotion").merge(promotions)
model.plot_forecast(future=plan, series=[(0, 2), (4, 6)])

# %% [markdown]
# Totals add up from the items, and have bands of their own. Those are narrower than the sum of the
# items' bands, since their errors partly cancel.

# %%
sold = sales.groupby(["region", "day"], as_index=False).agg(sold=("units", "sum"))
model.predict(future=plan, by="region").merge(sold).query("day >= '2025-04-16'").round({"units": 0})

# %% [markdown]
# A week later, the new sales are added without training, and the forecast moves on.

# %%
week = till[till["day"].between("2025-04-07", "2025-04-13")]
print(model.backtest(week, by="total"))

model.update(week)
plan = model.future_frame().drop(columns="promotion").merge(promotions)
model.predict(future=plan, by="total").head(7)

# %% [markdown]
# How much do the promotions matter?

# %%
model.feature_importance(sales[sales["day"] > "2025-04-13"])

# %% [markdown]
# And here is the coming fortnight, with Easter in it.

# %%
model.plot_forecast(future=plan, series=[(0, 2)])
