import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cntk_lib as ck
from cntk_lib.core import memory
from cntk_lib.data import uniform_cube

REFERENCE = json.loads((Path(__file__).parent / "neural_tangents_flow.json").read_text())
NET = ck.Network(*[ck.Dense(1.0, 0.1), ck.Relu()] * 2, ck.Dense(1.0, 0.1))
X, X_TEST = uniform_cube(8, 3, seed=0), uniform_cube(5, 3, seed=1)
Y = X.sum(1).sin()


@pytest.mark.parametrize("case", REFERENCE["results"], ids=lambda case: str(case["t"]))
def test_matches_neural_tangents(case):
    data = [REFERENCE[name] for name in ("x_train", "y_train", "x_test")]
    flow = ck.gradient_flow(NET, *data, time=float(case["t"]) / 2, device="cpu")
    # The peer's angle between a point and itself is off by the root of the rounding error.
    np.testing.assert_allclose(flow.mean, case["mean"], rtol=0, atol=1e-7)
    np.testing.assert_allclose(flow.covariance, case["cov"], rtol=0, atol=1e-7)


@given(time=st.floats(0, 1e4), repeated=st.booleans())
def test_solves_the_differential_equation(time, repeated):
    x = torch.cat([X[:-1], X[:1]]) if repeated else X  # singular, with two labels for one point
    points = torch.cat([x, X_TEST])
    generator = torch.zeros(13, 13, dtype=torch.float64)
    generator[:, :8] = NET.ntk(points, x) / 8
    propagator = torch.linalg.matrix_exp(-time * generator)[8:]
    flow = ck.gradient_flow(NET, x, Y, X_TEST, time)
    np.testing.assert_allclose(flow.mean, -propagator[:, :8] @ Y, atol=1e-7)
    covariance = propagator @ NET.nngp(points) @ propagator.T
    np.testing.assert_allclose(flow.covariance, covariance, atol=1e-7)


@pytest.mark.parametrize("kernel", [NET.nngp, ck.Hierarchical([3], bias_std=0.3).nngp])
def test_training_the_last_layer_ends_at_the_gaussian_process(kernel):
    start, end = ck.gradient_flow(kernel, X, Y, X_TEST, [0, math.inf]).covariance
    cross = kernel(X, X_TEST)
    np.testing.assert_allclose(start, kernel(X_TEST), atol=1e-7)
    np.testing.assert_allclose(end, start - cross.T @ kernel(X).inverse() @ cross, atol=1e-7)
    deviation = ck.KernelRidge(kernel).fit(X, Y).predict(X_TEST, return_std=True)[1]
    np.testing.assert_allclose(end.diagonal(), deviation**2, atol=1e-7)
    assert deviation.min() > 0.01


def test_a_kernel_ends_at_regression_with_no_variance():
    flow = ck.gradient_flow(ck.Laplace(), X, Y, X_TEST)
    np.testing.assert_allclose(flow.mean, ck.KernelRidge(ck.Laplace()).fit(X, Y).predict(X_TEST))
    assert flow.covariance.tolist() == [[0.0] * 5] * 5


def test_many_times_and_outputs():
    times, y = [0.0, 3.0, 1e300, math.inf], torch.stack([Y, -2 * Y], 1)
    flow = ck.gradient_flow(NET, X, y, X_TEST, times)
    assert (flow.mean.shape, flow.covariance.shape) == ((4, 5, 2), (4, 5, 5))
    for index, time in enumerate([0, 3, math.inf, math.inf]):
        single = ck.gradient_flow(NET, X, Y, X_TEST, time)
        np.testing.assert_allclose(flow.mean[index, :, 1], -2 * single.mean, atol=1e-10)
        np.testing.assert_allclose(flow.covariance[index], single.covariance, atol=1e-10)
    assert ck.gradient_flow(NET, X, Y, X[:0], times).covariance.shape == (4, 0, 0)


@pytest.mark.parametrize(("dtype", "rounding"), [(torch.float64, 1e-12), (torch.float32, 1e-6)])
def test_variance_vanishes_at_training_points_and_is_never_negative(dtype, rounding):
    x = uniform_cube(60, 2).to(dtype)
    flow = ck.gradient_flow(NET, x, x[:, 0], x, [1e12, math.inf])
    variances = flow.covariance.diagonal(dim1=1, dim2=2)
    assert 0 <= variances.min() <= variances.max() < rounding


def test_singular_matrix_gives_least_squares_and_one_warning():
    x, y = [[0.0], [1.0], [0.0]], [1.0, 5.0, 3.0]
    with pytest.warns(ck.SingularGramWarning, match="rows 0 and 2") as caught:
        flow = ck.gradient_flow(NET, x, y, x, [1e30, math.inf])
    np.testing.assert_allclose(flow.mean, [[2, 5, 2]] * 2)
    np.testing.assert_allclose(flow.covariance, 0, atol=1e-12)
    assert [warning.filename for warning in caught] == [__file__]


def test_covariance_does_not_see_later_changes_to_the_inputs():
    x = X.clone()
    flow = ck.gradient_flow(NET, x, Y, X_TEST, 2.0)
    x.zero_()
    assert torch.equal(flow.covariance, ck.gradient_flow(NET, X, Y, X_TEST, 2.0).covariance)


def test_names_every_device():
    with torch.device("meta"):
        assert ck.gradient_flow(NET, X, Y, X_TEST, [1, math.inf]).covariance.is_cpu


@pytest.mark.parametrize("time", [-1, math.nan, [1, -math.inf], [], [[1]], [1, [2]], "1", None])
def test_bad_time(time):
    with pytest.raises(ValueError, match="time must"):
        ck.gradient_flow(NET, X, Y, X_TEST, time)


def test_bad_input(monkeypatch):
    with pytest.raises(ValueError, match="x_test have shape"):
        ck.gradient_flow(NET, X, Y, X_TEST[:, :2])
    with pytest.raises(ValueError, match="x is empty"):
        ck.gradient_flow(NET, X[:0], Y[:0], X_TEST)
    with pytest.raises(ValueError, match="not positive semi-definite"):
        ck.gradient_flow(ck.kernel(torch.cdist), X, Y, X_TEST, 1.0)
    with pytest.raises(TypeError, match="EmpiricalNTK"):
        ck.gradient_flow(NET.module((3,), 4), X, Y, X_TEST)
    monkeypatch.setattr(memory, "free_bytes", lambda device: 10**7)
    many = uniform_cube(3000, 3)
    with pytest.raises(MemoryError, match="3,000 points"):
        ck.gradient_flow(NET, many, many[:, 0], X_TEST)
    flow = ck.gradient_flow(NET, X, Y, many)
    with pytest.raises(MemoryError, match="covariance"):
        _ = flow.covariance


def test_a_hierarchical_network_of_one_layer_flows_as_the_dense_one():
    x = ck.data.uniform_cube(9, 4) - 0.5
    dense = ck.Network(ck.Dense(1.0, 0.2), ck.Relu(), ck.Dense(1.0, 0.2))
    found, expected = (
        ck.gradient_flow(net, x[3:], x[3:, 0], x[:3], time=2.0)
        for net in (ck.Hierarchical([4], 1.0, 0.2), dense)
    )
    np.testing.assert_allclose(found.mean, expected.mean)
    np.testing.assert_allclose(found.covariance, expected.covariance)
