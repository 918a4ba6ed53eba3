import numpy as np
import pytest

import cntk_lib as ck
from cntk_lib.studies import locality

RECORDED = ck.studies.recorded("locality")


def test_a_slice_of_the_record_is_recomputed_from_its_seed():
    few = RECORDED.parameters["sizes"][:2]
    changes = {"sizes": few, "shared_sizes": few, "repeats": 1, "dims": [6], "shared_dims": [6]}
    again = ck.studies.run("locality", "full", RECORDED.seed, **RECORDED.parameters | changes)
    for name, curve in again.curves.items():
        np.testing.assert_allclose(curve.errors, RECORDED.curves[name].errors[:1, :2], rtol=1e-9)
    assert len(locality.draw(again).axes) == 2


@pytest.mark.parametrize("dim", [6, 12])
@pytest.mark.parametrize("size", [2, 3])
def test_the_recorded_exponent_is_that_of_the_filter(dim, size):
    for curve in locality.local(RECORDED, dim, size), *locality.sharing(RECORDED, dim, size):
        assert locality.exponent(curve).value == pytest.approx(1 / size, abs=0.05)


def test_sharing_weights_is_worth_a_point_for_each_patch():
    teacher = ck.Laplace().convolutional(2)
    shared, local = (
        ck.teacher_student_curve(teacher, student, 6, [size], repeats=2, test_size=200).mean[0]
        for student, size in [(teacher, 80), (ck.Laplace().local(2), 6 * 80)]
    )
    assert shared == pytest.approx(local, rel=0.1)


def test_a_filter_that_does_not_fit_is_refused_before_the_work():
    with pytest.raises(ValueError, match="size 7 must fit"):
        ck.studies.forecast("locality", filters=[7])
