"""Held-out error and time on 17 published tables: ours untuned, against a tuned RBF model.

    python -m tests.benchmarks.tables FOLDER [--seeds 100 101 ...] [--cache FOLDER]

The protocol was fixed before any result was seen.

- Each seed holds out a fifth of a table, with copies of a row on one side.
- Ours is `KernelRegressor()` or `KernelClassifier()` on the data frame, as the file was read.
- The peer is scikit-learn's RBF `KernelRidge` on standardised labels, or `SVC`, tuned by a 5-fold
  grid search that keeps copies in one fold. It is given the very coordinates that ours makes of the
  table (one-hot categories, filled gaps, no ids), with all but the indicators standardised. Making
  them counts towards our time, and not towards the peer's.
- The error is the mean squared error, or the share of wrong classes.
- Ours is "worse" if its mean error exceeds the peer's by more than the standard error of the paired
  differences, and "better" if it falls short by as much. A "win" is any lower mean.
- Times are CPU seconds on one thread, to fit and predict.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from joblib import Memory
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, GroupKFold, GroupShuffleSplit
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import cntk_lib as ck
from cntk_lib.learn.columns import Columns
from cntk_lib.learn.copies import groups
from cntk_lib.learn.labels import Targets, task_of

TABLES = {
    "abalone.csv": {"target": "9"},
    "adult-train.csv": {"target": "15"},
    "airfoil_self_noise.dat": {"target": "TARGET"},
    "AirQualityUCI.csv": {"target": "C6H6(GT)"},
    "breast-cancer-wisconsin.data": {"target": "11"},
    "concrete.csv": {"target": "strength"},
    "diabetes.arff": {"target": "class"},
    "ENB2012_data.xlsx": {"target": "Y1", "ignore": ["Y2"]},
    "heart_scale": {},
    "housing.data": {"target": "14"},
    "ionosphere.csv": {"target": "35"},
    "mpg.csv": {"target": "mpg"},
    "penguins.csv": {"target": "species"},
    "titanic.csv": {"target": "survived"},
    "wheat-seeds.csv": {"target": "8"},
    "winequality-red.csv": {"target": "quality"},
    "wisc_bc_data.csv": {"target": "diagnosis"},
}
GAMMAS = 4.0 ** np.arange(-3, 3)  # times scikit-learn's default, one over the total variance
ALPHAS = 10.0 ** np.arange(-5, 1)
COSTS = 10.0 ** np.arange(-1, 4)


def peer(x, y, copies, new, classes):
    start = time.process_time()
    measured = ~np.isin(x, (0, 1)).all(0) & (x.std(0) > 0)
    centre, spread = np.where(measured, x.mean(0), 0), np.where(measured, x.std(0), 1)
    x, new = (x - centre) / spread, (new - centre) / spread
    grid, folds = {"gamma": GAMMAS / x.var(0).sum()}, GroupKFold(5, shuffle=True, random_state=0)
    if classes:
        search = GridSearchCV(SVC(), grid | {"C": COSTS}, cv=folds)
        found = search.fit(x, y, groups=copies).predict(new)
    else:
        model, scoring = KernelRidge(kernel="rbf"), "neg_mean_squared_error"
        search = GridSearchCV(model, grid | {"alpha": ALPHAS}, scoring=scoring, cv=folds)
        search.fit(x, (y - y.mean()) / y.std(), groups=copies)
        found = search.predict(new) * y.std() + y.mean()
    return found, time.process_time() - start


def ours(table, y, new, classes):
    start = time.process_time()
    model = (ck.KernelClassifier if classes else ck.KernelRegressor)(device="cpu")
    return model.fit(table, y).predict(new), time.process_time() - start


def splits(path, options, seeds):
    """For each seed: the training table, labels and copies, the test ones, and if it is classes."""
    data = ck.data.read_dataset(path, **options)
    columns = Columns.fit(data.features, data.y)
    table, labelled = data.features, ~columns.unlabelled(data.y)
    table, y = table[labelled], data.y[labelled]
    classes = task_of(y) == "classification"
    copies = groups(columns.transform(table), Targets.of(y).values)
    rows = table.iloc if isinstance(table, pd.DataFrame) else table
    for seed in seeds:
        train, test = next(GroupShuffleSplit(test_size=0.2, random_state=seed).split(y, y, copies))
        yield rows[train], y[train], copies[train], rows[test], y[test], classes


def compare(path, options, seeds, peer):
    """(seeds, 2, 2): the error and the time of ours, and of the peer."""
    results = []
    for table, y, copies, new, truth, classes in splits(path, options, seeds):
        columns = Columns.fit(table, y)
        runs = [
            ours(table, y, new, classes),
            peer(columns.transform(table), y, copies, columns.transform(new), classes),
        ]
        results.append(
            [(np.mean(f != truth if classes else (f - truth) ** 2), took) for f, took in runs]
        )
    return np.array(results), classes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 108))
    parser.add_argument("--only", default="", help="the tables whose names contain this")
    parser.add_argument("--cache", help="a folder in which to keep the peer's results")
    options = parser.parse_args()
    if len(options.seeds) < 2:
        parser.error("a standard error needs two seeds or more")
    torch.set_num_threads(1)
    warnings.simplefilter("error", ck.SingularGramWarning)
    cached, verdicts, wins, faster, total = (
        Memory(options.cache, verbose=0).cache(peer),
        [],
        0,
        0,
        0,
    )
    print("| Table | Ours | Peer | Difference | Ours is | Seconds | Peer's |")
    print("|---|--:|--:|--:|---|--:|--:|")
    for name in (name for name in TABLES if options.only in name):
        with threadpool_limits(1):
            results, classes = compare(options.folder / name, TABLES[name], options.seeds, cached)
        errors, seconds = results[..., 0] * (100 if classes else 1), results[..., 1].mean(0)
        gaps, unit = errors[:, 0] - errors[:, 1], "%" * classes
        gap, doubt = gaps.mean(), gaps.std(ddof=1) / len(gaps) ** 0.5
        verdicts.append("worse" if gap > doubt else "better" if gap < -doubt else "level")
        wins, faster, total = (
            wins + (gap < -1e-12),
            faster + (seconds.argmin() == 0),
            total + seconds,
        )
        cells = [name, *(f"{each:.3g}{unit}" for each in errors.mean(0))]
        cells += [f"{gap:+.2g} ± {doubt:.2g}", verdicts[-1], *(f"{each:.1f}" for each in seconds)]
        print(f"| {' | '.join(cells)} |", flush=True)
    counts = ", ".join(f"{each} on {verdicts.count(each)}" for each in ("better", "level", "worse"))
    print(f"\nOf {len(verdicts)} tables, ours is {counts}. It wins {wins}.")
    print(f"It is faster on {faster}, and takes {total[0]:.1f} s in all against {total[1]:.1f} s.")


if __name__ == "__main__":
    main()
