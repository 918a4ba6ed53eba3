import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import cntk_lib as ck
from cntk_lib.learn import random_features as rf

X = ck.data.uniform_cube(30, 3)
Y = torch.sin(3 * X.sum(1))
X_TEST = ck.data.uniform_cube(20, 3, seed=1)
TWIN = rf.GaussianFeatures(ck.Laplace())
MAPS = [
    TWIN,
    rf.FourierFeatures(ck.Gaussian(0.5)),
    rf.FourierFeatures(ck.Laplace(2.0)),
    rf.ReluFeatures(weight_std=2.0, bias_std=0.5),
]
spectra = st.lists(st.floats(-12, 3).map(lambda e: 10**e), min_size=1, max_size=30).map(np.array)
ridges = st.floats(-9, 2).map(lambda e: 10**e)


@pytest.mark.parametrize("features", [1, 10, 40, 41, 1000])
@pytest.mark.parametrize("ridge", [0.0, 1e-7, 0.3])
def test_a_flat_spectrum_gives_the_root_of_a_quadratic(features, ridge):
    value, n = 0.2, 40
    b = ridge + value * (n / features - 1)
    expected = (b + math.sqrt(b * b + 4 * ridge * value)) / 2
    assert ck.effective_ridge([value] * n, features, ridge) == pytest.approx(expected, abs=1e-14)


@given(spectra, st.integers(1, 60), ridges)
def test_the_effective_ridge_solves_its_equation_and_falls_to_the_ridge(values, features, ridge):
    root = ck.effective_ridge(values, features, ridge)
    assert root == pytest.approx(ridge + root / features * (values / (values + root)).sum())
    slack = 1 + 1e-12
    assert ridge / slack <= ck.effective_ridge(values, features + 1, ridge) <= root * slack
    assert root <= (ridge + values.sum() / features) * slack


@pytest.mark.parametrize("features", [5, 20, 80])
def test_the_derivative_is_a_finite_difference(features):
    values, ridge, step = 1 / np.arange(1, 21) ** 2, 1e-3, 1e-8
    up, down = (ck.effective_ridge(values, features, ridge + s) for s in (step, -step))
    slope = rf.effective_ridge_derivative(values, features, ridge)
    assert slope == pytest.approx((up - down) / (2 * step), rel=1e-6)


def test_zero_and_slightly_negative_eigenvalues_do_not_count():
    assert ck.effective_ridge([1.0, 1.0, 0.0, -1e-9], 1, 0.0) == pytest.approx(1.0)
    assert rf.effective_ridge_derivative([1.0, 1.0, 0.0], 2, 0.0) == math.inf
    assert ck.effective_ridge([0, 0], 3, 0.5) == pytest.approx(0.5)


@pytest.mark.parametrize("feature_map", MAPS)
def test_features_have_their_kernel(feature_map):
    count, x = 40_000, X[:6]
    values = feature_map(x, count) * math.sqrt(count)
    products = values[:, None] * values[None]
    gap = products.mean(2) - feature_map.kernel(x)
    assert (gap.abs() < 5 * products.std(2) / math.sqrt(count)).all()


@pytest.mark.parametrize("feature_map", MAPS)
def test_a_seed_fixes_the_features_and_draws_differ(feature_map):
    draws = feature_map.draws(X, 4, seed=3)
    first, second = next(draws), next(draws)
    assert torch.equal(first, feature_map(X.tolist(), 4, seed=3))
    assert not torch.allclose(first, second)
    assert torch.allclose(first, feature_map(X.float().view(30, 1, 3), 4, seed=3), atol=1e-4)


@given(st.integers(1, 12), st.integers(1, 12), st.floats(1e-4, 10))
def test_weights_agree_with_scikit_learn(n, features, ridge):
    matrix, y = TWIN(X[:n], features), X[:n, :2]
    theirs = Ridge(alpha=n * ridge, fit_intercept=False).fit(matrix.numpy(), y.numpy()).coef_.T
    assert np.allclose(rf.fit_weights(matrix, y, ridge), theirs)


@pytest.mark.parametrize("wide", [False, True])
def test_a_matrix_without_full_rank_gets_the_pseudo_inverse(wide):
    matrix = TWIN(X[:8], 3).repeat(1, 4 if wide else 2)
    with pytest.warns(ck.SingularGramWarning, match="combination"):
        weights = rf.fit_weights(matrix, Y[:8], 0.0)
    assert torch.allclose(weights, torch.linalg.pinv(matrix, rtol=1e-10) @ Y[:8])


