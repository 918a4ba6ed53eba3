import numpy as np
import pytest

import cntk_lib as ck
from cntk_lib.learn.curves import split
from cntk_lib.studies import kare


@pytest.fixture(scope="module")
def recorded():
    return ck.studies.recorded("kare")


def test_a_slice_of_the_record_follows_from_its_seed(recorded):
    changes = {
        "laplace_bandwidths": [10.0],
        "gaussian_bandwidths": [],
        "translated_sizes": [64],
        "repeats": 1,
    }
    again = ck.studies.run("kare", "full", recorded.seed, **recorded.parameters | changes)
    assert len(again.curves) == 10
    for name, curve in again.curves.items():
        expected = recorded.curves[name].errors[:1, : len(curve.sizes)]
        # Translated digits have float32 Gram matrices.
        np.testing.assert_allclose(curve.errors, expected, atol=1e-3 if "chosen" in name else 2e-6)


def test_the_recorded_choice_is_what_select_and_a_refit_give(recorded):
    used, repeat = recorded.parameters, 2
    x, y = ck.data.translated_mnist(used["pool"], seed=recorded.seed)
    train, test = split(
        y, recorded.seed, repeat, used["translated_sizes"][-1], used["translated_test_size"]
    )
    train = train[: used["translated_sizes"][1]]
    kernel = ck.Laplace(used["translated_bandwidth"])
    best = ck.select(kernel, x[train], y[train], used["ridges"], criterion="kare")
    model = ck.KernelRidge(best.kernel, best.ridge).fit(x[train], y[train])
    risk = (model.predict(x[test]) - y[test]).square().mean().item()
    for score, value in {"kare": best.risk, "risk": risk}.items():
        curve = recorded.curves[f"{score}: chosen Laplace"]
        assert curve.errors[repeat, 1] == pytest.approx(value, abs=1e-3)


def test_regret_is_the_risk_of_the_choice_over_the_least():
    table = {
        "risk": ([4, 2], [3, 5]),
        "kare": ([2, 2], [1, 2]),
        "log_likelihood": ([0, -1], [-2, -1]),
    }
    curves = {
        f"{score}: Laplace {bandwidth}": ck.Curve([1, 2], values)
        for score, rows in table.items()
        for bandwidth, values in zip((1, 2), rows, strict=True)
    }
    result = ck.studies.Result("kare", "quick", {"laplace_bandwidths": [1, 2]}, 0, curves, 0, {})
    assert [kare.regret(result, ["Laplace"], score).item() for score in table] == [0, 0.5, 1]


def test_a_split_larger_than_the_pool_is_refused():
    with pytest.raises(ValueError, match="more than the 5000 rows"):
        ck.studies.run("kare", size=4500)
