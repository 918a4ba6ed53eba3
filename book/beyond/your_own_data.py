# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (your-own-data)=
# # Your own data
#
# In {ref}`priors` we chose the data, and mostly the target too. Now suppose that you bring a table,
# and three questions:
#
# 1. What does it predict for new rows, and how surely?
# 2. Which kernel suits it?
# 3. Would more rows help?
#
# Four commands answer them. We make our table up, so that every answer can be checked.
#
# ## A table
#
# Each row is a flat to let. Its rent depends on its area, its district and its age, but not on its storey. To that we add
# noise, the landlord's whim, which no model can predict.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show the imports"}
import contextlib
import json
import shlex
import sys
import tempfile
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from IPython.display import HTML

import cntk_lib as ck
from cntk_lib.cli import main

ck.plot.use_style()

# %%
NOISE = 60  # euros
PRICES = {"Old Town": 19, "Harbour": 15, "Hills": 11}  # a square metre
rng = np.random.default_rng(0)


def fair_rent(table):
    unloved = 0.3 * np.exp(-(((table.built - 1970) / 20) ** 2))
    return table.area * table.district.map(PRICES) * (1 - unloved)


def flats(n):
    table = pd.DataFrame({"id": 1000 + np.arange(n)})
    table["area"] = rng.uniform(25, 130, n).round(1)
    table["built"] = rng.integers(1900, 2025, n)
    table["district"] = rng.choice(list(PRICES), n)
    table["storey"] = rng.integers(0, 9, n)
    whim = NOISE * rng.normal(size=n)
    return table.assign(rent=(fair_rent(table) + whim).round())


known, new = flats(240), flats(500)

# %% [markdown]
# Real tables are never so clean, so we spoil ours. Some flats are listed twice, some cells are
# gaps, and one district is spelt in two ways. A spreadsheet then adds a row of means, and saves it
# with semicolons and decimal commas.

# %% tags=["hide-input"]
messy = pd.concat([known, known[:30].assign(id=2000 + np.arange(30))], ignore_index=True)
messy.loc[1::7, "district"] = messy.district[1::7].replace("Hills", "hills")
messy["storey"] = messy.storey.astype(str).mask(messy.index % 12 == 2, "?")
footer = pd.DataFrame([{"id": "Mean", **messy[["area", "built", "rent"]].mean().round(1)}])

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
layout = {"sep": ";", "decimal": ",", "float_format": "%g", "index": False}
pd.concat([messy, footer]).to_csv(folder / "flats.csv", **layout)
new.drop(columns="rent").to_csv(folder / "new.csv", index=False)

lines = (folder / "flats.csv").read_text().splitlines()
print(*lines[:4], "...", *lines[-2:], sep="\n")

# %% tags=["remove-input"]
links = [
    f'<a download="{name}" href="data:text/csv;base64,'
    f'{b64encode((folder / name).read_bytes()).decode()}">{name}</a>'
    for name in ("flats.csv", "new.csv")
]


def terminal(line):
    """Run a command as a shell would, in the folder of the two files."""
    with contextlib.chdir(folder), contextlib.redirect_stderr(sys.stdout):
        assert main(shlex.split(line)[1:]) == 0


HTML("<p>To follow along, save {} and {}, and paste the commands into a shell.</p>".format(*links))

# %% [markdown]
# ## What does it predict?
#
# `fit` needs only the name of the column to predict.
#
# ```bash
# cntk-lib fit flats.csv --target rent --out model.npz
# ```

# %% tags=["remove-input"]
terminal("cntk-lib fit flats.csv --target rent --out model.npz")

# %% [markdown]
# Read the notes: they say what was done with which column. The choices behind "Best" were made by
# {ref}`leave-one-out <kare>`, which predicts each row from all the others. A flat that is listed
# twice would give its own rent away, so copies are left out together.
#
# `predict` finds the columns of a new file by their names, and answers in the order of its rows.
#
# ```bash
# cntk-lib predict model.npz new.csv --uncertainty --out rents.csv
# ```

# %% tags=["remove-input"]
terminal("cntk-lib predict model.npz new.csv --uncertainty --out rents.csv")

