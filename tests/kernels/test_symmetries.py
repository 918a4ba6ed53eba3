import itertools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cntk_lib as ck
from cntk_lib.backends import choose

SWAP = ck.Permutations([[1, 0, 2]])
MINUS = ck.SignFlips(together=True)


def roll(axis):
    return lambda x: np.roll(x, 1, axis)


def flip(axis):
    return lambda x: np.flip(x, axis)


def turn(x):
    return np.rot90(x, axes=(-2, -1))


def swap(x):
    return x[..., [1, 0, 2]]


def flip_first_sign(x):
    return np.concatenate([-x[..., :1], x[..., 1:]], -1)


# A group, the shape of its points, its order from a textbook, and generators written in NumPy.
GROUPS = [
    (ck.Shifts(2), (2, 3), 6, [roll(-1), roll(-2)]),
    (ck.Permutations([[1, 2, 0], [1, 0, 2]]), (2, 3), 6, [roll(-1), swap]),
    (ck.Permutations([[0, 2, 1, 3]]), (2, 2), 2, [lambda x: x.swapaxes(-1, -2)]),
    (ck.SignFlips(), (2,), 4, [flip_first_sign, np.negative]),
    (MINUS, (3,), 2, [np.negative]),
    (ck.Reflections(), (2, 3), 2, [flip(-1)]),
    (ck.Reflections(2), (2, 3), 4, [flip(-1), flip(-2)]),
    (ck.Reflections(2), (1, 3), 2, [flip(-1)]),
    (ck.QuarterTurns(), (2, 3, 3), 4, [turn]),
    (ck.QuarterTurns() * ck.Reflections(2), (3, 3), 8, [turn, flip(-1)]),  # they share a half turn
    (SWAP * ck.Reflections(), (3,), 6, [swap, flip(-1)]),  # more than 2 × 2
    (ck.Shifts() * ck.Reflections(), (2, 5), 10, [roll(-1), flip(-1)]),
    (ck.Shifts() * ck.Reflections(), (2,), 2, [roll(-1)]),
    (ck.SignFlips() * ck.Shifts(), (3,), 24, [roll(-1), flip_first_sign]),
    (ck.Shifts() * ck.Shifts(2), (2, 3), 6, [roll(-1), roll(-2)]),
    (ck.Shifts() * ck.QuarterTurns(), (3, 3), 36, [roll(-1), turn]),  # turns bring the other shifts
    (
        ck.Shifts() * ck.Permutations([[1, 0, 2, 3]]),
        (4,),
        24,
        [roll(-1), lambda x: x[..., [1, 0, 2, 3]]],
    ),
    (
        ck.Shifts(2) * MINUS * ck.Reflections(),
        (2, 3),
        24,
        [roll(-1), roll(-2), flip(-1), np.negative],
    ),
]


def copies(x, generators):
    """(order, n, ...): every point that the generators can reach, by brute force."""
    found = [np.asarray(x)]
    for reached in found:
        for moved in (generator(reached) for generator in generators):
            if not any(np.array_equal(moved, old) for old in found):
                found.append(moved)
    return np.stack(found)


def lopsided(x, y):
    """A kernel that every one of the groups changes."""
    weights = torch.arange(1, x[0].numel() + 1)
    return torch.exp(
        -(torch.cdist(x.flatten(1) * weights + 1, y.flatten(1) * weights + 1) ** 2) / 50
    )


def double_sum(kernel, xs, ys):
    gram = kernel(np.concatenate(xs), np.concatenate(ys))
    return gram.view(len(xs), len(xs[0]), len(ys), -1).mean((0, 2))


@pytest.mark.parametrize(("group", "shape", "order", "generators"), GROUPS)
def test_orbits_are_those_of_the_generators(group, shape, order, generators):
    x = ck.data.uniform_cube(2, shape)
    orbit = group.orbit(x).transpose(0, 1).numpy()
    assert group.order(shape) == len(orbit) == order
    assert np.array_equal(orbit[0], x)
    assert {each.tobytes() for each in orbit} == {each.tobytes() for each in copies(x, generators)}


@pytest.mark.parametrize(("group", "shape", "order", "generators"), GROUPS)
def test_averaging_is_augmentation(group, shape, order, generators):
    x, test = ck.data.uniform_cube(8, shape), ck.data.uniform_cube(5, shape, seed=1)
    y = ck.data.generator(2).standard_normal(8)
    augmented = np.concatenate(copies(x, generators)), np.tile(y, order)
    for kernel, ridge in itertools.product([ck.Laplace(), ck.ReluNTK(bias=1.0)], [0.0, 0.01]):
        averaged = ck.KernelRidge(kernel.averaged(group), ridge).fit(x, y).predict(test)
        plain = ck.KernelRidge(kernel, ridge).fit(*augmented).predict(test)
        assert (averaged - plain).abs().max() < 1e-9


