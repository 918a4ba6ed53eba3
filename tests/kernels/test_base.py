import numpy as np
import pytest
import torch

import cntk_lib as ck
from tests import oracles

X, Y = ck.data.uniform_cube(7, (2, 5)), ck.data.uniform_cube(4, (2, 5), seed=1)
WEIGHTS = torch.arange(10.0, dtype=torch.float64)


def lopsided(x, y):
    """A kernel that shifts do change."""
    return (1 + (x.flatten(1) * WEIGHTS) @ y.flatten(1).T) ** 2


def test_sums_and_scalings():
    a, b = ck.Laplace(), ck.kernel(lopsided)
    mixed = np.float64(2) * a + b / 4 + sum([a, a * 3])
    torch.testing.assert_close(mixed(X, Y), 6 * a(X, Y) + lopsided(X, Y) / 4)
    torch.testing.assert_close(mixed(X, memory=500), 6 * a(X) + lopsided(X, X) / 4)
    torch.testing.assert_close(mixed.diag(X), mixed(X).diagonal())
    assert (2 * a + a).invariant
    assert not mixed.invariant
    assert torch.autograd.gradcheck(mixed, X[:3].clone().requires_grad_())


def test_only_kernels_come_out_of_the_algebra():
    with pytest.raises(ValueError, match=r"factor.*-1"):
        ck.Laplace() * -1
    with pytest.raises(TypeError):
        ck.Laplace() + "1"
    with pytest.raises(TypeError, match="group"):
        ck.Laplace().averaged(ck.Shifts)


@pytest.mark.parametrize("memory", [1, 3000, 2**27])
@pytest.mark.parametrize("dims", [1, 2])
def test_a_kernel_that_promises_nothing_gets_the_double_sum(dims, memory):
    x, y = X[:3], Y[:2]
    xs, ys = ([torch.tensor(z) for z in oracles.rolled(p.numpy(), dims)] for p in (x, y))
    double = torch.stack([lopsided(a, b) for a in xs for b in ys]).mean(0)
    single = torch.stack([lopsided(x, b) for b in ys]).mean(0)
    assert not torch.allclose(single, double)
    group = ck.Shifts(dims)
    torch.testing.assert_close(ck.kernel(lopsided).averaged(group)(x, y, memory=memory), double)
    promised = ck.kernel(lopsided, invariant=True).averaged(group)
    torch.testing.assert_close(promised(x, y, memory=memory), single)


@pytest.mark.parametrize("shape", [(2, 5), (6, 7)])
def test_the_general_average_agrees_with_the_fft(shape):
    x, group = ck.data.uniform_cube(5, shape), ck.Shifts(2)
    base = 2 * ck.Laplace() + ck.ReluNTK(bias=1)
    general, fast = ck.kernel(base).averaged(group), base.averaged(group)
    torch.testing.assert_close(general(x), fast(x))
    torch.testing.assert_close(general.diag(x), fast.diag(x))
    torch.testing.assert_close(fast.averaged(group).averaged(ck.Shifts(1))(x), fast(x))


def test_shifts_move_left_as_in_the_thesis():
    orbit = ck.Shifts(2).orbit(X)
    assert orbit.shape == (7, 10, 2, 5)
    assert torch.equal(orbit[:, 1 * 5 + 2], X.roll((-1, -2), (1, 2)))


def test_a_kernel_may_be_written_in_numpy():
    torch.testing.assert_close(
        ck.kernel(lambda x, y: np.einsum("iab,jab->ij", x, y))(X, Y), X.flatten(1) @ Y.flatten(1).T
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: x.sum((1, 2)), r"has shape \(7,\), not \(7, 4\)"),
        (lambda x, y: lopsided(x, y) * np.nan, "NaN or infinite value in row 0"),
    ],
)
def test_a_faulty_kernel_is_reported(function, message):
    with pytest.raises(ValueError, match=message):
        ck.kernel(function)(X, Y)
