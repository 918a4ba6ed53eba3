"""Choose among 30 ridges for a Gaussian kernel on digits: ours against a 5-fold grid search."""

import time

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import cntk_lib as ck

NAME = "Choosing among 30 ridges"
RIDGES = np.geomspace(1e-8, 1e-1, 30)
BANDWIDTH = 5.0
GAMMA = 1 / (2 * BANDWIDTH**2)
FOLDS = 5
TEST_SIZE = 1000


def ours(x, y, device):
    return ck.select(ck.Gaussian(BANDWIDTH), x, y, RIDGES, "kare", device).ridge


def _search(model, x, y):
    # Like ours, it only chooses: there is no final fit.
    grid = {"alpha": RIDGES * len(x) * (FOLDS - 1) / FOLDS}
    search = GridSearchCV(model, grid, scoring="neg_mean_squared_error", cv=FOLDS, refit=False)
    return RIDGES[search.fit(x, y).best_index_]


def scikit_learn(x, y, device):
    return _search(KernelRidge(kernel="rbf", gamma=GAMMA), x, y)


def scikit_learn_precomputed(x, y, device):
    return _search(KernelRidge(kernel="precomputed"), rbf_kernel(x, gamma=GAMMA), y)


CONTENDERS = {
    "**cntk_lib**": ours,
    "GridSearchCV": scikit_learn,
    "GridSearchCV, one Gram matrix": scikit_learn_precomputed,
}


def selection_table(size, device, turns):
    images, labels = ck.data.translated_mnist(size + TEST_SIZE, max_shift=0)
    x, y = images[:, 4:-4, 4:-4].flatten(1).double().numpy(), labels.double().numpy()
    train, test = slice(size), slice(size, None)
    seconds, chosen = dict.fromkeys(CONTENDERS, np.inf), {}
    ours(x[train], y[train], device)  # compiles
    for _ in range(turns):
        for name, choose in CONTENDERS.items():
            start = time.perf_counter()
            chosen[name] = choose(x[train], y[train], device)
            seconds[name] = min(seconds[name], time.perf_counter() - start)

    # A fast choice counts only if it is a good one.
    path = ck.RidgePath(ck.Gaussian(BANDWIDTH), x[train], y[train], device)
    print(f"\n| {NAME} | n | Seconds | Ours is | Ridge | Test error |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, choose in CONTENDERS.items():
        error = np.mean((path.predict(x[test], chosen[name]).numpy() - y[test]) ** 2)
        gain = "" if choose is ours else f"{seconds[name] / seconds['**cntk_lib**']:.1f}×"
        cells = f"{size} | {seconds[name]:.2f} | {gain} | {chosen[name]:.1e} | {error:.4f}"
        print(f"| {name} | {cells} |", flush=True)