# %% [markdown]
# (check-own-error)=
# We kept the true rents back, so we can mark these answers.

# %%
rents = pd.read_csv(folder / "rents.csv")
print(rents.assign(truth=new.rent).head(3).round())

model = ck.load_model(folder / "model.npz")
squares = (rents.prediction - new.rent) ** 2
# Means over the two tables differ by about this many deviations.
luck = np.sqrt(1 / len(known) + 1 / len(new))
assert abs(squares.mean() - model.error_) < 3 * squares.std() * luck

# %% [markdown]
# Leave-one-out promised an error of {eval}`f"{model.error_**0.5:.0f}"` euros, as a root mean
# square. On {eval}`len(new)` flats that the model has never seen, it is
# {eval}`f"{squares.mean()**0.5:.0f}"`. The noise alone accounts for {eval}`NOISE`.
#
# ## How surely?
#
# (check-own-deviation)=
# The commands are thin fronts for two scikit-learn estimators, which take data frames as they are.
# With `return_std`, the regressor also gives the standard deviation of a new label. It is that of a
# Gaussian process, in which a ridge $r$ on $p$ points stands for noise of variance $\nu = pr$:
#
# $$
# \begin{aligned}
# s(x)^2 \propto {} & k(x, x) + \nu \\
# & - \mathbf k^\top (K + \nu I)^{-1} \mathbf k .
# \end{aligned}
# $$ (eq-own-deviation)
#
# Here $K$ is the Gram matrix, and $\mathbf k$ holds the kernel between $x$ and each training
# point. Far from them the last term vanishes. The leave-one-out errors set the factor in front.

# %%
data = ck.data.read_dataset(folder / "flats.csv", target="rent")
regressor = ck.KernelRegressor().fit(data.features, data.y)
mean, deviation = regressor.predict(new, return_std=True)
assert np.allclose(mean, rents.prediction)

inside = (abs(new.rent - mean) < 1.96 * deviation).mean()
assert abs(inside - 0.95) < 3 * np.sqrt(0.95 * 0.05) * luck

# %% [markdown]
# A band of 1.96 deviations should hold 95% of the new rents, and it holds
# {eval}`f"{inside:.0%}"`. Now ask about one flat, and change only the year in which it was built.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The rent of 80 square metres at the harbour. The model has found the dip around 1970. To the left of 1900 it has seen nothing, and its band widens.", "name": "fig-own-band"}}
years = np.arange(1850, 2025)
asked = pd.DataFrame({"district": "Harbour", "area": 80.0, "built": years, "storey": 2})
middle, spread = regressor.predict(asked, return_std=True)
assert spread[0] > spread[years > 1900].max()

figure, ax = plt.subplots(figsize=(5.6, 3.2))
(line,) = ax.plot(years, middle, label="prediction")
band = middle - 1.96 * spread, middle + 1.96 * spread
ax.fill_between(years, *band, color=line.get_color(), alpha=0.2, lw=0, label="95% of rents")
ax.plot(
    years, fair_rent(asked), "--", color=ck.plot.COLOURS["theory"], label="truth, without noise"
)
ax.set(xlabel="year built", ylabel="rent in euros")
ax.legend(loc="upper right")
plt.show()

# %% [markdown]
# (check-own-chances)=
# The classifier gives probabilities instead. Can it tell a flat's district from the other
# columns, the rent among them?

# %%
clues = known.drop(columns="district")
classifier = ck.KernelClassifier().fit(clues, known.district)
sureness = classifier.predict_proba(new).max(1)
right = classifier.predict(new) == new.district

surprise = right - sureness
assert abs(surprise.mean()) < 3 * surprise.std() * luck
assert right.mean() > 1 / len(PRICES) + 3 * right.std() * luck

# %% [markdown]
# On average it is {eval}`f"{sureness.mean():.0%}"` sure of its answer, and it is right for
# {eval}`f"{right.mean():.0%}"` of the new flats.
#
# ## Which kernel?
#
# `select` shows the search that `fit` made, with the best setting first.
#
# ```bash
# cntk-lib select flats.csv --target rent
# ```

# %% tags=["remove-input"]
terminal("cntk-lib select flats.csv --target rent")

