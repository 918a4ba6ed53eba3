import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cntk_lib as ck
from cntk_lib.core import memory
from cntk_lib.core.tiles import spans
from cntk_lib.linalg.gram import OnDemand
from cntk_lib.linalg.in_place import InPlace
from cntk_lib.linalg.solvers import Cholesky


@given(n=st.integers(1, 40), height=st.integers(1, 50), shift=st.sampled_from([0, 0.01]))
def test_matches_numpy_on_every_leading_block(n, height, shift):
    x = ck.data.uniform_cube(n, 3)
    gram, sizes = ck.Laplace()(x), sorted({1, (n + 1) // 2, n})
    with torch.device("meta"):
        strips = (gram[rows, : rows.stop].clone() for rows in spans(n, height))
        solver = InPlace(strips, n, shift)
        found = [*zip(sizes, solver.solve(x, sizes), solver.explained(x, sizes), strict=True)]
    for p, solution, explained in found:
        expected = np.linalg.solve(gram[:p, :p].numpy() + n * shift * np.eye(p), x[:p].numpy())
        np.testing.assert_allclose(solution, expected, atol=1e-10)
        np.testing.assert_allclose(explained, (x[:p].numpy() * expected).sum(0), atol=1e-10)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: 1000)
    monkeypatch.setattr("cntk_lib.linalg.gram.STRIP_HEIGHT", 16)
    monkeypatch.setattr(Cholesky, "__init__", None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_kernel_ridge_factorises_in_place_when_it_must(little_memory, dtype):
    x, kernel = ck.data.uniform_cube(50, 3).to(dtype), ck.Laplace().averaged(ck.Shifts())
    model = ck.KernelRidge(kernel, ridge=0.01).fit(x, x[:, 0])
    expected = np.linalg.solve(kernel(x).numpy() + 0.5 * np.eye(50), x[:, 0])
    np.testing.assert_allclose(model.dual_coef_, expected, atol=1e-5)


@pytest.mark.parametrize("kernel", [ck.Laplace(), ck.kernel(lambda x, y: (1 + x @ y.T) ** 2)])
def test_a_singular_matrix_gets_the_least_squares_answer_in_place(little_memory, kernel):
    x, y, new = (ck.data.uniform_cube(50, 3, seed) for seed in range(3))
    x[[5, 37, 38]] = x[2].clone()
    with pytest.warns(ck.SingularGramWarning, match="row 5 of x repeats"):
        model = ck.KernelRidge(kernel).fit(x, y)
    expected = (
        kernel(new, x).numpy() @ np.linalg.lstsq(kernel(x).numpy(), y.numpy(), rcond=1e-12)[0]
    )
    np.testing.assert_allclose(model.predict(new), expected, atol=1e-8)


def with_eigenvalue(smallest):
    """A kernel on the row numbers 0 to 5, and the vector that has this eigenvalue."""
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    matrix = torch.tensor(vectors * [smallest, 0.2, 0.4, 0.6, 0.8, 1] @ vectors.T)
    return ck.kernel(lambda x, y: matrix[x.long(), y.long().T]), vectors[:, 0]


ROWS = np.arange(6.0)[:, None]


@pytest.mark.parametrize("smallest", [-1e-10, 0])
def test_all_take_a_slightly_negative_eigenvalue_for_zero(smallest):
    kernel, null = with_eigenvalue(smallest)
    y = ROWS[:, 0]
    for fit in [
        lambda: ck.KernelRidge(kernel).fit(ROWS, y).predict(ROWS),
        lambda: ck.RidgePath(kernel, ROWS, y).predict(ROWS, 0.0),
        lambda: ck.gradient_flow(kernel, ROWS, y, ROWS, [1e15, np.inf]).mean[0],
    ]:
        with pytest.warns(ck.SingularGramWarning):
            np.testing.assert_allclose(fit(), y - null * (null @ y), atol=1e-8)
    assert ck.theory.data_spectrum(kernel, ROWS).values[-1] == 0


def test_all_name_a_clearly_negative_one():
    kernel, y, cause = with_eigenvalue(-1e-6)[0], ROWS[:, 0], "not positive semi-definite"
    with pytest.warns(ck.SingularGramWarning, match=cause):
        ck.KernelRidge(kernel).fit(ROWS, y)
    for call in (ck.RidgePath, ck.theory.data_spectrum, lambda *a: ck.gradient_flow(*a, ROWS, 1)):
        with pytest.raises(ValueError, match=cause):
            call(kernel, ROWS, y)


@pytest.fixture(scope="module")
def digits():
    x, _ = ck.data.translated_mnist(768)
    kernel = ck.Laplace(10.0).averaged(ck.Shifts(2))
    return x, kernel, kernel(x.double())


# A rounding error shared by a whole row is harmless. One shared by a part of a row is not: with
# these digits it makes the float32 matrix indefinite from about 26,000 points on.
def test_float32_strips_leave_no_seams(digits):
    x, kernel, exact = digits
    middle, last = (
        OnDemand(kernel, x).strip(rows) - exact[rows, : rows.stop]
        for rows in (slice(256, 512), slice(512, 768))
    )
    step = middle[:, :256] - last[:, :256]
    assert step.mean(0).std() < 2 * step.std() / 256**0.5


def test_a_point_rounds_alike_as_a_row_and_as_a_column(digits):
    x, kernel, _ = digits
    gram = kernel(x, x.clone(), fused=True).double()
    assert (gram - gram.T).mean(1).std() <= 1.5 * (gram - gram.T).std() / len(x) ** 0.5
