import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cntk_lib.learn.copies import groups


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


@given(st.integers(0, 99), st.integers(3, 40), st.integers(3, 12), st.integers(1, 60))
def test_a_rounded_copy_joins_its_original(seed, dim, digits, count):
    x = uniform(60, dim, seed=seed)
    found = groups(np.r_[x, x[:count].round(digits)])
    assert (found[60:] == found[:count]).all()
    assert found.max() + 1 >= 0.9 * 60  # a twentieth of the links may be false


@pytest.mark.parametrize(
    "copy", [np.copy, np.float32, np.float16, lambda x: x + 1e-5 * uniform(*x.shape, seed=1)]
)
@pytest.mark.parametrize("shape", [(3,), (2, 6, 6)])
def test_copies_are_found_in_any_units(copy, shape):
    x = uniform(200, *shape)
    units = np.pi * 10 ** (5 * uniform(*shape))
    found = groups(np.r_[x, copy(x)] * units)
    assert (found[:200] == found[200:]).all()
    assert found.max() + 1 >= 0.95 * 200


def test_several_versions_of_a_row_and_signed_zeros():
    x = np.c_[uniform(100, 3), np.zeros(100)]
    found = groups(np.r_[x, x[:5].round(4), x[:5].round(2), x[:5] * [1, 1, 1, -1]])
    assert found.tolist() == [*range(100), *[*range(5)] * 3]


@pytest.mark.parametrize(
    "x",
    [
        uniform(3000),
        uniform(3000).round(2),
        uniform(3000, 2),
        np.linspace(0, 100, 301),
        np.geomspace(1e-6, 1, 100),
        np.indices((12, 12)).reshape(2, -1).T / 4,
        uniform(500, 3) > 0,
        uniform(500, 9) > 0,
        (5 * uniform(2000, 3)).round(),
        np.c_[np.cos(3 * uniform(1000)), np.sin(3 * uniform(1000))],
        1e-4 * uniform(300, 2) + np.repeat([[0, 0], [1, 0], [0, 1]], 100, axis=0),
    ],
    ids=[
        "line",
        "rounded-line",
        "plane",
        "grid",
        "geometric",
        "lattice",
        "cells",
        "bits",
        "counts",
        "circle",
        "blobs",
    ],
)
def test_points_that_are_close_or_equal_by_chance_stay_apart(x):
    assert len(x) - (groups(x).max() + 1) <= len(x) / 500


def test_labels_reveal_copies_among_discrete_points():
    x, y = (2 * uniform(300, 2)).round(), uniform(300, seed=1)
    rows = np.r_[:300, :40]
    assert groups(x[rows]).max() == 339
    assert groups(x[rows], y[rows]).tolist() == rows.tolist()


def test_one_point_measured_twice():
    x = uniform(50, 3)
    assert groups(np.r_[x, x[:1]], uniform(51, seed=1))[-1] == 0


def test_clean_tables_are_seldom_told_of_copies():
    tables = (uniform(100, 2, seed=seed) for seed in range(300))
    alarms = sum(groups(table[:, 0], table[:, 1]).max() < 99 for table in tables)
    assert alarms <= 300 * 0.01 + 3 * np.sqrt(300 * 0.01)
