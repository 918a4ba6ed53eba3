import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cntk_lib as ck

SIZES = 2 ** np.arange(3, 10)


@given(beta=st.floats(-1, 3), height=st.floats(1e-6, 1e6))
def test_a_power_law_gives_its_exponent(beta, height):
    errors = height * SIZES**-beta
    errors[0] *= 5  # outside the window
    fit = ck.Curve(SIZES, [errors, 2 * errors]).exponent(10, 300)
    assert (fit.low, fit.value, fit.high) == pytest.approx((beta,) * 3, abs=1e-9)
    assert fit.window == (16, 256)


def test_intervals_cover_the_truth_though_errors_along_a_repeat_are_correlated():
    rng, trials, covered = np.random.default_rng(0), 1000, np.zeros(2)
    for _ in range(trials):
        walks = 1 + 0.03 * rng.standard_normal((2, 4, len(SIZES))).cumsum(2)
        first, second = (ck.Curve(SIZES, walk * SIZES**-0.5) for walk in walks)
        fit, ratio = first.exponent(), first.ratio(second)
        covered += fit.low < 0.5 < fit.high, ratio.low < 1 < ratio.high
    assert np.abs(covered / trials - 0.95).max() < 4 * np.sqrt(0.95 * 0.05 / trials)


def test_one_repeat_uses_the_residuals():
    errors = SIZES**-0.5 * np.random.default_rng(0).uniform(0.9, 1.1, len(SIZES))
    curve, peer = ck.Curve(SIZES, errors), stats.linregress(np.log(SIZES), np.log(errors))
    assert (curve.exponent().value, curve.exponent().stderr) == pytest.approx(
        (-peer.slope, peer.stderr)
    )
    assert curve.exponent(8, 16).high == np.inf
    assert np.isnan(curve.stderr).all()


def test_shared_noise_cancels_in_a_ratio():
    errors = np.random.default_rng(0).uniform(1, 2, (5, len(SIZES)))
    curve = ck.Curve(SIZES, errors)
    np.testing.assert_allclose(curve.stderr, stats.sem(errors))
    assert str(ck.Curve(SIZES, 3 * errors).ratio(curve, 512)) == "3.000 ± 0.000 (95%, p = 512)"
    against_exact = curve.ratio(ck.Curve(SIZES, np.ones(len(SIZES))), 8, 8)
    assert against_exact.stderr == pytest.approx(curve.stderr[0])


def test_plot_draws_the_mean_with_error_bars():
    curve = ck.Curve([1, 2], [[4, 2], [6, 4]])
    ax = curve.plot(plt.figure().add_subplot())
    line, _, (bars,) = ax.containers[0]
    assert line.get_ydata().tolist() == [5, 3]
    assert bars.get_segments()[0].tolist() == [[1, 4], [1, 6]]
    assert ax.get_xscale() == ax.get_yscale() == "log"
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ck.Curve([2, 1], [1, 1]), "sizes must rise"),
        (lambda: ck.Curve([1, 2], [1, 1, 1]), "errors must have shape"),
        (lambda: ck.Curve([1, 2], [1, 1]).exponent(2), "must enclose at least 2"),
        (lambda: ck.Curve([1, 2], [1, 0]).exponent(), "size 2 is not above zero"),
        (lambda: ck.Curve([1], [1]).ratio(ck.Curve([2], [1])), "different sizes"),
        (lambda: ck.Curve([1], [[1]] * 2).ratio(ck.Curve([1], [[1]] * 3)), "numbers of repeats"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_a_narrow_interval_is_not_printed_as_zero():
    assert f"{ck.Estimate(0.982, 1e-4, 0.9817, 0.9823, (1, 2)):.3f}" == "0.9820 ± 0.0003"
    assert f"{ck.Estimate(0.982, 1e-3, 0.979, 0.985, (1, 2)):.3f}" == "0.982 ± 0.003"
