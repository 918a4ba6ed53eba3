"""Gram matrices of every kind, frozen from this library's own torch and fused paths.

They guard a change of structure, which must not change a value. Other tests check that the values
are right. To freeze a new kernel's, run this file with ``python -m``.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

import cntk_lib as ck

FROZEN = Path(__file__).with_name("frozen.npz")
CONV, SAME = ck.Conv((3, 3), bias_std=0.1), ck.Conv((2, 3), "same", 1.4, 0.2)
RELU, POOL, MEAN, DENSE = ck.Relu(), ck.AvgPool((2, 2)), ck.GlobalAvgPool(), ck.Dense(1.3, 0.3)
NETWORKS = {
    "linear": [DENSE],
    "one hidden layer": [DENSE, RELU, DENSE],
    "whole filter": [ck.Conv((6, 6), bias_std=0.1), RELU, MEAN, DENSE],
    "mlp": [ck.Flatten(), DENSE, RELU, DENSE, ck.Erf(), DENSE, DENSE],
    "tanh": [DENSE, ck.Activation(torch.tanh), DENSE],
    "flattened": [CONV, RELU, SAME, RELU, ck.Flatten(), DENSE],
    "pooled": [SAME, RELU, SAME, RELU, POOL, SAME, RELU, MEAN, DENSE, RELU, DENSE],
    "pooled first": [POOL, CONV, POOL, ck.Erf(), MEAN, DENSE],
}
KERNELS = {
    "Laplace": ck.Laplace(3.0),
    "shifts": ck.ReluNTK(0.5).averaged(ck.Shifts(2)),
    "turns": ck.Gaussian(3.0).averaged(ck.Shifts(2) * ck.QuarterTurns()),
    "window": ck.Laplace(3.0).averaged(ck.ShiftWindow(1, dims=2)),
    "local": (2 * ck.Laplace() + ck.ReluNTK()).local((3, 3), 2),
    "convolutional": (2 * ck.Laplace() + ck.ReluNTK()).convolutional((2, 2)),
    "hierarchical": ck.Hierarchical([(3, 3), (2, 2)], bias_std=0.1).ntk,
    "own": ck.kernel(lambda x, y: (1 + x.flatten(1) @ y.flatten(1).T) ** 2).local(2),
    **{f"{name}, ntk": ck.Network(*layers).ntk for name, layers in NETWORKS.items()},
    **{f"{name}, nngp": ck.Network(*NETWORKS[name]).nngp for name in ("whole filter", "pooled")},
}
X = ck.data.uniform_cube(7, (2, 6, 6)) - 0.4


def values(name, fused):
    return torch.cat([KERNELS[name](X, fused=fused), KERNELS[name].diag(X)[None]]).numpy()


def outputs(name):
    return ck.Network(*NETWORKS[name]).module((2, 6, 6), 5, seed=1, outputs=2)(X).detach().numpy()


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_a_gram_matrix(name, fused):
    # An equal pair's angle is rounded to zero, or else to 1e-8, after a pooling.
    tolerance = 1e-7 if "pooled" in name else 1e-10
    np.testing.assert_allclose(values(name, fused), np.load(FROZEN)[f"{name}, {fused}"], tolerance)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_seed_gives_the_same_finite_network(name):
    np.testing.assert_allclose(outputs(name), np.load(FROZEN)[name], 1e-10)


if __name__ == "__main__":
    grams = {f"{name}, {fused}": values(name, fused) for name in KERNELS for fused in (False, True)}
    older = dict(np.load(FROZEN)) if FROZEN.exists() else {}
    np.savez_compressed(FROZEN, **grams | {name: outputs(name) for name in NETWORKS} | older)
