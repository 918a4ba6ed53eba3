"""A program that works without a GPU gives the same with one, in the same types and places."""

import doctest
import functools
import importlib
import inspect
import pkgutil
import re

import numpy as np
import pytest
import torch

import cntk_lib as ck
from cntk_lib.kernels import isotropic
from cntk_lib.learn import ridge
from tests.gpu import programs
from tests.gpu.pretend import any_gpu, no_gpu, pretend_gpu

INPUTS = {"arrays": np.array, "tensors": torch.tensor, "gpu": lambda x: torch.tensor(x).cuda()}
MODULES = [each.name for each in pkgutil.walk_packages(ck.__path__, "cntk_lib.")]


@functools.cache
def without_a_gpu(program, given):
    with no_gpu():
        return list(program(given))


def check(program, inputs, gpu=any_gpu):
    expected = without_a_gpu(program, np.array if inputs == "arrays" else torch.tensor)
    assert expected
    with gpu() as pretend:
        for found, wanted in zip(program(INPUTS[inputs]), expected, strict=True):
            assert type(found) is type(wanted)
            if torch.is_tensor(found):
                assert found.is_cuda == (inputs == "gpu"), "a result is on the wrong device"
                found, wanted = found.detach().cpu().numpy(), wanted.detach().numpy()
            found, wanted = np.asarray(found), np.asarray(wanted)
            assert found.dtype == wanted.dtype
            if found.dtype.kind != "f":
                np.testing.assert_array_equal(found, wanted)
                continue
            # The stated accuracy of a network's kernel, which is the least accurate kind.
            tolerance = 1e-3 if found.dtype == np.float32 else 1e-7
            np.testing.assert_allclose(found, wanted, 0, tolerance * np.abs(wanted).max())
    if pretend and program in programs.LIBRARY:
        # Users' code may retreat to the CPU. That must not hide a mix-up of our own.
        assert not pretend.refusals
        assert pretend.operations or (program is programs.figures and inputs != "gpu")


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("program", programs.LIBRARY + programs.READERS_OWN)
def test_a_program(program, inputs):
    check(program, inputs)


def test_the_programs_use_every_public_name():
    only_returned = {"Assessment", "Estimate", "Kernel", "SingularGramWarning", "SlowPathWarning"}
    used = set(re.findall(r"\bck\.(\w+)", inspect.getsource(programs)))
    assert set(ck.__all__) - used <= only_returned


@pytest.mark.parametrize("room", sorted({name.split(".")[1] for name in MODULES} - {"__main__"}))
def test_the_examples_in_the_docstrings(room, cuda):
    names = [name for name in MODULES if name.split(".")[1] == room]
    for name in set(names) - {"cntk_lib.backends.triton.cuda_routines"}:  # which needs Triton
        assert not doctest.testmod(importlib.import_module(name)).failed


def test_the_guard_catches_a_cpu_tensor_in_the_library(monkeypatch):
    def embed(self, x, options):
        return isotropic.Cloud(x * torch.ones(x.shape[1:]))

    monkeypatch.setattr(ck.Radial, "embed", embed)
    with pytest.raises(RuntimeError, match="same device"):
        check(programs.estimators, "arrays", pretend_gpu)


def test_the_guard_catches_a_result_left_on_the_gpu(monkeypatch):
    without_a_gpu(programs.estimators, np.array)
    monkeypatch.setattr(ridge, "home_of", lambda x: torch.device("cuda"))
    with pytest.raises(AssertionError, match="wrong device"):
        check(programs.estimators, "arrays", pretend_gpu)


def test_the_guard_catches_a_mix_up_that_the_cpu_made_good(monkeypatch):
    act = ck.Shifts.act
    monkeypatch.setattr(ck.Shifts, "act", lambda *a: act(*a) * torch.ones(1))
    with pytest.raises(AssertionError, match="same device"):
        check(programs.symmetries, "gpu", pretend_gpu)


@pytest.mark.parametrize(
    "mix_up",
    [
        lambda here, there: here + there,
        lambda here, there: here[there.long()],
        lambda here, there: here.mul_(there[0]),
        lambda here, there: there.T.flip(0) @ here,
        lambda here, there: there.__setitem__([0, 1], here),
        lambda here, there: torch.stack([here[0, 0], there[0, 0]]),
        lambda here, there: np.exp(there),
    ],
)
def test_cuda_refuses_what_the_pretend_gpu_does(cuda, mix_up):
    """On a real GPU this checks the imitation itself."""
    with pytest.raises((RuntimeError, TypeError), match="device"):
        mix_up(torch.ones(2, 2), torch.ones(2, 2, device=cuda))


def test_a_fault_of_a_users_own_still_shows(cuda):
    with pytest.raises(ZeroDivisionError):
        ck.KernelRidge(ck.kernel(lambda x, y: 1 / 0)).fit(programs.FLAT, programs.LABELS)
