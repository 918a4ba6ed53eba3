"""What researchers' own kernels hold, and the ways in which they change them afterwards."""

import functools
import json
import math
import threading
import types
from collections import OrderedDict, deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import cntk_lib as ck

X = ck.data.uniform_cube(6, 4)


class Holding(ck.Kernel):
    def __init__(self, held):
        self.held = held

    @functools.cached_property
    def gain(self):
        return 2

    def evaluate(self, x, y):
        return self.gain * x @ y.T


@dataclass(slots=True)
class Slotted(ck.Kernel):
    degree: int

    def evaluate(self, x, y):
        return (1 + x @ y.T) ** self.degree


def network(frozen=False, normed=False, seed=0):
    module = ck.Network(ck.Dense(), ck.Erf(), ck.Dense()).module((4,), 3, seed)
    module[0].requires_grad_(not frozen)
    if normed:
        nn.utils.parametrizations.weight_norm(module[0])
    return ck.EmpiricalNTK(module)


def from_a_module(k):
    helpers = types.ModuleType("helpers")
    helpers.__file__, helpers.GAIN = "helpers.py", k
    return eval("lambda: helpers.GAIN", {"helpers": helpers})


LAYERS = [("first", nn.Tanh()), ("second", nn.ELU())]
HELD = {
    "slots": Slotted,
    "frozen layer": lambda k: network(frozen=k == 1),
    "order of layers": lambda k: nn.Sequential(OrderedDict(LAYERS[:: (-1) ** k])),
    "cached function": lambda k: functools.cache(lambda: k),
    "own module": from_a_module,
    "keys": lambda k: {[1, "1"][k - 1]: 0},
    "series": lambda k: pd.Series([float(k)]),
    "path": lambda k: Path(str(k)),
    "deque": lambda k: deque([k]),
    "partial": lambda k: functools.partial(torch.pow, exponent=k),
    "method": lambda k: torch.full((1,), k).mul,
    "numpy function": lambda k: [np.linalg.norm, np.mean][k - 1],
    "bfloat16": lambda k: torch.full((1,), k, dtype=torch.bfloat16),
    "sparse": lambda k: torch.eye(k).to_sparse(),
    "complex": np.complex128,
}


@pytest.mark.parametrize("make", HELD.values(), ids=HELD)
def test_a_description_sees_what_a_kernel_holds(make):
    used, same, other = (Holding(make(k)) for k in (1, 1, 2))
    used(X)
    assert used == same != other
    assert json.dumps(used.describe()) == json.dumps(same.describe())


def test_a_module_that_cannot_be_pickled_can_be_described():
    assert network(normed=True).describe() != network(normed=True, seed=1).describe()


@pytest.mark.parametrize("make", [threading.Lock, lambda: np.random.default_rng(0)])
def test_hidden_state_is_refused_but_can_be_compared(make):
    kernel = Holding(make())
    assert kernel == kernel != Holding(make())
    with pytest.raises(TypeError, match="no telling"):
        kernel.describe()


def test_an_optimiser_sees_both_of_two_like_modules():
    class Learnt(ck.Kernel, nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(()))

    assert len(list(nn.ModuleList([Learnt(), Learnt()]).parameters())) == 2


def test_set_params_changes_what_it_names_and_nothing_else():
    class Forgetful(ck.Kernel):
        def __init__(self, degree=2, gain=1):
            self._degree, self.gain = degree, gain

    assert Slotted(2).set_params(degree=3).degree == 3
    with pytest.raises(ValueError, match="would lose its degree"):
        Forgetful(5).set_params(gain=2)
    with pytest.raises(TypeError, match="first must be a Kernel"):
        (ck.Laplace() + ck.Gaussian()).set_params(first=3)


def test_a_search_may_swap_the_group_or_the_kernel_of_an_average():
    base, group = ck.Laplace() + ck.ReluNTK(), ck.Reflections()
    kernel = ck.Laplace().averaged(ck.Shifts())
    torch.testing.assert_close(kernel.set_params(base=base)(X), base.averaged(ck.Shifts())(X))
    torch.testing.assert_close(kernel.set_params(group=group)(X), base.averaged(group)(X))


def test_an_average_notices_that_its_kernel_has_lost_its_symmetry():
    part = ck.Laplace()
    product = part * ck.Gaussian()
    part.bandwidth = [1, 2, 3, 4]
    for kernel in part, product:
        double_sum = ck.kernel(kernel).averaged(ck.Shifts())
        torch.testing.assert_close(kernel.averaged(ck.Shifts())(X), double_sum(X))


def test_an_outlier_costs_the_other_points_no_digits():
    gram = ck.Laplace([1, 1])([[1e14, 0], [1e-3, 0], [2e-3, 0]])
    assert gram[1, 2] == pytest.approx(math.exp(-1e-3), 1e-12)


@pytest.mark.parametrize("method", ["__call__", "diag"])
def test_a_power_that_overflows_says_so(method):
    with pytest.raises(ValueError, match=r"overflows torch\.float32 in row 0"):
        getattr(ck.ReluNTK() ** 8, method)(torch.full((2, 784), 255.0))
