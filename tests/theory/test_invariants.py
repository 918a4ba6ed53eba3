import itertools

import numpy as np
import pytest

import cntk_lib as ck
from cntk_lib.theory import sphere_spectrum, torus_spectrum

PERIODIC = ck.PeriodicLaplace()
MINUS, SWAP = ck.SignFlips(together=True), ck.Permutations([[1, 0, 2]])
CUBE = ck.Shifts() * SWAP * ck.SignFlips()


@pytest.mark.parametrize(
    ("group", "shape"),
    [
        (MINUS, (3,)),
        (ck.Shifts() * MINUS, (4,)),
        (CUBE, (3,)),
        (ck.Shifts(2), (2, 2)),
        (ck.QuarterTurns() * ck.SignFlips(), (2, 2)),
    ],
)
def test_levels_on_the_torus_count_orbits_of_waves(group, shape):
    waves = np.array(list(itertools.product(range(-3, 4), repeat=np.prod(shape))))
    waves = waves[(waves**2).sum(1) < 16]
    orbits = group.orbit(waves.reshape(-1, *shape)).flatten(2).tolist()
    first = np.array(list({tuple(min(orbit)) for orbit in orbits}))
    counts = np.unique((first**2).sum(1), return_counts=True)[1]
    spectrum = torus_spectrum(PERIODIC.averaged(group), shape)
    np.testing.assert_allclose(spectrum.multiplicities[: len(counts)], counts)


def test_the_power_that_a_student_with_another_group_can_reach():
    # The student sees the teacher's field averaged over its own group. In the plane its variance
    # is a mean of kernels with cusps, which the midpoint rule integrates to 1e-4.
    grid = (np.indices((100, 100)).reshape(2, -1).T + np.array([0.5, 0.25])) / 100
    teacher, student = (PERIODIC.averaged(g) for g in (ck.Shifts(), ck.SignFlips()))
    spectrum = torus_spectrum(student, 2, teacher)
    copies = ck.SignFlips().orbit(grid)
    gaps = copies[:, :, None] - ck.Shifts().orbit(copies.flatten(0, 1)).view(-1, 1, 8, 2)
    reached = PERIODIC(gaps.reshape(-1, 2), [[0, 0]]).mean().item()
    assert spectrum.total_power == pytest.approx(torus_spectrum(teacher, 2).trace)
    assert spectrum.tail_power == pytest.approx(spectrum.total_power - reached, rel=2e-3)


def test_any_group_multiplies_the_data_in_the_end():
    p = 10**12
    plain = ck.predict_curve(torus_spectrum(PERIODIC, 3), [48 * p]).mean
    averaged = ck.predict_curve(torus_spectrum(PERIODIC.averaged(CUBE), 3), [p]).mean
    np.testing.assert_allclose(48 * averaged, plain, rtol=1e-3)


def test_the_cubic_harmonics():
    # The invariants of the cube's group on the sphere are polynomials in two, of degrees 4 and 6.
    expected = [sum(4 * a + 6 * b == n for a in range(9) for b in range(9)) for n in range(25)]
    spectrum = sphere_spectrum(ck.Laplace().averaged(CUBE), 3, 24)
    assert spectrum.multiplicities.tolist() == expected


@pytest.mark.parametrize("group", [MINUS, ck.Shifts() * ck.Reflections()])
def test_the_sphere_agrees_with_sampled_points(group):
    x = ck.data.generator(0).standard_normal((500, 4))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    kernel = ck.ReluNTK(bias=1.0).averaged(group)
    spectrum, sampled = sphere_spectrum(kernel, 4, 30), ck.theory.data_spectrum(kernel, x)
    listed = np.sort(np.repeat(spectrum.values, spectrum.multiplicities.astype(int)))[::-1]
    # Each sampled eigenvalue is off by a few times 1/√500.
    np.testing.assert_allclose(sampled.values[:5], listed[:5], rtol=0.25)
    diagonal = kernel.diag(x).numpy()
    assert spectrum.trace == pytest.approx(diagonal.mean(), abs=4 * diagonal.std() / 22 + 1e-3)


def test_an_even_student_misses_the_odd_half_of_a_field():
    laplace = ck.Laplace()
    spectrum = sphere_spectrum(laplace.averaged(MINUS), 3, 200, laplace)
    assert spectrum.total_power == pytest.approx(1)
    even_tail = spectrum.tail_trace
    assert spectrum.tail_power - even_tail == pytest.approx((1 - np.exp(-2)) / 2, abs=1e-4)


def test_a_window_has_no_closed_form_here():
    with pytest.raises(ValueError, match="over a true group"):
        torus_spectrum(PERIODIC.averaged(ck.ShiftWindow(1)), 4)
    with pytest.raises(ValueError, match="over a true group"):
        sphere_spectrum(ck.Laplace(), 4, 3, ck.Laplace().averaged(ck.ShiftWindow(1)))