# %% [markdown]
# (check-own-scaling)=
# Look at the last column. A kernel sees only distances, so the columns' units are part of the
# prior. In the file's own units, a district counts for as little as a square metre or a year.

# %%
unscaled = ck.KernelRegressor("laplace", scaling="none")
raw = unscaled.fit(data.features, data.y).error_

ranking = pd.read_csv(folder / "out/select.csv")
best = ranking.groupby(["kernel", "scaling"]).leave_one_out.min()
standard, weighted = best["laplace"][["standard", "weighted"]]
assert raw > standard > weighted
assert standard / weighted > weighted / best.min()

# %% [markdown]
# Unscaled, the Laplace kernel has a squared error of {eval}`f"{raw:,.0f}"`. Equal variances bring
# that to {eval}`f"{standard:,.0f}"`. A weight for each column, learnt from the rents, can also
# ignore the storey, and reaches {eval}`f"{weighted:,.0f}"`. That matters more than the choice of
# kernel.
#
# The options after "Best" can be pasted into `fit` or `curve`.
#
# ## Would more rows help?
#
# `curve` sets some rows aside, and trains on more and more of the rest. Its kernel is Laplace's,
# unless you name another. The scaling, bandwidth and ridge are chosen anew in each split, without
# the test rows.
#
# ```bash
# cntk-lib curve flats.csv --target rent --target-error 5000
# ```

# %% tags=["remove-input"]
terminal("cntk-lib curve flats.csv --target rent --target-error 5000")

# %% [markdown]
# The column `predicted` is the theory of {ref}`learning-curves`, from one spectrum. The lines below
# the table are the forecast.
#
# A pure power law would reach any error in the end. But no model can beat the noise, so the
# forecast allows for a floor $E_\infty$:
#
# $$
# E(p) = E_\infty + a\, p^{-\beta} .
# $$ (eq-own-forecast)
#
# A short curve hardly tells a low floor from none. So the forecast weighs all the floors and
# exponents that fit, and its interval has no upper end if the floor may lie above the target.
#
# (check-own-forecast)=
# Unlike you, we can have more flats for nothing. Let us measure the curve further, on rows that the
# forecast has not seen. In Python, the command is `ck.assess`.

# %%
report = json.loads((folder / "out/curve.json").read_text())
forecast, floor = report["forecast"], report["forecast"]["floor"]
assert floor["low"] <= NOISE**2 < floor["high"]

more, sizes = flats(1400), [100, 200, 400, 800]
rent = more.pop("rent")
later = ck.assess("laplace", more, rent, sizes, 600, repeats=2).curve

assert later.mean[-1] < forecast["error"] < later.mean[0]
falls = np.log(forecast["error"] / later.mean)
taken = np.exp(np.interp(0, falls, np.log(sizes)))
high = forecast["high"] or np.inf  # JSON has null for infinity
assert forecast["low"] < taken < high

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The curve of our table, and that of new flats, with standard errors. The horizontal bar is the forecast's 95% interval, with a cross at its median. The straight line that fits our table would pass through the noise; the true curve bends.", "name": "fig-own-curve"}}
figure, ax = plt.subplots()
ax.errorbar(report["sizes"], report["mean"], report["stderr"], fmt="o-", label="our table")
later.plot(ax, marker="s", label="new flats")
edge, beta = 3000, report["exponent"]["value"]
ahead = np.array([report["sizes"][-1], edge])
ax.plot(ahead, report["mean"][-1] * (ahead / ahead[0]) ** -beta, "--", c="0.5", label="power law")
reach = [forecast["low"], forecast["value"], min(high, edge)]
ax.plot(reach, [forecast["error"]] * 3, "x-", markevery=[1], label="forecast")
ax.axhline(NOISE**2, color=ck.plot.COLOURS["theory"], linestyle=":", label="noise")
ax.set(xlim=(None, edge), ylabel="mean squared error")
ax.legend()
plt.show()

