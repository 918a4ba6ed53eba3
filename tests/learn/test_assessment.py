import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn import datasets
from sklearn.kernel_ridge import KernelRidge

import cntk_lib as ck
from cntk_lib.learn.curves import split
from cntk_lib.learn.labels import Targets
from cntk_lib.learn.pool import Pool
from cntk_lib.learn.procedure import Procedure

X = ck.data.uniform_cube(400, 3).numpy()
Y = 5 + np.sin(4 * X).sum(1)
BARE = {"ridge": 0, "scaling": "none"}


def test_the_curve_is_that_of_the_centred_labels():
    found = ck.assess(ck.Laplace(), X, Y, [20, 80], 50, repeats=3, seed=2, **BARE)
    expected = ck.learning_curve(ck.Laplace(), X, Y - Y.mean(), [20, 80], 50, repeats=3, seed=2)
    np.testing.assert_allclose(found.curve.errors, expected.errors)
    assert (found.baseline, found.misclassified) == (pytest.approx(Y.var()), None)


@pytest.mark.parametrize("count", [2, 3])
def test_mistakes_are_counted_as_by_a_peer(count):
    codes = X[:, :count].argmax(1)
    found = ck.assess(
        ck.Gaussian(), X, np.array(["a", "b", "c"])[codes], [40], 200, 1, ridge=0.01, scaling="none"
    )
    train, test = (rows.numpy() for rows in split(Targets.of(codes).values, 0, 0, 40, 200))
    members = np.eye(count)[codes]
    offset = members.mean(0) if count > 2 else 0.5
    peer = KernelRidge(0.4, kernel="rbf", gamma=0.5).fit(X[train], members[train] - offset)
    wrong = ((peer.predict(X[test]) + offset).argmax(1) != codes[test]).mean()
    assert found.misclassified.mean[0] == wrong > 0


@pytest.mark.parametrize("ridge", [0, 0.01, 100, None])
def test_the_prediction_is_for_unseen_points(ridge):
    # In twelve dimensions the theory is good to a few per cent. At the largest size, a prediction
    # for the whole sample would be off by a factor of two.
    x = ck.data.uniform_cube(400, 12)
    found = ck.assess(
        ck.Laplace(), x, (6 * x).sin().sum(1), [50, 200], 200, 20, ridge=ridge, scaling="none"
    )
    np.testing.assert_allclose(found.predicted.mean, found.curve.mean, rtol=0.12)


def test_a_forecast_covers_the_truth_as_often_as_it_says():
    sizes, rng = np.array([100, 200, 400, 800]), np.random.default_rng(0)
    curves = (ck.Curve(sizes, rng.normal(1, 0.1, (8, 4)) / np.sqrt(sizes)) for _ in range(200))
    covered = np.mean([(n := curve.size_for(0.01)).low < 10_000 < n.high for curve in curves])
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / 200)


def test_the_interval_allows_for_the_luck_of_the_data_set():
    found = []
    for seed in range(60):
        x = ck.data.uniform_cube(100, 3, seed=seed)
        found.append(
            ck.assess(
                ck.Laplace(), x, (3 * x).sin().sum(1), [10, 40], repeats=12, **BARE
            ).exponent()
        )
    scatter = np.std([beta.value for beta in found], ddof=1)
    assert 1 / 2 < np.mean([beta.stderr for beta in found]) / scatter < 2


def test_no_forecast_from_a_flat_curve_and_interpolation_within_the_data():
    with pytest.raises(ValueError, match="not falling"):
        ck.Curve([10, 100], [[1.0, 1.0], [1.0, 1.1]]).size_for(0.1)
    assert ck.Curve([10, 100], [[1.0, 0.5], [1.0, 0.9]]).size_for(0.1).high == np.inf
    found = ck.assess(ck.Laplace(), X, Y, [10, 40, 160], **BARE)
    assert found.size_for(found.curve.mean[1]).value == pytest.approx(40)
    with pytest.raises(ValueError, match="already at p = 10"):
        found.size_for(1e9)


def test_no_forecast_from_errors_above_that_of_the_mean():
    found = ck.Assessment(ck.Curve([10, 100], [1e6, 2.0]), None, None, 1.0, None, 10)
    with pytest.raises(ValueError, match="no better than"):
        found.size_for(0.5)


