"""The scalings, and the choice among them and the kernels."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.preprocessing import StandardScaler

import cntk_lib as ck
from cntk_lib.learn.relevance import surprise
from cntk_lib.learn.scaling import SCALINGS, Scaling
from cntk_lib.learn.search import choose

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (150, 3))
CLEAN = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
Y = CLEAN + 0.3 * RNG.normal(size=150)


def test_standard_is_scikit_learns_but_does_not_magnify_a_rare_category():
    x = torch.from_numpy(np.c_[X * [1, 1e3, 1e-3] + 5, np.arange(150) == 0, np.ones(150)])
    scaled = Scaling.fit("standard", x)(x)
    np.testing.assert_allclose(scaled[:, :3], StandardScaler().fit_transform(x[:, :3]), atol=1e-9)
    assert np.ptp(scaled[:, 3:].numpy(), axis=0) == pytest.approx([1, 0])


def test_log_draws_in_either_tail_and_keeps_the_order():
    tail = np.exp(2 * np.sort(RNG.normal(size=500)))
    x = torch.from_numpy(np.c_[tail, -tail[::-1], np.linspace(0, 1, 500)])
    scaled = Scaling.fit("log", x)(x)
    assert abs(stats.skew(scaled)).max() < 1 < 4 < abs(stats.skew(tail))
    assert (scaled.diff(dim=0) > 0).all()
    np.testing.assert_allclose(scaled[:, 2], stats.zscore(x[:, 2].numpy()))


@pytest.mark.parametrize("shape", [(6,), (4, 5), (3, 4, 5)])
def test_a_symmetric_scaling_commutes_with_shifts(shape):
    x = torch.from_numpy(RNG.normal(size=(20, *shape)) * RNG.random(shape))
    scaling = Scaling.fit("standard", x, symmetric=True)
    axes = tuple(range(-min(2, len(shape)), 0))
    moved = x.roll((1,) * len(axes), axes)
    torch.testing.assert_close(scaling(moved), scaling(x).roll((1,) * len(axes), axes))
    np.testing.assert_allclose(scaling(x).std((0, *axes), correction=0), 1)
    with pytest.raises(ValueError, match="treats each column apart"):
        Scaling.fit("log", x, symmetric=True)


def test_the_gradient_of_the_relevance_matches_differences():
    x, y = torch.from_numpy(X[:30]), torch.from_numpy(np.c_[Y, CLEAN][:30])
    logs, steps = torch.from_numpy(RNG.normal(size=5)), 1e-5 * torch.eye(5).double()
    slopes = [(surprise(logs + h, x, y)[0] - surprise(logs - h, x, y)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(surprise(logs, x, y)[1], slopes, rtol=1e-5)


def test_a_column_of_noise_gets_little_weight():
    factor = Scaling.fit("weighted", torch.from_numpy(X), torch.from_numpy(Y)).factor
    assert factor[2] < factor[:2].min() / 2


@settings(max_examples=5)
@given(st.lists(st.integers(-30, 30), min_size=4, max_size=4), st.sampled_from(SCALINGS[1:]))
def test_the_choice_does_not_depend_on_units(powers, scaling):
    units = 2.0 ** np.array(powers)
    plain = choose(X[:50], Y[:50], "gaussian", scaling=scaling).best
    other = choose(X[:50] * units[:3], Y[:50] * units[3], "gaussian", scaling=scaling).best
    assert (other.bandwidth, other.ridge) == (plain.bandwidth, plain.ridge)
    assert other.leave_one_out == pytest.approx(plain.leave_one_out * units[3] ** 2)


@pytest.mark.parametrize("frequency", [0.2, 60])
def test_the_bandwidths_widen_until_the_best_is_inside(frequency):
    x = np.linspace(0, 1, 100)
    found = choose(x, np.sin(frequency * x) + 0.01 * Y[:100], "gaussian", scaling="none")
    tried = {each.bandwidth: each.leave_one_out for each in found.ranking}
    edge = min(tried) if frequency > 1 else max(tried)
    assert abs(np.log2(edge / ck.median_distance(x))) > 1.5
    wide = [ck.Gaussian(width) for width in 2.0 ** np.arange(-8, 8, 0.5)]
    y = found.examples.y - found.examples.y.mean()
    assert found.best.leave_one_out < 1.1 * ck.select(wide, x, y).risk


@pytest.mark.parametrize("digits", [15, 3])
def test_copies_do_not_vouch_for_each_other(digits):
    once = choose(X, Y, "laplace", scaling="standard").best
    twice = choose(np.r_[X, X.round(digits)], np.r_[Y, Y], "laplace", scaling="standard").best
    assert twice.leave_one_out == pytest.approx(once.leave_one_out, rel=0.01)


def test_shifted_copies_do_not_vouch_for_each_other():
    x, y = np.r_[X, np.roll(X, 1, axis=1)], np.tile(Y - CLEAN, 2)
    assert choose(x, y, "conv-laplace").best.leave_one_out > 0.9 * y.var()


def test_a_sample_bounds_the_cost_and_its_ridge_keeps_the_noise(monkeypatch):
    sizes, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda gram: sizes.append(len(gram)) or eigh(gram))
    found = choose(X, Y, "laplace", 2.0, scaling="none", sample=50)
    assert sizes == [50]
    x, y = found.examples.x, found.examples.y
    alone = ck.select(ck.Laplace(2.0), x, y - y.mean())
    assert 150 * found.best.ridge == pytest.approx(50 * alone.ridge, rel=0.01)


def test_lists_are_tried_in_full():
    found = choose(X[:40], Y[:40], ["ntk", "laplace"], [1, 2], [0.1, 0.01], ["none", "log"])
    assert len({(each.scaling, each.kernel, each.bandwidth) for each in found.ranking}) == 8
    errors = [each.leave_one_out for each in found.ranking]
    assert errors == sorted(errors)
    assert {each.ridge for each in found.ranking} <= {0.1, 0.01}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rbf"}, "no kernel 'rbf'"),
        ({"kernel": []}, "empty list"),
        ({"kernel": ck.Laplace(), "bandwidth": 2}, "its own bandwidth"),
        ({"bandwidth": 0}, "bandwidth must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"scaling": "minmax"}, "scaling must be"),
        ({"sample": 1}, "sample must be"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        choose(X[:9], Y[:9], **options)