def test_many_singular_draws_give_one_warning():
    layer = rf.LastLayer(MAPS[3], [0.0, 0.0, 1.0], [1.0, 1.0, 2.0], [0.0], "cpu")
    with pytest.warns(ck.SingularGramWarning, match="rows 0 and 1") as caught:
        assert torch.allclose(layer.sample(50, 0.0, draws=5), torch.ones(5, 1).double())
    assert len(caught) == 1


def test_the_mean_is_kernel_regression_at_the_effective_ridge_and_not_the_plain_one():
    layer, draws = rf.LastLayer(TWIN, X, Y, X_TEST, "cpu"), 400
    samples = layer.sample(15, 1e-4, draws)
    ridge = ck.effective_ridge(torch.linalg.eigvalsh(TWIN.kernel(X) / 30), 15, 1e-4)
    effective, plain = (ck.KernelRidge(TWIN.kernel, r).fit(X, Y) for r in (ridge, 1e-4))
    assert torch.allclose(layer.mean(15, 1e-4), effective.predict(X_TEST))
    assert torch.allclose(layer.limit(1e-4), plain.predict(X_TEST))
    stderr = samples.std(0) / math.sqrt(draws)
    assert ((samples.mean(0) - layer.mean(15, 1e-4)).abs() < 4.5 * stderr).all()
    assert ((samples.mean(0) - layer.limit(1e-4)).abs() > 4.5 * stderr).any()
    # The theory leaves out terms of order 1/P.
    assert samples.var(0).mean() / layer.variance(15, 1e-4).mean() == pytest.approx(1, abs=3 / 15)


def test_the_ridgeless_variance_is_that_of_an_inverse_wishart_matrix():
    layer = rf.LastLayer(TWIN, X, Y, X_TEST, "cpu")
    gram, cross = TWIN.kernel(X), TWIN.kernel(X, X_TEST)
    posterior = 1 - (cross * torch.linalg.solve(gram, cross)).sum(0)
    expected = posterior * (Y @ torch.linalg.solve(gram, Y)) / (90 - 30)
    assert torch.allclose(layer.variance(90, 0.0), expected)


def test_outputs_are_fitted_one_by_one():
    both = rf.LastLayer(MAPS[3], X, torch.stack([X[:, 0], Y], dim=1), X_TEST)
    one = rf.LastLayer(MAPS[3], X, Y, X_TEST)
    assert torch.allclose(both.sample(9, 0.1, 2)[..., 1], one.sample(9, 0.1, 2))
    assert torch.allclose(both.mean(9, 0.1)[:, 1], one.mean(9, 0.1))
    assert torch.allclose(both.variance(9, 0.1)[:, 1], one.variance(9, 0.1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ck.effective_ridge([1, -0.1], 2, 0.1), "eigenvalues .* -0.1 in row 1"),
        (lambda: ck.effective_ridge([1, math.nan], 2, 0.1), "eigenvalues has a NaN .* row 1"),
        (lambda: ck.effective_ridge(np.eye(2), 2, 0.1), "eigenvalues must be a flat list"),
        (lambda: ck.effective_ridge([], 2, 0.1), "eigenvalues must be a flat list"),
        (lambda: ck.effective_ridge([1], 0, 0.1), "features must be"),
        (lambda: ck.effective_ridge([1], 2.5, 0.1), "features must be"),
        (lambda: rf.effective_ridge_derivative([1], 2, -0.1), "ridge must be"),
        (lambda: rf.FourierFeatures(ck.ReluNTK()), "Gaussian or Laplace"),
        (lambda: rf.ReluFeatures(weight_std=-1), "weight_std"),
        (lambda: TWIN.draws([math.inf], 2), "x has a NaN or infinite value in row 0"),
        (lambda: rf.fit_weights([[1.0]], [1.0, 2.0], 0.1), "each of the 2 labels"),
        (lambda: rf.LastLayer(TWIN, X, Y, [[0.0]]), "those of x_test"),
        (lambda: rf.LastLayer(TWIN, X, Y, X).sample(3, 0.1, draws=0), "draws must be"),
        (lambda: rf.LastLayer(TWIN, X, Y, X).variance(30, 0.0), "infinite with 30 features"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_kernel_is_not_a_feature_map():
    with pytest.raises(TypeError, match=r"GaussianFeatures\(kernel\)"):
        rf.LastLayer(ck.Laplace(), X, Y, X_TEST)


def test_too_many_features_are_refused():
    with pytest.raises(MemoryError, match="fewer"):
        TWIN(X, 10**13)
