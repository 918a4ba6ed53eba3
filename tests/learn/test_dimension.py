import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cntk_lib as ck
from cntk_lib.learn.dimension import Neighbours


def sphere(n, d):
    normal = ck.data.generator(0, d).standard_normal((n, d + 1))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


def assert_dimension(near, d):
    for found in (near.dimension(100, 600), near.likeliest_dimension()):
        assert abs(found.value - d) < 4 * found.stderr + 0.03 * d  # 3% for the curvature
        assert found.stderr < 0.05 * d


@pytest.mark.parametrize("d", [1, 2, 4])
def test_a_sphere_in_many_coordinates(d):
    rotation = np.linalg.qr(ck.data.generator(1).standard_normal((40, d + 1)))[0]
    assert_dimension(Neighbours(sphere(2000, d) @ rotation.T), d)


def test_a_sphere_that_is_hidden_by_shifts():
    signals = np.hstack([sphere(1500, 3), np.full((1500, 1), 9.0), np.zeros((1500, 7))])
    moves = ck.data.generator(2).integers(12, size=1500)
    moved = np.stack([np.roll(signal, move) for signal, move in zip(signals, moves, strict=True)])
    near = Neighbours(moved, ck.Shifts())
    assert_dimension(near, 3)
    np.testing.assert_allclose(near.distances, Neighbours(signals).distances, atol=1e-9)


@given(
    seed=st.integers(0, 100),
    n=st.sampled_from([3, 9, 70]),
    case=st.sampled_from([((5,), 0), ((5,), 1), ((2, 3, 4), 2), ((9, 8), 2), ((2, 67), 1)]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_distances_equal_those_from_differences(seed, n, case, dtype):
    shape, dims = case
    x = (100 + ck.data.uniform_cube(n, shape, seed)).to(dtype)
    shifts = ck.Shifts(dims) if dims else None
    with torch.device("meta"):
        near = Neighbours(x, shifts, probes=4, seed=seed, device="cpu")
    copies = (shifts.orbit(x) if dims else x[:, None]).double().flatten(2)
    for row, found in zip(near.rows, near.distances, strict=True):
        expected = (copies - x[row].flatten()).norm(dim=2).amin(1).sort().values[1:]
        np.testing.assert_allclose(found, expected, rtol=1e-5 if dtype == torch.float32 else 1e-10)


def test_a_very_close_pair_keeps_its_distance():
    x = ck.data.uniform_cube(5, (9, 9))
    x[1] = x[0].roll((2, 5), (0, 1)) + 1e-10
    assert Neighbours(x, ck.Shifts(2)).distances.min() == pytest.approx(9e-10, rel=1e-4)


def test_the_curve_is_the_mean_over_all_subsets():
    near = Neighbours(ck.data.uniform_cube(8, 2))
    expected = [
        [np.mean([min(chosen) for chosen in itertools.combinations(row, p)]) for p in (1, 3, 7)]
        for row in near.distances
    ]
    np.testing.assert_allclose(near.curve([1, 3, 7]).errors, expected)


X = ck.data.uniform_cube(20, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Neighbours(X[:2]), "at least 3 rows"),
        (lambda: Neighbours(X, probes=1), "probes"),
        (lambda: Neighbours(X, ck.Shifts(2)), "last 2 axes"),
        (lambda: Neighbours(X).curve([20]), "19 other rows"),
        (lambda: Neighbours(X).dimension(5, 5), "more than start"),
        (lambda: Neighbours(X).likeliest_dimension(1), "neighbours"),
        (lambda: Neighbours(X).likeliest_dimension(20), "19 other rows"),
        (lambda: Neighbours(torch.cat([X, X[7:8]])).dimension(2, 9), "row 7 .* distance zero"),
        (
            lambda: Neighbours(
                torch.cat([X, X[3:4].roll(1, 1)]), ck.Shifts()
            ).likeliest_dimension(),
            "row 3 .* distance zero",
        ),
        (lambda: Neighbours(np.eye(12)).likeliest_dimension(), "equally far"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_other_mistakes():
    with pytest.raises(TypeError, match="shifts must be"):
        Neighbours(X, True)
    with pytest.raises(MemoryError, match="fewer probes"):
        Neighbours(np.zeros(10**6), probes=10**6)
