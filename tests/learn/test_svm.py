import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

import cntk_lib as ck
from cntk_lib.learn import svm
from cntk_lib.learn.curves import regression_errors, split
from cntk_lib.learn.svm import TOLERANCE, KernelSVC, svm_errors
from cntk_lib.linalg.gram import OnDemand

X = ck.data.uniform_cube(90, 3)
Y = (6 * X.sum(1)).sin().sign()
LAP = ck.Laplace()
CLAP = LAP.averaged(ck.Shifts())


def test_two_points_have_a_closed_form():
    hard = 1 / (1 - np.exp(-1))
    for C, alpha in ((10, hard), (0.5, 0.5)):
        model = KernelSVC(LAP, C).fit([[0.0], [1.0]], [-1, 1])
        np.testing.assert_allclose(model.dual_coef_.cpu(), [-alpha, alpha], rtol=1e-6)
        assert abs(model.intercept_) < 1e-6


def test_the_linear_kernel_matches_a_direct_solution_of_the_primal():
    x, y = X[:25].numpy(), (X[:25, 0] + X[25:50, 0] / 2 + 0.1).sign().numpy()
    constraints = np.hstack([y[:, None] * x, y[:, None], np.eye(25)])  # on (w, b, ξ)
    best = optimize.minimize(
        lambda v: v[:3] @ v[:3] / 2 + 5 * v[4:].sum(),
        np.zeros(29),
        bounds=[(None, None)] * 4 + [(0, None)] * 25,
        constraints=optimize.LinearConstraint(constraints, lb=1),
        method="SLSQP",
        tol=1e-12,
    ).x
    model = KernelSVC(ck.kernel(lambda a, b: a @ b.T), C=5).fit(x, y)
    expected = X.numpy() @ best[:3] + best[3]
    np.testing.assert_allclose(model.decision_function(X), expected, atol=20 * TOLERANCE)


@given(
    seed=st.integers(0, 1000),
    n=st.integers(2, 40),
    C=st.sampled_from([0.01, 1.0, 30.0, 1e4]),
    kernel=st.sampled_from([LAP, CLAP, ck.ReluNTK(1.0)]),
)
def test_the_answer_meets_the_optimality_conditions(seed, n, C, kernel):
    x = ck.data.uniform_cube(n, 4, seed)
    y = torch.from_numpy(np.append(ck.data.generator(seed, 1).choice([-1.0, 1.0], n - 2), [-1, 1]))
    model = KernelSVC(kernel, C, device="cpu").fit(x, y)
    alpha, margin = model.dual_coef_ * y, model.decision_function(x) * y
    slack = TOLERANCE + 2e-7 * alpha.sum()  # the solver rounds the matrix to float32
    assert 0 <= alpha.min() <= alpha.max() <= C
    assert abs(alpha @ y) < 1e-9 * C
    assert (margin[alpha < C] > 1 - slack).all()
    assert (margin[alpha > 0] < 1 + slack).all()
    assert model.support_.tolist() == np.flatnonzero(alpha).tolist()


def test_a_nearly_constant_kernel_keeps_its_digits():
    model = KernelSVC(ck.Laplace(1e7), C=1e12).fit(X, Y)
    margins = (model.decision_function(X) * Y)[model.support_.cpu()]
    np.testing.assert_allclose(margins, 1, atol=2 * TOLERANCE)


@pytest.mark.parametrize(
    "classes",
    [[0, 1], [False, True], ["even", "odd"], [-0.5, 0.5], [2**60, 2**60 + 1], ["a", "b", "c"]],
)
def test_any_labels_come_back_as_they_went_in(classes):
    labels = [classes[row % len(classes)] for row in range(30)]
    model = KernelSVC(LAP).fit(X[:30].tolist(), labels)
    assert model.classes_.tolist() == classes
    assert model.predict(X[:30]).tolist() == labels
    assert model.predict(X[:0]).shape == (0,)


