"""Seeded random inputs and targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cntk_lib.core.inputs import ArrayLike, whole
from cntk_lib.kernels.base import Kernel, as_kernel
from cntk_lib.linalg.factors import covariance_root

Seed = int | np.random.Generator
STRIPE_EDGES = (-0.3, 1.18549)


def generator(seed: Seed, *stream: int) -> np.random.Generator:
    """The random numbers of a seed. Each ``stream`` is independent of the others."""
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(np.random.SeedSequence(whole(seed, "seed", 0), spawn_key=stream))


def uniform_cube(n: int, dim: int | Sequence[int], seed: Seed = 0) -> Tensor:
    """n points uniform in [−½, ½]^dim, in float64. ``dim`` may be a shape, for images.

    The first points are the same whatever n is.

    >>> uniform_cube(5, (3, 3)).shape
    torch.Size([5, 3, 3])
    """
    shape = [whole(length, "dim") for length in (dim if isinstance(dim, Sequence) else [dim])]
    return torch.from_numpy(generator(seed).uniform(-0.5, 0.5, (whole(n, "n", 0), *shape)))


def stripe(n: int, dim: int, seed: Seed = 0) -> tuple[Tensor, Tensor]:
    """n standard normal points (n, dim), labelled +1 if −0.3 < x₁ < 1.18549 and −1 otherwise.

    This is the stripe model of Paccolat et al. (2021). Its two classes are equally likely. The
    first points are the same whatever n is.

    >>> x, y = stripe(100, 5)
    >>> y[x[:, 0].abs() < 0.3].unique().tolist()
    [1.0]
    """
    x = torch.from_numpy(generator(seed).standard_normal((whole(n, "n", 0), whole(dim, "dim"))))
    low, high = STRIPE_EDGES
    return x, 2 * ((low < x[:, 0]) & (x[:, 0] < high)).double() - 1


def sample_fields(teacher: Kernel, x: ArrayLike, count: int = 1, seed: Seed = 0) -> Tensor:
    """The float64 values (n, count) at x of Gaussian fields with covariance ``teacher``."""
    covariance = as_kernel(teacher, "teacher")(x)
    draws = generator(seed).standard_normal((len(covariance), whole(count, "count")))
    return covariance_root(covariance) @ torch.from_numpy(draws).to(covariance.device)
