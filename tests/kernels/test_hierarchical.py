"""Hierarchical kernels against a plain recursion, wide networks and `Network`."""

import itertools
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import cntk_lib as ck

CASES = [
    ([2], (8,)),
    ([2, 2], (8,)),
    ([3, 2, 2], (12,)),
    ([1, 2, 1], (3, 4)),
    ([(2, 2), (2, 2)], (4, 8)),
    ([(1, 3), (2, 1), (2, 2)], (2, 8, 6)),
]


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


def plain(net, x, y, number=float, acos=lambda c: math.acos(max(-1, min(1, c)))):
    """The textbook recursion on E[uv] for one pair of points, in any type of number."""
    windows = [size if isinstance(size, tuple) else (1, size) for size in net.filters]
    space = x.shape[-2:] if isinstance(net.filters[0], tuple) else (1, x.shape[-1])
    x, y = (np.vectorize(number, [object])(v.numpy().reshape(-1, *space)) for v in (x, y))
    gain, bias, pi = number(net.weight_std) ** 2, number(net.bias_std) ** 2, acos(number(-1))

    def root(value):
        return max(value, number(0)) ** number(0.5)

    def linear(block):
        xx, yy, xy, ntk = (gain * sum(part.ravel()) / part.size for part in block)
        return xx + bias, yy + bias, xy + bias, ntk + xy + bias

    state = np.array([x * x, y * y, x * y, x * 0])
    for h, w in windows:
        new = np.empty((4, 1, state.shape[2] // h, state.shape[3] // w), object)
        for i, j in np.ndindex(new.shape[2:]):
            xx, yy, xy, ntk = linear(state[:, :, i * h : (i + 1) * h, j * w : (j + 1) * w])
            size = root(xx * yy)
            cosine = xy / size if size else number(0)
            rest = (pi - acos(cosine)) / (2 * pi)
            sigma = size * root(1 - cosine**2) / (2 * pi) + rest * xy
            new[:, 0, i, j] = xx / 2, yy / 2, sigma, rest * ntk
        state = new
    return [float(value) for value in linear(state)[2:]]


def long_acos(cosine):
    """By halving the angle until a short series is exact."""
    cosine = max(Decimal(-1), min(Decimal(1), cosine))
    for _ in range(10):
        cosine = ((1 + cosine) / 2).sqrt()
    tangent = (1 - cosine**2).sqrt() / cosine
    return 1024 * sum((-1) ** k * tangent ** (2 * k + 1) / (2 * k + 1) for k in range(12))


@pytest.mark.parametrize(("filters", "shape"), CASES)
@pytest.mark.parametrize("bias_std", [0.0, 0.4])
def test_plain_recursion(filters, shape, bias_std):
    net = ck.Hierarchical(filters, 1.2, bias_std)
    x, y = normal(2, *shape), normal(3, *shape, seed=1)
    for left, right in (x, y), (x.abs(), y.abs()):
        expected = np.array([[plain(net, u, v) for v in right] for u in left])
        np.testing.assert_allclose(net.nngp(left, right), expected[..., 0], rtol=1e-10)
        np.testing.assert_allclose(net.ntk(left, right), expected[..., 1], rtol=1e-10)


@pytest.mark.parametrize("bias_std", [0.0, 0.3])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-13), (torch.float32, 1e-5)])
def test_equal_parallel_opposite_and_blank_patches(bias_std, dtype, tolerance):
    net, x = ck.Hierarchical([2, 2, 2], bias_std=bias_std), normal(8)
    x[:2] = 0
    half = torch.arange(8) < 4
    others = [x, 3 * x, -x, x * half, x.where(half, normal(8, seed=2)), 0 * x]
    for gap, factor in itertools.product([1e-4, 1e-8, 1e-15], [1, 3, -1]):
        others.append(factor * x + gap * normal(8, seed=1))
    x, others = x.to(dtype), torch.stack(others).to(dtype)
    with localcontext(prec=60):
        expected = [plain(net, x.double(), y.double(), Decimal, long_acos) for y in others]
    for kernel, column in zip((net.nngp, net.ntk), np.array(expected).T, strict=True):
        values = kernel(x[None], others)[0]
        assert values.dtype == dtype
        np.testing.assert_allclose(values, column, rtol=0, atol=tolerance * column[0])


def wide_network(net, x, width, seed):
    """The NTK by autograd, and the output's covariance, of one network with shared weights."""
    rng, parameters = torch.Generator().manual_seed(seed), []

    def draw(*shape):
        parameters.append(torch.randn(shape, generator=rng, requires_grad=True))
        return parameters[-1]

    convolve, signal = functional.conv2d if x.ndim == 4 else functional.conv1d, x.float()
    for size in net.filters:
        weights = draw(width, signal.shape[1], *np.atleast_1d(size))
        weights = weights * (net.weight_std / weights[0].numel() ** 0.5)
        signal = convolve(signal, weights, net.bias_std * draw(width), stride=size).relu()
    features = signal.flatten(1) * (net.weight_std / signal[0].numel() ** 0.5)
    outputs = features @ draw(features.shape[1]) + net.bias_std * draw(1)
    slopes = (torch.autograd.grad(f, parameters, retain_graph=True) for f in outputs)
    jacobian = torch.stack([torch.cat([part.flatten() for part in one]) for one in slopes])
    return torch.stack([jacobian @ jacobian.T, features @ features.T + net.bias_std**2]).detach()


