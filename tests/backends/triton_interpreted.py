"""The CUDA path on CPU tensors. test_cuda.py runs this file with TRITON_INTERPRET=1."""

import numpy as np
import pytest
import torch
import triton.language as tl
from hypothesis import given, settings
from hypothesis import strategies as st
from triton.runtime.interpreter import GridExecutor

import cntk_lib as ck
from cntk_lib.backends import choose
from cntk_lib.backends.torch import distances
from cntk_lib.backends.triton import cuda, cuda_routines
from tests import oracles
from tests.gpu.pretend import pretend_gpu

# The interpreter is NumPy, which warns about the NaN that marks a close pair.
pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")
KERNELS = [ck.Laplace(3.0), ck.Gaussian(3.0), ck.ReluNTK(), ck.ReluNTK(bias=0.5)]


@pytest.fixture(autouse=True)
def _triton_for_cpu_tensors(monkeypatch):
    monkeypatch.setitem(choose.BACKENDS, "cpu", cuda.tiling)
    # The interpreter of Triton 3.6 knows tl.exp but not the method; its compiler knows both.
    monkeypatch.setattr(tl.tensor, "exp", lambda values: tl.exp(values))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", KERNELS[::2], ids=repr)
@pytest.mark.parametrize(("shape", "dims"), [((6,), 1), ((40,), 0), ((3, 2, 4), 2), ((19,), 1)])
def test_awkward_pairs(shape, dims, kernel, dtype):
    oracles.assert_accurate(kernel, *oracles.awkward_pair(shape, dims, dtype), dims, fused=True)


@settings(max_examples=12)
@given(
    kernel=st.sampled_from(KERNELS),
    shape=st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 7)),
    dims=st.integers(0, 2),
    n=st.integers(1, 35),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    scale=st.sampled_from([1e-3, 1.0, 30.0]),
)
def test_agrees_with_torch(kernel, shape, dims, n, dtype, scale):
    x = torch.tensor(np.random.default_rng(n).normal(0, scale, (n, *shape)), dtype=dtype)
    kernel = oracles.averaged(kernel, dims)
    plain = kernel(x, fused=False)
    tolerance = 1e-5 if dtype == torch.float32 else 1e-10
    assert (kernel(x, fused=True) - plain).abs().max() <= tolerance * plain.max()


@pytest.mark.parametrize("block", [8, 4])
def test_smaller_blocks_agree_with_torch(monkeypatch, block):
    monkeypatch.setattr(cuda, "_trusted", {})
    monkeypatch.setattr(cuda, "_BLOCKS", (block, block))
    x, kernel = ck.data.uniform_cube(9, (2, 3, 4)), ck.ReluNTK().averaged(ck.Shifts(2))
    np.testing.assert_allclose(kernel(x, fused=True), kernel(x, fused=False), rtol=1e-10)
    assert list(cuda._trusted.values()) == [block]


def test_every_pointer_is_on_the_gpu(monkeypatch):
    run, launched = GridExecutor.__call__, []

    def launch(executor, **arguments):
        launched.append(executor.fn.__name__)
        assert all(each.is_cuda for each in arguments.values() if torch.is_tensor(each))
        with torch._C.DisableTorchFunction():
            run(executor, **arguments)

    monkeypatch.setattr(GridExecutor, "__call__", launch)
    with pretend_gpu(fused=True):
        for shape, dims in [((6,), 1), ((20,), 0), ((2, 9), 2)]:
            x, kernel = ck.data.uniform_cube(3, shape), oracles.averaged(ck.ReluNTK(1.0), dims)
            np.testing.assert_allclose(kernel(x.cuda(), fused=True).cpu(), kernel(x), rtol=1e-10)
    assert set(launched) == {"from_differences", "from_products", "from_row_spectra"}


def test_ordinary_pairs_are_not_left_to_torch(monkeypatch):
    monkeypatch.setattr(distances, "listed", None)
    x = ck.data.uniform_cube(9, (3, 6))
    for dims in (0, 2):
        assert oracles.averaged(ck.Laplace(), dims)(x[:4], x[4:], fused=True).isfinite().all()


def test_falls_back_once_if_it_disagrees(monkeypatch):
    monkeypatch.setattr(cuda, "_trusted", {})
    wrong = cuda_routines.translated(ck.Gaussian.profile)
    monkeypatch.setattr(cuda_routines, "translated", lambda formula: wrong)
    x = ck.data.uniform_cube(5, 3)
    with pytest.warns(RuntimeWarning, match="disagrees with torch"):
        assert torch.equal(ck.Laplace()(x, fused=True), ck.Laplace()(x, fused=False))
    ck.Laplace()(x, fused=True)  # a second warning would be an error


@pytest.mark.parametrize("checked_before", [False, True])
def test_falls_back_if_it_fails(monkeypatch, checked_before):
    monkeypatch.setattr(cuda, "_trusted", {})
    x = ck.data.uniform_cube(5, 3)
    if checked_before:
        ck.Laplace()(x, fused=True)
    monkeypatch.setattr(cuda_routines, "from_differences", None)
    with pytest.warns(RuntimeWarning, match="fused CUDA code failed"):
        assert torch.equal(ck.Laplace()(x, fused=True), ck.Laplace()(x, fused=False))
