"""The two studies of depth: slices of their records, their spectra and their refusals."""

import numpy as np
import pytest
import torch

import cntk_lib as ck
from cntk_lib.learn.curves import regression_errors
from cntk_lib.linalg.gram import OnDemand
from cntk_lib.studies import depth, depth_digits


def test_a_slice_of_the_record():
    recorded = ck.studies.recorded("depth")
    changes = {"sizes": recorded.parameters["sizes"][:2], "repeats": 1, "degrees": [4, 12]}
    again = ck.studies.run("depth", "full", recorded.seed, **recorded.parameters | changes)
    assert again.curves.keys() == recorded.curves.keys()
    for name, curve in recorded.curves.items():
        # At these sizes the waves beyond the lower degrees are hardly learnt.
        tolerance = 0.01 if name.endswith("predicted") else 1e-8
        np.testing.assert_allclose(again.curves[name].errors, curve.errors[:1, :2], rtol=tolerance)


def test_a_slice_of_the_record_on_digits():
    recorded, shift, repeat = ck.studies.recorded("depth-digits"), 4, 3
    used, sizes = recorded.parameters, recorded.parameters["sizes"][:2]
    x, y = ck.data.translated_mnist(used["pool"], max_shift=shift, seed=recorded.seed)
    for name, kernel in depth_digits.kernels(used["bandwidth"], used["bias_std"]).items():
        split = (y, recorded.seed, repeat, sizes, used["test_size"])
        errors, _ = regression_errors(OnDemand(kernel, x), *split)
        expected = depth_digits.measured(recorded, name, shift).errors[repeat, :2]
        np.testing.assert_allclose(errors, expected, rtol=1e-3)  # float32 entries


def test_one_arm_stands_for_all():
    cross = depth.cross_spectrum("deep", 2, 6)
    box = ck.theory.circle_spectrum(depth.kernel("deep", 8), [6] * 4)
    kept = (np.indices([7] * 4) > 2).sum(0).ravel() <= 1
    assert cross.multiplicities.sum() == box.multiplicities[kept].sum()
    listed = box.multiplicities[kept] @ box.values[kept]
    assert cross.tail_trace == pytest.approx(4 - listed, rel=1e-3)


def test_kernels_have_as_many_layers_as_their_level():
    x = torch.tensor([[1.0, 0.0] * 8])
    diagonals = {"shallow": 2, "level 2": 3, "deep": 5, "dense": 5, "random": 1}
    for name, expected in diagonals.items():
        assert depth.kernel(name, 16).diag(x).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("study", "changes", "message"),
    [
        ("depth", {"dims": [6]}, "power of two"),
        ("depth", {"dims": [2]}, "dims"),
        ("depth", {"degrees": [9, 3]}, "degrees"),
        ("depth-digits", {"sample": 100}, "sample"),
        ("depth-digits", {"spectra": 99}, "spectra"),
        ("depth-digits", {"pool": 800}, "test_size"),
    ],
)
def test_bad_parameters(study, changes, message):
    with pytest.raises(ValueError, match=message):
        ck.studies.run(study, **changes)
