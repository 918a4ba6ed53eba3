import numpy as np
import pytest
import torch

import cntk_lib as ck

BASE = np.random.default_rng(0).integers(0, 120, (6, 4))
KERNEL = (ck.Laplace(100.0) + ck.ReluNTK()).averaged(ck.Shifts())


def read_only(array):
    array.flags.writeable = False
    return array


FORMS = {
    "list": BASE.tolist(),
    "list of arrays": list(BASE),
    **{str(np.dtype(kind)): BASE.astype(kind) for kind in "bBhHiIlLe"},
    "big-endian": BASE.astype(">f8"),
    "objects": BASE.astype(object),
    "read-only": read_only(BASE.astype(float)),
    "column-major": np.asfortranarray(BASE.astype(float)),
    "reversed": BASE[::-1, ::-1].astype(float)[::-1, ::-1],
    "strided tensor": torch.tensor(BASE.repeat(2, 1).astype(float))[:, ::2],
    "transposed tensor": torch.tensor(BASE.T.astype(float).copy()).T,
    "byte tensor": torch.tensor(BASE, dtype=torch.uint8),
    "bfloat16": torch.tensor(BASE, dtype=torch.bfloat16),
}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_float64_matrix(form, fused):
    expected = KERNEL(BASE.astype(float))
    torch.testing.assert_close(KERNEL(FORMS[form], fused=fused), expected, rtol=1e-12, atol=0)


def test_float32_stays_float32_unless_mixed():
    single = BASE.astype(np.float32)
    assert KERNEL(single).dtype == KERNEL.diag(single).dtype == torch.float32
    assert KERNEL(single, BASE).dtype == torch.float64


def test_flat_and_empty_inputs():
    assert ck.Laplace()([0, 1], [1]).tolist() == [[pytest.approx(np.exp(-1))], [1.0]]
    assert ck.Laplace()(np.ones((1, 3))[::-1]).item() == 1
    assert KERNEL(BASE[:0], BASE).shape == (0, 6)
    assert KERNEL.diag(BASE[:0]).shape == (0,)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("shape", [(4,), (40,), (9, 9)])
def test_inputs_are_never_modified(shape, fused):
    x, y = ck.data.uniform_cube(5, shape), torch.arange(5.0, dtype=torch.float64)
    x[0] = 0
    before = x.clone(), y.clone()
    for kernel in (ck.Laplace(3.0), ck.ReluNTK(1.0)):
        for each in (kernel, kernel.averaged(ck.Shifts(len(shape)))):
            each(x, fused=fused)
            each.diag(x)
            ck.KernelRidge(each, ridge=0.1).fit(x, y).predict(x)
    assert torch.equal(x, before[0])
    assert torch.equal(y, before[1])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[0, 1], [2, np.nan]], None, "x has a NaN or infinite value in row 1"),
        ([[0, 1]], [[0, 1], [0, 1], [-np.inf, 0]], "y has a NaN or infinite value in row 2"),
        ([[0, 1], [None, 1]], None, "x has a NaN or infinite value in row 1"),
        (np.ma.masked_equal([[0, 1], [2, 3]], 3), None, "x has a NaN .* row 1"),
        ([[0, 1]], [[0, 1, 2]], r"x have shape \(2,\) but those of y have shape \(3,\)"),
        ([[0, 1], [2]], None, "x must be a rectangular array"),
        ([["1", "2"]], None, "x must be a rectangular array of real numbers"),
        ([[1j]], None, "x must be .* real"),
        (torch.tensor([[1j]]), None, "x must be real"),
        (3.0, None, "x must have shape"),
        (np.ones((2, 0)), None, "no coordinates"),
    ],
)
def test_bad_points_are_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        ck.Laplace()(x, y)