# %% [markdown]
# The forecast was {eval}`f"{forecast['value']:,.0f}"` rows, and it took
# {eval}`f"{taken:,.0f}"`. The noise has a variance of {eval}`f"{NOISE**2:,}"`, which lies in the range given for the floor.
#
# Why is the interval so wide? More splits cannot tell whether your table was an easy draw or a hard
# one. But they do measure how much the error varies from row to row. If that variance is $v$, the
# mean error on $m$ test rows out of $n$ has the variance $v(1/m - 1/n)$ between splits, and a
# further $v/n$ between tables. `assess` adds this second part, as {cite:t}`nadeau2003` do for
# cross-validation. {ref}`command-line` tells how often the intervals hold.
#
# ## A kernel of your own
#
# A rent might be a sum of separate effects, one for each column. That prior is
# {ref}`locality <locality>` with patches of one pixel. Here it is by hand, with a bandwidth
# $\sigma$:
#
# $$
# k(x, y) = \frac1d \sum_{i=1}^d e^{-|x_i - y_i|/\sigma} .
# $$ (eq-own-kernel)


# %%
@dataclass
class Additive(ck.Kernel):
    bandwidth: float = 3.0

    def evaluate(self, x, y):  # (n, d) and (m, d) to (n, m)
        return (-(x[:, None] - y).abs() / self.bandwidth).exp().mean(2)


# %% [markdown]
# The library adds the input checks, the tiling and the memory budget. Any torch module has a kernel
# too: its tangent kernel, which tells how it would learn if it stayed {ref}`lazy <lazy-networks>`.
#
# (check-own-prior)=
# Kernels like these may rely on a symmetry, so the library never scales their columns one by one.
# We do that ourselves.

# %%
columns = pd.get_dummies(known[["district", "area", "built"]], dtype=float)
x = (columns - columns.mean()) / columns.std()

torch.manual_seed(0)
layers = torch.nn.Linear(5, 128), torch.nn.LayerNorm(128), torch.nn.GELU()
network = torch.nn.Sequential(*layers, torch.nn.Linear(128, 1)).double()

kernels = {"additive": Additive(), "network": ck.EmpiricalNTK(network)}
errors = {}
for name, kernel in kernels.items():
    errors[name] = ck.KernelRegressor(kernel).fit(x, known.rent).error_
assert errors["additive"] > errors["network"]

# %% [markdown]
# The network's kernel errs by {eval}`f"{errors['network']**0.5:.0f}"` euros, and the additive one by
# {eval}`f"{errors['additive']**0.5:.0f}"`. Our rents are a *product* of area and price, and a
# prior pays only as far as it is true.
#
# ## What we have learnt
#
# - `fit` and `predict` need nothing but the name of a column. Read their notes.
# - The columns' units are part of the prior, and leave-one-out can choose them as it does a ridge.
# - Noise puts a floor under a learning curve. From a few hundred rows, a forecast tells how many
#   more you need at least, and seldom how many at most.
# - A new kernel is one method, and a new network is one call.
#
# This ends the book. {ref}`command-line` lists the file formats and options, and {ref}`extending`
# shows how to add to the library.
#
# ## Exercises
#
# **1. Out of reach.** Make the landlords four times as whimsical. How many flats does it take to
# halve the error now?

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# Most of the error is now noise, so no number of flats will do, and the interval has no end.
wild = known.rent + np.sqrt(4**2 - 1) * NOISE * rng.normal(size=len(known))
found = ck.assess(ck.Laplace(3.0), x, wild)
half = found.curve.mean[-1] / 2
size = found.size_for(half)
print(f"{size} flats; the chance of ever getting there is {size.chance:.0%}")
assert half < (4 * NOISE) ** 2
assert size.high == np.inf

# %% [markdown]
# **2. Make the prior true.** Change the labels so that the additive kernel suits them.

# %% tags=["hide-cell"] mystnb={"code_prompt_show": "Show a solution"}
# The logarithm of a product is a sum.
additive = ck.KernelRegressor(Additive()).fit(x, np.log(known.rent))
x_new = (pd.get_dummies(new, dtype=float)[columns.columns] - columns.mean()) / columns.std()
error = ((np.exp(additive.predict(x_new)) - new.rent) ** 2).mean()
print(f"the error falls from {errors['additive'] ** 0.5:.0f} to {error**0.5:.0f} euros")
assert error < errors["additive"]