@pytest.mark.parametrize(("group", "shape", "order", "generators"), GROUPS)
def test_a_kernel_that_promises_nothing_gets_the_double_sum(group, shape, order, generators):
    x, kernel = ck.data.uniform_cube(3, shape), ck.kernel(lopsided)
    expected = double_sum(kernel, *[copies(x, generators)] * 2)
    torch.testing.assert_close(kernel.averaged(group)(x), expected)
    torch.testing.assert_close(kernel.averaged(group).diag(x), expected.diagonal())


@given(st.lists(st.permutations(range(5)), min_size=1, max_size=3), st.booleans())
def test_any_generators_give_a_group(generators, shifts):
    group = ck.Permutations(generators) * (ck.Shifts() if shifts else MINUS)
    table = group.table((5,))
    elements = set(map(tuple, table.tolist()))
    assert len(elements) == len(table)
    assert 240 % len(table) == 0  # Lagrange's theorem
    assert {tuple(1 + np.array(generator)) for generator in generators} <= elements
    assert set(map(tuple, group.orbit(table[-1:])[0].tolist())) == elements


@given(st.integers(0, 3), st.integers(1, 2), st.integers(1, 6), st.sampled_from([2000, 2**27]))
def test_a_window_takes_the_double_sum(reach, dims, width, memory):
    x, window = ck.data.uniform_cube(2, (2, width)), ck.ShiftWindow(reach, dims)
    offsets = [{a % length for a in range(-reach, reach + 1)} for length in (2, width)[-dims:]]
    moved = [np.roll(x, a, range(-dims, 0)) for a in itertools.product(*offsets)]
    assert window.order((2, width)) == len(moved)
    found = ck.Laplace().averaged(window)(x, memory=memory)
    torch.testing.assert_close(found, double_sum(ck.Laplace(), moved, moved))
    found = ck.kernel(lopsided).averaged(window)(x)
    torch.testing.assert_close(found, double_sum(ck.kernel(lopsided), moved, moved))


def test_a_window_is_not_a_group():
    x, test = ck.data.uniform_cube(6, 7), ck.data.uniform_cube(5, 7, seed=1)
    y, laplace, window = x.sum(1).sin(), ck.Laplace(), ck.ShiftWindow(1)
    kernel = laplace.averaged(window)
    augmented = ck.KernelRidge(laplace).fit(window.orbit(x).flatten(0, 1), y.repeat_interleave(3))
    assert (ck.KernelRidge(kernel).fit(x, y).predict(test) - augmented.predict(test)).std() > 1e-3
    twice = kernel.averaged(window)(x)
    assert not torch.allclose(twice, kernel(x))
    torch.testing.assert_close(laplace.averaged(window * window)(x), twice)
    everything = laplace.averaged(ck.Shifts())(x)
    torch.testing.assert_close(laplace.averaged(ck.ShiftWindow(3))(x), everything)


def test_a_window_follows_the_other_factors():
    x, window, other = ck.data.uniform_cube(3, 6), ck.ShiftWindow(1), [2, 1, 0, 3, 4, 5]
    group = MINUS * window * ck.Permutations([other])
    before = copies(x, [np.negative, lambda x: x[..., other]])
    moved = [np.roll(each, a, 1) for each in before for a in (-1, 0, 1)]
    kernel, expected = ck.Laplace().averaged(group), double_sum(ck.Laplace(), moved, moved)
    torch.testing.assert_close(kernel(x), expected)
    torch.testing.assert_close(kernel(-x[:, other], x), expected)
    orbit = group.orbit(x)
    assert {each.tobytes() for each in orbit.transpose(0, 1).numpy()} == {
        m.tobytes() for m in moved
    }
    assert torch.equal(group.act(x, slice(4, 11)), orbit[:, 4:11])
    assert window * MINUS * ck.Shifts() == MINUS * ck.Shifts()


def test_a_product_with_shifts_keeps_the_fast_path(monkeypatch):
    seen, tiling = [], choose.tiling

    def spy(profile, x, y, options):
        seen.append((x.shifts, len(x) * len(y)))
        return tiling(profile, x, y, options)

    monkeypatch.setattr(choose, "tiling", spy)
    x = ck.data.uniform_cube(3, (36, 36))
    group = ck.QuarterTurns() * ck.Shifts(2) * ck.Reflections(2) * ck.ShiftWindow(2, dims=2)
    found = ck.Laplace(10.0).averaged(group)(x[:1], x)
    assert seen == [(1296, 3 * 8)]
    shifted = ck.Laplace(10.0).averaged(ck.Shifts(2))
    expected = torch.stack([shifted(x[:1], each) for each in copies(x, [turn, flip(-1)])]).mean(0)
    torch.testing.assert_close(found, expected)