def test_what_counts_as_classes():
    assert Targets.of([[3], [7]] * 5).classes == {"3": 5, "7": 5}
    assert Targets.of([["a"], ["b"]] * 5).classes == {"a": 5, "b": 5}
    assert Targets.of([3, 7] * 5).classes == {"3": 5, "7": 5}
    assert Targets.of([1, 2, 3] * 5, "regression").classes is None
    assert Targets.of([0.5, 1.5] * 5).classes is None
    assert Targets.of(np.arange(500) % 21).classes is None
    for labels, task, message in [
        ([1, 1], None, "do not differ"),
        (["a", "b"], None, "must recur"),
        (["a", "a", "b"], "regression", "are text"),
        (["a", None], None, "row 1"),
        ([0, np.nan], None, "row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            Targets.of(labels, task)


def test_digits_are_classes_everywhere_or_get_a_message():
    digits, kernel, setup = (X[:, 0] * 1e3).round() % 10, ck.Laplace(), ([30], 40, 2)
    found = ck.assess(kernel, X, digits, *setup, **BARE)
    for labels, task in [(digits, "classification"), (digits.astype(int).astype(str), None)]:
        curve = ck.learning_curve(kernel, X, labels, *setup, task=task)
        np.testing.assert_allclose(curve.errors, found.curve.errors)
    with pytest.warns(UserWarning, match="task='classification'") as caught:
        warned = ck.learning_curve(kernel, X, digits, *setup)
    assert caught[0].filename == __file__
    quiet = ck.learning_curve(kernel, X, digits, *setup, task="regression")
    # Both use the numbers as they are, so the error scales as their square.
    shrunk = ck.learning_curve(kernel, X, digits / 7, *setup)
    np.testing.assert_allclose([warned.errors, quiet.errors], [49 * shrunk.errors] * 2)
    with pytest.warns(UserWarning, match="task='classification'"):
        ck.select(kernel, X[:60], digits[:60])


def test_noisy_labels_get_a_ridge():
    x, y = datasets.load_diabetes(return_X_y=True)
    kernel = ck.Gaussian(ck.median_distance(x))
    tuned, bare = (ck.assess(kernel, x, y, [200], repeats=4, **how) for how in ({}, BARE))
    assert tuned.curve.mean[0] < 0.7 * tuned.baseline < tuned.baseline < bare.curve.mean[0]


def test_the_units_of_a_column_do_not_matter():
    plain, mixed, raw = (
        ck.assess("laplace", X * units, Y, [80], repeats=4, scaling=scaling).curve
        for units, scaling in [(1, "standard"), ([1e-3, 1, 1e3], None), ([1e-3, 1, 1e3], "none")]
    )
    assert mixed.ratio(plain).low < 1 < raw.ratio(plain).low


@pytest.mark.parametrize("digits", [15, 3])
def test_copies_change_nothing(digits):
    x, y = X[:120], Y[:120] + np.random.default_rng(0).normal(0, 0.3, 120)
    once = ck.assess("laplace", x, y, [20, 90], 30, 2)
    twice = ck.assess("laplace", np.r_[x, x.round(digits)], np.r_[y, y], [40, 180], 60, 2)
    # Rounding moves a test point, and so its prediction, by about 10^−digits.
    np.testing.assert_allclose(twice.curve.errors, once.curve.errors, 1e-6 + 10 * 0.1**digits)
    assert "120 of the points repeat" in twice.notes[0]


def test_no_split_parts_copies():
    rows = np.random.default_rng(0).integers(0, 100, 160)
    pool = Pool.of(X[rows], Y[rows], None, (), torch.device("cpu"))
    for repeat in range(20):
        split = pool.split(0, repeat, [10, 128], 32)
        assert not set(rows[split.train]) & set(rows[split.test])
        assert len(set(rows[split.train])) == len(split.train) == split.counts[-1]


def messy_table(n=100):
    table = pd.DataFrame({"id": range(n), "a": X[:n, 0], "b": 1e3 * X[:n, 1]})
    table["kind"] = np.where(X[:n, 2] > np.median(X[:, 2]), "high", "low")
    table.loc[::9, "a"] = np.nan
    return table, Y[:n].copy()


def test_nothing_is_learnt_from_test_rows():
    def outcome(table, y):
        pool = Pool.of(table, y, None, (), torch.device("cpu"))
        procedure = Procedure(pool, "laplace", None, None, None, torch.float64)
        (found,) = procedure.run([20, 80], 20, 1, 0)
        return found, found.setting.scaling(pool.encoded(found.split.train, found.split.test)[0])

    table, y = messy_table()
    before, points = outcome(table, y)
    test = before.split.test.numpy()
    table.loc[test, ["a", "b"]] += 50
    table.loc[test, "kind"], y[test] = "new", y[test] + 30
    after, same_points = outcome(table, y)
    torch.testing.assert_close(same_points, points)
    assert after.ridges == pytest.approx(before.ridges, rel=1e-4)
    assert after.setting.bandwidth == before.setting.bandwidth
    assert after.errors[-1] > 100 * before.errors[-1]


def test_frames_sparse_matrices_and_gaps():
    table, y = messy_table()
    found = ck.assess("laplace", table, y, [80], repeats=2)
    assert found.curve.mean[0] < found.baseline / 2
    assert "left out, as ids: 'id'" in found.notes
    y[:7] = -999
    assert ck.assess("laplace", table, y, [20], repeats=1).baseline == pytest.approx(y[7:].var())
    dense, *others = (
        ck.assess(ck.Laplace(), x, Y[:60], [30], repeats=2, **BARE).curve.errors
        for x in (X[:60], sparse.csr_array(X[:60]), pd.DataFrame(X[:60]), X[:60].tolist())
    )
    np.testing.assert_allclose(others, [dense] * 3)


def test_standardising_keeps_a_convolutional_kernels_symmetry():
    images = ck.data.uniform_cube(60, 6).numpy() * [1, 1, 1, 5, 5, 5]
    moved = np.array([np.roll(image, shift) for shift, image in enumerate(images)])
    still, shifted = (
        ck.assess("conv-laplace", x, images.std(1), [40], 20, 2, scaling="standard", bandwidth=3)
        for x in (images, moved)
    )
    np.testing.assert_allclose(shifted.curve.errors, still.curve.errors, rtol=1e-6)
    images[:, 2] = 0
    array, frame = (
        ck.assess("conv-laplace", x, images.std(1), [40], 20, 2).curve.errors
        for x in (images, pd.DataFrame(images))
    )
    np.testing.assert_allclose(frame, array)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((40, 2)), {}, "all the same"),
        (X[:40] * 1e-200, {}, "range over"),
        (np.tile(X[:8], (5, 1)), {}, "not copies, not 8"),
        (X[:39], {}, "39 rows but y has 40"),
        (X[:40], {"bandwidth": 1.0}, "its own bandwidth"),
        (X[:40], {"scaling": "minmax"}, "scaling must be"),
        (X[:40], {"dtype": torch.float16}, "dtype must be"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        ck.assess(ck.Laplace(), x, Y[:40], **options)
