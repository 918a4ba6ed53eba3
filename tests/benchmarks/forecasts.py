"""Back-test the forecasts of `assess`: python -m tests.benchmarks.forecasts

A pilot of 150 or 600 rows, with all the defaults, is asked how many points three errors take. The
true curve is measured on other rows, up to 3,840 of them. The errors are those of the true curve at
two and at four times the pilot's largest size, and half the pilot's last error.

If the true curve ends above the error, only an interval with no upper end counts as covering it.
Such an interval is cheap, so the table also gives their share, and the widths of the others.
"""

import argparse
import math

import numpy as np
import pandas as pd
from sklearn import datasets

import cntk_lib as ck

PILOTS = [150] * 4 + [600] * 2
SMALL, LARGE = [60, 120, 240, 480], [960, 1920, 3840]
TRUTH_ROWS = 12_000


def cube(dim, target):
    return lambda rng, n: (x := rng.uniform(-1, 1, (n, dim)), target(x))


def normal(dim, target):
    return lambda rng, n: (x := rng.normal(size=(n, dim)), target(x))


def friedman(make):
    return lambda rng, n: make(n, random_state=int(rng.integers(2**31)))


def borehole(x):
    """The flow of water through a borehole, from eight quantities in different units."""
    low = np.array([0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045])
    well, reach, upper, head, lower, foot, length, seep = (low + (high - low) * (x + 1) / 2).T
    log = np.log(reach / well)
    return (
        upper
        * (head - foot)
        / log
        / (1 + 2 * length * upper / (log * well**2 * seep) + upper / lower)
    )


def ishigami(x):
    a, b, c = math.pi * x.T
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def relu_teacher(x):
    rng = np.random.default_rng(0)
    return np.maximum(x @ rng.normal(size=(x.shape[1], 20)), 0) @ rng.normal(size=20)


def digits(rng, n):
    """There are only 5,000, so their true curve ends at 1,920."""
    x, parity = (each.numpy() for each in ck.data.translated_mnist(5000, max_shift=0))
    order = rng.permutation(len(x))
    return x[order].astype(float), parity[order].astype(float)


# The forecast's constants were set on the first suite alone. Keep it so.
SUITES = {
    "development": {
        "sine and product": ("laplace", cube(3, lambda x: np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2])),
        "kink": ("laplace", cube(2, lambda x: np.abs(x[:, 0] - x[:, 1] ** 2))),
        "four of eight": (
            "laplace",
            cube(8, lambda x: np.sin(3 * x[:, 0] * x[:, 1]) + x[:, 2] ** 2 + x[:, 3]),
        ),
        "step": ("laplace", cube(3, lambda x: 1.0 * (x.sum(1) > 0.2))),
        "ridge function": ("laplace", normal(20, lambda x: np.tanh(x[:, :5].sum(1) / 2))),
        "norm": ("gaussian", normal(6, lambda x: np.linalg.norm(x, axis=1))),
        "waves": ("laplace", cube(5, lambda x: np.sin(4 * x).sum(1))),
    },
    "held-out": {
        "Friedman 1": ("laplace", friedman(datasets.make_friedman1)),
        "Friedman 3": ("laplace", friedman(datasets.make_friedman3)),
        "borehole": ("laplace", cube(8, borehole)),
        "Ishigami": ("laplace", cube(3, ishigami)),
        "ReLU teacher": ("ntk", normal(10, relu_teacher)),
        "largest of four": ("gaussian", normal(4, lambda x: x.max(1))),
        "inside a ball": ("laplace", cube(4, lambda x: 1.0 * ((x**2).sum(1) < 1.3))),
        "parity of digits": ("laplace", digits),
    },
}


def true_curve(kernel, x, y, seed):
    small = ck.assess(kernel, x, y, SMALL, 1000, 6, seed, task="regression").curve
    sizes = [size for size in LARGE if size + 1000 <= len(x)]
    large = ck.assess(
        kernel, x, y, sizes, min(3000, len(x) - sizes[-1]), 2, seed, task="regression"
    )
    return np.r_[SMALL, sizes], np.minimum.accumulate(np.r_[small.mean, large.curve.mean])


def size_at(sizes, errors, error):
    """Infinite if the true curve ends above the error."""
    logs = -np.log(errors)
    return math.exp(np.interp(-math.log(error), logs, np.log(sizes), right=math.inf))


def cases(kernel, draw, noise, seed):
    """Labels have variance 1 before the noise, whose deviation is ``noise``."""
    rng, ends = np.random.default_rng(seed), np.cumsum([0, *PILOTS])
    x, y = draw(rng, ends[-1] + TRUTH_ROWS)
    y = y / y.std() + noise * rng.normal(size=len(y))
    sizes, errors = true_curve(kernel, x[ends[-1] :], y[ends[-1] :], seed)
    for rows in map(slice, ends, ends[1:]):
        found = ck.assess(kernel, x[rows], y[rows], task="regression")
        last = np.log(found.curve.sizes[-1] * np.array([2, 4]))
        twice, fourfold = np.exp(np.interp(last, np.log(sizes), np.log(errors)))
        for question, error in {
            "2×": twice,
            "4×": fourfold,
            "half": found.curve.mean[-1] / 2,
        }.items():
            case = {"question": question, "rows": rows.stop - rows.start}
            case |= {"truth": size_at(sizes, errors, error), "below noise": error <= noise**2}
            for method, ask in {
                "with a floor": found.size_for,
                "power law": lambda error, found=found: found.curve.size_for(error, found.start),
            }.items():
                try:
                    answer = vars(ask(error))
                except ValueError:  # a refusal counts as a miss
                    answer = dict.fromkeys(["value", "low", "high"], math.nan)
                kept = {key: answer.get(key) for key in ("value", "low", "high", "chance")}
                yield case | {"method": method} | kept


def summary(table):
    bounded, known = table[np.isfinite(table.high)], table[np.isfinite(table.truth)]
    hopeless = table[table["below noise"]]
    return pd.Series(
        {
            "cases": len(table),
            "covered": ((table.low <= table.truth) & (table.truth <= table.high)).mean(),
            "unbounded": np.isinf(table.high).mean(),
            "high/low": (bounded.high / bounded.low).median(),
            "truth/low": (known.truth / known.low).median(),
            "off by": np.exp(np.abs(np.log(known.value / known.truth)).median()),
            "never, wrongly": np.isinf(known.value).mean(),
            "below noise": len(hopeless),
            "called never": np.isinf(hopeless.value).mean(),
            "promised": np.isfinite(hopeless.high).mean(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suite", choices=list(SUITES), default="held-out")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--save", metavar="FILE", help="write every case to this CSV file")
    options, rows = parser.parse_args(), []
    for index, (name, (kernel, draw)) in enumerate(SUITES[options.suite].items()):
        for noise in (0.0, (0.15, 0.4)[index % 2]):
            print(f"{name}, noise {noise}", flush=True)
            about = {"target": name, "labels": "noisy" if noise else "clean"}
            seed = options.seed + 2 * index + bool(noise)
            rows += [about | case for case in cases(kernel, draw, noise, seed)]
            if options.save:
                pd.DataFrame(rows).to_csv(options.save, index=False)
    table = pd.DataFrame(rows)
    ours = table[table.method == "with a floor"]
    for part, keys in [(table, ["method", "labels"]), (ours, ["question"]), (ours, ["target"])]:
        print("\n" + part.groupby(keys).apply(summary).round(2).to_string())
    print("\nhigh/low, truth/low and the factor that a forecast is off by are medians.")


if __name__ == "__main__":
    main()