def test_each_of_many_classes_is_fitted_against_the_rest():
    labels = X.argmax(1)
    model = KernelSVC(LAP, C=3).fit(X[:60], labels[:60])
    for k in range(3):
        alone = KernelSVC(LAP, C=3).fit(X[:60], labels[:60] == k).decision_function(X)
        torch.testing.assert_close(model.decision_function(X)[:, k], alone)
    assert (model.dual_coef_.shape, model.intercept_.shape) == ((60, 3), (3,))
    assert (model.predict(X[60:]) == labels[60:]).double().mean() > 0.8


def test_repeated_points_with_opposite_labels_take_the_slack():
    model = KernelSVC(LAP, C=7).fit([[0.0], [0.0], [5.0]], [1, -1, 1])
    np.testing.assert_allclose(model.dual_coef_[:2].cpu(), [7, -7], atol=1e-3)


def test_the_solver_gives_up_with_a_warning(monkeypatch):
    monkeypatch.setattr(svm, "_MOST_STEPS", 3)
    with pytest.warns(ConvergenceWarning):
        KernelSVC(LAP).fit(X, Y)


@pytest.mark.parametrize("gram", [LAP(X), OnDemand(LAP, X)], ids=["pooled", "on demand"])
def test_one_repeat_equals_separate_fits_on_the_split_of_regression(gram):
    sizes = [1, 20, 60]
    train, test = split(Y, 3, 1, 60, 30)
    assert len({*train.tolist(), *test.tolist()}) == 90
    guesses = [Y[train[0]]]  # one point is one class
    guesses += [
        KernelSVC(LAP, 5).fit(X[train[:p]], Y[train[:p]]).predict(X[test]) for p in (20, 60)
    ]
    expected = [(guess != Y[test]).double().mean() for guess in guesses]
    np.testing.assert_allclose(svm_errors(gram, Y, 3, 1, sizes, 30, C=5)[0], expected)

    curve = ck.learning_curve(LAP, X, Y, sizes, test_size=30, repeats=2, seed=3)
    residuals = ck.KernelRidge(LAP).fit(X[train], Y[train]).predict(X[test]) - Y[test]
    np.testing.assert_allclose(curve.errors[1, -1], residuals.square().mean())
    np.testing.assert_allclose(regression_errors(gram, Y, 3, 1, sizes, 30)[0], curve.errors[1])


def test_no_default_device_no_global_state_and_no_tie_to_the_inputs():
    x, state = X.float(), np.random.get_state()  # noqa: NPY002
    with torch.device("meta"):
        model = KernelSVC(CLAP, device="cpu").fit(x, Y)
        x.zero_()
        assert torch.equal(model.predict(X), Y)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([], [], "x is empty"),
        ([0, np.nan], [0, 1], "x has a NaN .* row 1"),
        ([0, 1, 2], [0, 1], r"y must have shape \(3,\)"),
        ([0, 1], [[0, 1], [1, 0]], "y must be a flat list of labels"),
        ([0, 1], [0, np.nan], "y has a NaN .* row 1"),
        ([0, 1], np.ma.array([0, 1], mask=[True, False]), "y has a NaN .* row 0"),
        ([0, 1], ["a", None], "y has a NaN .* row 1"),
        ([0, 1], [4, 4], "every label is 4"),
        ([0, 1, 2], [0.1, 0.2, 0.3], "KernelRidge"),
    ],
)
def test_bad_data(x, y, message):
    with pytest.raises(ValueError, match=message):
        KernelSVC(LAP).fit(np.reshape(x, (-1, 1)), y)


def test_other_mistakes():
    for C in (0, -1, np.inf, "big"):
        with pytest.raises(ValueError, match="C must be"):
            KernelSVC(LAP, C).fit(X, Y)
    with pytest.raises(TypeError, match="kernel must be a Kernel"):
        KernelSVC("rbf").fit(X, Y)
    with pytest.raises(ValueError, match="not fitted"):
        KernelSVC(LAP).predict(X)
    with pytest.raises(ValueError, match=r"shape \(2,\).*shape \(3,\)"):
        KernelSVC(LAP).fit(X, Y).predict(X[:, :2])
    with pytest.raises(MemoryError, match="An SVM on 1,000,000 points"):
        KernelSVC(LAP).fit(np.zeros((10**6, 1)), np.arange(10**6) % 2)
