import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import cntk_lib as ck
from cntk_lib.theory import disjoint_patch_spectrum, patch_spectrum, sphere_spectrum, torus_spectrum

BASE = ck.PeriodicLaplace(0.5)


def strongest(spectrum, count):
    order = np.argsort(-spectrum.values)[:count]
    copies = spectrum.multiplicities[order].round().astype(int)
    return np.repeat(spectrum.values[order], np.minimum(copies, count))[:count]


def first_waves(kernel, size):
    """The kernel with only the waves of length 0, 1 and √2, which a grid of 3 resolves exactly."""
    waves = torch.cartesian_prod(*[torch.arange(-1.0, 2).double()] * size).view(-1, size)
    waves = waves[waves.square().sum(1) <= 2]
    values = torch.from_numpy(BASE.eigenvalues(waves))

    def base(x, y):
        gaps = x.flatten(1)[:, None] - y.flatten(1)
        return (2 * torch.pi * gaps @ waves.T).cos() @ values

    return type(kernel)(ck.kernel(base), kernel.size, kernel.stride)


@pytest.mark.parametrize(
    ("student", "teacher", "shape"),
    [
        (BASE.local(2), BASE.local(1), (4,)),
        (BASE.local(2), BASE.convolutional(2), (4,)),
        (BASE.convolutional(2), BASE.local(2, stride=3), (4,)),
        (BASE.convolutional(2, stride=2), BASE.convolutional(2), (4,)),
        (BASE.convolutional(1), BASE.local(1), (2, 2)),
        (BASE.convolutional((2, 1)), BASE.convolutional((2, 1), (2, 1)), (2, 2)),
    ],
)
def test_the_first_levels_match_a_diagonalisation(student, teacher, shape):
    grid = torch.cartesian_prod(*[torch.arange(3.0).double() / 3] * 4).view(-1, *shape)
    grams = [first_waves(k, k.patches(grid)[0, 0].numel())(grid) / 81 for k in (student, teacher)]
    values, vectors = torch.linalg.eigh(grams[0])
    power = (vectors.T @ grams[1] @ vectors).diagonal()
    spectrum = patch_spectrum(student, shape, teacher)
    for value in values[values > 1e-12]:
        found, level = (
            (values - value).abs() < 1e-12,
            np.abs(spectrum.values - float(value)) < 1e-12,
        )
        counts = spectrum.multiplicities[level]
        assert counts.sum() == pytest.approx(int(found.sum()))
        assert counts @ spectrum.power[level] == pytest.approx(float(power[found].sum()), abs=1e-12)


@st.composite
def patch_kernels(draw):
    kind = draw(st.sampled_from([BASE.local, BASE.convolutional]))
    return kind(draw(st.integers(1, 3)), draw(st.sampled_from([1, 2, 3, 6])))


@settings(max_examples=10)
@given(patch_kernels(), patch_kernels())
def test_no_power_is_lost_whatever_the_student(student, teacher):
    trace = patch_spectrum(teacher, 6).trace
    assert patch_spectrum(student, 6, teacher).total_power == pytest.approx(trace, rel=1e-9)
    diagonal = teacher.diag(ck.data.uniform_cube(100, 6))
    assert abs(trace - diagonal.mean()) < 4 * diagonal.std() / 10 + 1e-5 * trace


@pytest.mark.parametrize("dim", [2, 4])
def test_one_patch_is_the_torus(dim):
    sizes, averaged = [3, 100, 10**6], BASE.averaged(ck.Shifts())
    pairs = [(BASE, BASE.local(dim)), (averaged, BASE.convolutional(dim))]
    for student, patched_student in pairs:
        for teacher, patched_teacher in pairs:
            ours = ck.predict_curve(patch_spectrum(patched_student, dim, patched_teacher), sizes)
            theirs = ck.predict_curve(torus_spectrum(student, dim, teacher), sizes)
            np.testing.assert_allclose(ours.mean, theirs.mean, rtol=1e-3)


@pytest.mark.parametrize("shared", [False, True])
def test_the_two_routes_agree_on_disjoint_patches(shared):
    kernel = (BASE.convolutional if shared else BASE.local)(2, stride=2)
    direct = patch_spectrum(kernel, 6)
    from_one = disjoint_patch_spectrum(torus_spectrum(BASE, 2), 3, shared)
    np.testing.assert_allclose(strongest(direct, 200), strongest(from_one, 200))


@pytest.mark.parametrize("shared", [False, True])
def test_disjoint_patches_on_circles_keep_the_trace(shared):
    ntk = ck.ReluNTK(bias=1)
    kernel = ck.theory.OnCircles((ntk.convolutional if shared else ntk.local)(2, stride=2))
    spectrum = disjoint_patch_spectrum(sphere_spectrum(ntk, 2, degree=3), 2, shared)
    turns = torch.linspace(0, 1, 401).double()[1:]
    diagonal = kernel.diag(torch.stack([0 * turns, turns], 1))
    assert spectrum.trace == pytest.approx(float(diagonal.mean()), rel=1e-4)
    assert spectrum.total_power == spectrum.trace


def test_a_filter_that_is_too_small_levels_off_above_its_floor():
    spectrum = patch_spectrum(BASE.local(2), 6, teacher=BASE.local(3))
    plateau = ck.predict_curve(spectrum, [10**12]).mean[0]
    assert plateau == pytest.approx(1.5 * spectrum.tail_power, rel=1e-3)


@pytest.mark.parametrize(
    ("kernel", "dim", "message"),
    [
        (BASE, 3, "kernel must be PeriodicLaplace"),
        (ck.Laplace().local(2), 3, "kernel must be PeriodicLaplace"),
        (BASE.local(2), 0, "dim must be a whole number"),
        (BASE.local(4), 3, "must fit"),
        (BASE.local(13), 13, "13 patches of 13 coordinates"),
        (BASE.local((3, 3)), (28, 28), "784 patches of 9 coordinates"),
        (BASE.convolutional(2, stride=2), 5, "must divide dim"),
    ],
)
def test_bad_input(kernel, dim, message):
    with pytest.raises(ValueError, match=message):
        patch_spectrum(kernel, dim)


def test_bad_input_for_disjoint_patches():
    with pytest.raises(ValueError, match="constant alone"):
        disjoint_patch_spectrum(ck.Spectrum([1.0], [2]), 3)
    with pytest.raises(ValueError, match="patches must be a whole number"):
        disjoint_patch_spectrum(ck.Spectrum([1.0]), 0)