@pytest.mark.parametrize(
    ("filters", "shape"), [([2, 2, 2], (1, 16)), ([(2, 2), (1, 2)], (2, 4, 4))]
)
def test_wide_random_networks(filters, shape):
    net, x = ck.Hierarchical(filters, bias_std=0.3), normal(3, *shape)
    x[1] = x[0] + 0.5 * x[1]
    samples = torch.stack([wide_network(net, x, 256, seed) for seed in range(48)]).double()
    exact, error = torch.stack([net.ntk(x), net.nngp(x)]), samples.std(0) / len(samples) ** 0.5
    assert ((samples.mean(0) - exact).abs() < 4 * error).all()
    assert (error < 0.05 * exact).all()


def test_one_patch_is_a_dense_network():
    dense, x = ck.Dense(1.3, 0.4), normal(5, 6)
    expected = ck.Network(dense, ck.Relu(), dense, ck.Relu(), dense)
    net = ck.Hierarchical([6, 1], 1.3, 0.4)
    np.testing.assert_allclose(net.ntk(x), expected.ntk(x), rtol=1e-7)
    np.testing.assert_allclose(net.nngp(x), expected.nngp(x), rtol=1e-7)


def test_one_layer_is_a_local_kernel():
    x = normal(5, 12)
    expected = sum(ck.ReluNTK()(patch) for patch in x.split(3, dim=1)) / 12
    np.testing.assert_allclose(ck.Hierarchical([3], 1.0).ntk(x), expected, rtol=1e-12)


@given(st.sampled_from(CASES), st.integers(1, 5), st.integers(1, 20_000), st.integers(0, 99))
def test_any_budget_gives_one_positive_matrix(case, n, memory, seed):
    kernel, x = ck.Hierarchical(case[0], bias_std=seed % 2).ntk, normal(n, *case[1], seed=seed)
    gram = kernel(x)
    np.testing.assert_allclose(kernel(x, x.clone(), memory=memory), gram, rtol=1e-12)
    np.testing.assert_allclose(kernel.diag(x), gram.diagonal(), rtol=1e-12)
    assert torch.linalg.eigvalsh(gram)[0] > 0


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_any_scale(scale):
    kernel, x = ck.Hierarchical([2, 2]).ntk, normal(4, 8)
    np.testing.assert_allclose(kernel(scale * x) / scale**2, kernel(x), rtol=1e-12)


@pytest.mark.parametrize("bias_std", [0.0, 0.3])
def test_gradients(bias_std):
    kernel = ck.Hierarchical([2, 2], bias_std=bias_std).ntk
    x, y = normal(2, 4).requires_grad_(), normal(2, 4, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(kernel, (x, y))
    blank = torch.tensor([[0.0, 0, 0, 0], [0, 0, 1, 2], [0, 0, -1, -2]], requires_grad=True)
    (kernel(blank).sum() + kernel.diag(blank).sum()).backward()
    assert blank.grad.isfinite().all()


def test_averaging_takes_both_sums():
    kernel, x = ck.Hierarchical([2, 2]).ntk, normal(3, 4)
    moved = [x.roll(shift, 1) for shift in range(4)]
    expected = sum(kernel(u, v) for u in moved for v in moved) / 16
    np.testing.assert_allclose(kernel.averaged(ck.Shifts())(x), expected, rtol=1e-12)


def test_description():
    net = ck.Hierarchical([[2, 3]], 1)
    assert net.ntk == ck.Hierarchical(((2, 3),), 1.0).ntk != net.nngp
    assert repr(net.nngp) == "Hierarchical(filters=((2, 3),), weight_std=1.0, bias_std=0.0).nngp"


@pytest.mark.parametrize("filters", [2, [], [0], [2.5], "22", [2, (2, 2)], [(2, 2, 2)], [()]])
def test_bad_filters(filters):
    with pytest.raises(ValueError, match="filters"):
        ck.Hierarchical(filters)


def test_other_bad_input():
    with pytest.raises(ValueError, match="weight_std"):
        ck.Hierarchical([2], weight_std=0)
    with pytest.raises(ValueError, match="bias_std"):
        ck.Hierarchical([2], bias_std=-1)
    with pytest.raises(ValueError, match=r"span \(4,\).*shape \(6,\)"):
        ck.Hierarchical([2, 2]).ntk(normal(2, 6))
    with pytest.raises(ValueError, match="last two axes"):
        ck.Hierarchical([(2, 2)]).ntk(normal(2, 4))
    with pytest.raises(ValueError, match=r"overflows torch\.float32 in row 1"):
        ck.Hierarchical([2]).ntk(torch.tensor([[1.0, 1.0], [1e30, 1.0]]))
