import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeCV

import cntk_lib as ck
from cntk_lib.learn import tuned_ridge
from cntk_lib.learn.forecast import forecast

SIZES = np.array([100, 141, 200, 283, 400, 566, 800])


def noisy_curve(floor, beta, scatter, seed=0):
    errors = floor + (1 - floor) * (SIZES / 800) ** -beta
    return ck.Curve(SIZES, errors * np.random.default_rng(seed).normal(1, scatter, (8, 7)))


@pytest.mark.parametrize(("floor", "beta"), [(0, 0.5), (0, 1.5), (0.3, 1)])
def test_an_exact_curve_gives_the_closed_form(floor, beta):
    found = forecast(noisy_curve(floor, beta, 0), 0.5)
    truth = 800 * ((1 - floor) / (0.5 - floor)) ** (1 / beta)
    # A step is trusted to 1%, and the median draw is off by about as much in the exponent.
    assert np.log(found.value / 800) == pytest.approx(np.log(truth / 800), rel=0.1)
    assert found.low < truth < found.high < np.inf
    assert found.floor.low <= floor <= found.floor.high


def test_a_target_below_the_floor_is_out_of_reach():
    curve = noisy_curve(0.8, 1, 0.01)
    found = forecast(curve, 0.5)
    assert (found.value, found.high) == (np.inf, np.inf)
    assert found.chance < 0.1
    assert curve.size_for(0.5).high < np.inf  # the pure power law promises it
    assert str(found) == f"inf ({found.low:,.0f} to inf)"


def test_intervals_cover_curves_with_and_without_floors():
    rng, covered, bounded = np.random.default_rng(1), [], []
    for seed in range(60):
        floor, beta = rng.uniform(0, 0.9) * (seed % 2), rng.uniform(0.3, 1.5)
        truth = 800 * ((1 - floor) / (0.5 - floor)) ** (1 / beta) if floor < 0.5 else np.inf
        found = forecast(noisy_curve(floor, beta, 0.03, seed), 0.5)
        covered.append(found.low <= truth <= found.high)
        bounded += [found.high < np.inf] * (not floor)
    assert np.mean(covered) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 60)
    assert np.mean(bounded) > 1 / 2


def test_no_error_below_the_noise_is_promised():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (200, 3))
        y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * rng.normal(size=200)
        found = ck.assess(ck.Laplace(2.0), x, y, [20, 40, 80, 160], scaling="none")
        assert found.size_for(0.009).high == np.inf


def test_one_repeat_bounds_nothing_and_one_size_forecasts_nothing():
    found = forecast(ck.Curve([10, 100], [1.0, 0.1]), 0.05)
    assert (found.low, found.high) == (0, np.inf)
    with pytest.raises(ValueError, match="two sizes"):
        forecast(ck.Curve([10], [[1.0], [1.1]]), 0.5)


def test_each_training_set_gets_the_ridge_that_a_peer_chooses(monkeypatch):
    monkeypatch.setattr(tuned_ridge, "MOST_TUNED", 40)
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(80, 15)), rng.normal(size=(5, 15))
    y = 7 + x @ rng.normal(size=(15, 1)) + 3 * rng.normal(size=(80, 1))
    blocks, sizes = map(torch.from_numpy, (x @ x.T, new @ x.T, y)), [25, 40, 60, 80]
    found = tuned_ridge.tuned_predictions(*blocks, sizes)
    for size, (predictions, ridge) in zip(sizes, found, strict=True):
        tuned, mean = min(size, 40), y[:size].mean()
        search = RidgeCV(np.geomspace(0.01, 1e3, 300), fit_intercept=False)
        search.fit(x[:tuned], y[:tuned] - y[:tuned].mean())
        assert 1 / 2 < size * ridge / search.alpha_ < 2  # one step of our grid
        peer = RidgeCV([size * ridge], fit_intercept=False).fit(x[:size], y[:size] - mean)
        np.testing.assert_allclose(predictions[:, 0], peer.predict(new).ravel() + mean)
