"""The estimators as scikit-learn sees them, and gradients through them."""

import numpy as np
import pytest
import torch
from sklearn import kernel_ridge
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cntk_lib as ck

X = ck.data.uniform_cube(60, 3).numpy()
Y = np.sin(3 * X).sum(1)


@pytest.mark.filterwarnings("ignore::cntk_lib.SingularGramWarning")  # their data repeat points
@parametrize_with_checks(
    [ck.KernelRidge(), ck.KernelRidge(ck.Laplace(3.0), 1e-3), ck.KernelSVC(ck.Laplace(3.0))]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_search_over_nested_parameters_scores_as_scikit_learns_own():
    widths, kernel = np.array([0.5, 2.0, 8.0]), ck.Gaussian()
    ours = make_pipeline(StandardScaler(), ck.KernelRidge(kernel, ridge=0.01 / 40))
    peer = make_pipeline(StandardScaler(), kernel_ridge.KernelRidge(0.01, kernel="rbf"))
    grids = {"kernelridge__kernel__bandwidth": widths}, {"kernelridge__gamma": 0.5 / widths**2}
    found, expected = (
        GridSearchCV(model, grid, cv=3).fit(X, Y).cv_results_["mean_test_score"]
        for model, grid in zip((ours, peer), grids, strict=True)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    assert kernel.bandwidth == 1


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_search_finds_the_symmetry_of_images(convert):
    images = np.random.default_rng(0).normal(size=(2, 4, 4))
    x = ck.Shifts(2).orbit(images).flatten(0, 1).numpy()
    y = np.repeat(["a", "b"], 16)
    grid = {"kernel": [ck.Laplace(), ck.Laplace().averaged(ck.Shifts(2))]}
    search = GridSearchCV(ck.KernelSVC(), grid, cv=2).fit(convert(x), y)
    assert (search.best_index_, search.best_score_) == (1, 1)


def test_parameters_nest_and_a_bad_one_changes_nothing():
    shared = ck.Laplace()
    kernel = shared + 2 * shared.averaged(ck.Shifts())
    kernel.set_params(second__base__base__bandwidth=3.0, second__factor=0.5)
    expected = ck.Laplace() + 0.5 * ck.Laplace(3.0).averaged(ck.Shifts())
    assert torch.equal(kernel(X), expected(X))
    for changes, message in [({"first__bandwidth": -1}, "above zero"), ({"width": 1}, "'width'")]:
        with pytest.raises(ValueError, match=message):
            kernel.set_params(second__factor=7, **changes)
        assert kernel == expected


def test_the_default_kernel_has_no_parameters_to_search():
    with pytest.raises(ValueError, match="kernel__bandwidth needs a kernel"):
        GridSearchCV(ck.KernelRidge(), {"kernel__bandwidth": [1, 2]}).fit(X, Y)
    assert ck.KernelSVC().set_params(kernel=ck.Laplace(), kernel__bandwidth=2).kernel.bandwidth == 2


def test_any_kernel_can_be_cloned():
    net = ck.Network(ck.Dense(), ck.Relu(), ck.Dense())
    for kernel in (net.ntk, ck.EmpiricalNTK(net.module((3,), 8)), ck.kernel(lambda x, y: x @ y.T)):
        assert torch.equal(clone(ck.KernelRidge(kernel)).kernel(X), kernel(X))


def test_a_fitted_model_keeps_its_kernel():
    model = ck.KernelRidge(ck.Laplace()).fit(X, Y).set_params(kernel__bandwidth=0.01)
    np.testing.assert_allclose(model.predict(X), Y, atol=1e-10)


def test_the_default_bandwidth_is_the_median_distance():
    apart = np.linalg.norm(X[:, None] - X, axis=2)[np.triu_indices(len(X), 1)]
    assert ck.KernelRidge().fit(X, Y).kernel_.bandwidth == pytest.approx(np.median(apart))


@pytest.mark.parametrize(
    "build",
    [
        ck.Laplace,
        ck.Gaussian,
        lambda b: ck.Laplace(b).averaged(ck.Shifts()),
        lambda b: ck.Laplace(b).local(2),
        lambda b: ck.Gaussian(b).convolutional(2),
        lambda b: 2 * ck.Laplace(b) + ck.ReluNTK(),
    ],
)
def test_gradients_in_the_bandwidth_and_the_points_match_finite_differences(build):
    def predictions(bandwidth, x):
        model = ck.KernelRidge(build(bandwidth), 0.01, device="cpu").fit(x[:4], Y[:4])
        return torch.cat([model.predict(x[4:]), build(bandwidth).diag(x)])

    inputs = torch.tensor(0.7, dtype=torch.float64), torch.tensor(X[:6])
    assert torch.autograd.gradcheck(predictions, [each.requires_grad_() for each in inputs])
    assert torch.allclose(build(inputs[0])(X), build(0.7)(X), rtol=0, atol=1e-13)


def test_a_bandwidth_that_an_optimiser_drove_below_zero_is_refused():
    kernel = ck.Laplace(bandwidth := torch.ones(1))
    bandwidth -= 2
    with pytest.raises(ValueError, match=r"bandwidth .* -1"):
        kernel(X)
    with pytest.raises(ValueError, match=r"bandwidth has shape \(99,\)"):
        ck.Laplace(torch.ones(99))(X)