def test_precision_memory_gradients_and_pickling():
    kernel = (ck.Laplace() + ck.ReluNTK(1.0)).averaged(ck.Shifts() * SWAP * MINUS)
    x = ck.data.uniform_cube(40, 3)
    exact = kernel(x)
    torch.testing.assert_close(kernel(x[:3], memory=500), exact[:3, :3])
    torch.testing.assert_close(kernel(x.float()), exact.float())
    torch.testing.assert_close(kernel.diag(x), exact.diagonal())
    torch.testing.assert_close(pickle.loads(pickle.dumps(kernel))(x), exact)
    assert torch.autograd.gradcheck(lambda z: kernel(z, x[2:4]), x[:2].clone().requires_grad_())
    assert ck.Permutations(np.array([[1, 0, 2]])) == SWAP


def test_a_large_job_is_fused_and_gives_the_same():
    x, kernel = ck.data.uniform_cube(300, 3), ck.Laplace().averaged(ck.SignFlips() * SWAP * MINUS)
    y = ck.data.uniform_cube(500, 3, seed=1)
    torch.testing.assert_close(kernel(x, y)[:20], kernel(x[:20], y, fused=False))


def test_no_tensor_is_made_on_the_default_device():
    x = ck.data.uniform_cube(3, (4, 4))
    for group in (ck.Shifts(2) * ck.QuarterTurns(), ck.ShiftWindow(1, dims=2) * MINUS):
        with torch.device("meta"):
            gram, orbit = ck.Laplace().averaged(group)(x), group.orbit(x)
        assert gram.device == orbit.device == x.device


@pytest.mark.parametrize(
    ("group", "shape"),
    [
        (ck.SignFlips(), (1000, 1000)),
        (ck.Shifts(2) * ck.SignFlips(), (36, 36)),
        (ck.Permutations([[*range(1, 30), 0], [1, 0, *range(2, 30)]]), (30,)),
        (ck.Shifts() * ck.Permutations([[1, 0, *range(2, 1296)]]), (1296,)),
    ],
)
def test_a_huge_group_is_refused(group, shape):
    with pytest.raises(ValueError, match="too large to enumerate") as error:
        ck.Laplace().averaged(group)(torch.zeros(1, *shape))
    assert len(str(error.value)) < 400


class Eighths(ck.Group):
    def order(self, shape):
        return 8

    def act(self, x, elements):
        angles = torch.arange(8, dtype=x.dtype)[elements] * torch.pi / 4
        return torch.view_as_real(torch.view_as_complex(x)[:, None] * torch.exp(1j * angles))


def test_a_group_of_rotations_works_alone_but_not_in_a_product():
    x = ck.data.uniform_cube(4, 2)
    orbit = Eighths().orbit(x).transpose(0, 1).numpy()
    expected = double_sum(ck.Laplace(), orbit, orbit)
    torch.testing.assert_close(ck.Laplace().averaged(Eighths())(x), expected)
    with pytest.raises(ValueError, match="must only permute"):
        ck.Laplace().averaged(Eighths() * MINUS)(x)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ck.Permutations([1, 0]), "list of lists"),
        (lambda: ck.Permutations([]), "list of lists"),
        (lambda: ck.Permutations([[0.5, 1]]), "whole numbers"),
        (lambda: ck.Permutations([[1, 0], [0]]), "same length"),
        (lambda: ck.Permutations([[1, 0], [1, 2]]), "0 to 1 once, but row 1"),
        (lambda: SWAP.order((3, 2)), r"permute 3 entries.*\(3, 2\)"),
        (lambda: ck.SignFlips(3), "together"),
        (lambda: ck.Reflections(0), "dims"),
        (lambda: ck.Reflections(2).order((4,)), "last 2 axes"),
        (lambda: ck.QuarterTurns().order((3, 4)), "square"),
        (lambda: ck.ShiftWindow(-1), "reach"),
        (lambda: ck.ShiftWindow(1, dims=2).order((4,)), "last 2 axes"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_only_groups_multiply():
    for group in (SWAP, ck.ShiftWindow(1), ck.ShiftWindow(1) * SWAP):
        with pytest.raises(TypeError):
            group * 2
