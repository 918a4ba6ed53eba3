"""Training an infinitely wide network, in closed form."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cntk_lib.core import memory
from cntk_lib.core.inputs import (
    ArrayLike,
    Device,
    as_device,
    as_new_points,
    as_training_set,
)
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.hierarchical import Hierarchical, HierarchicalKernel
from cntk_lib.linalg.factors import covariance_root, eigen, warn_if_singular
from cntk_lib.linalg.solvers import Cholesky
from cntk_lib.nets import Network
from cntk_lib.nets.kernel import NetworkKernel


@dataclass(frozen=True, eq=False)
class Flow:
    """The Gaussian law of the trained network at the test points, over its initialisations."""

    #: (m,) or (m, outputs) like the labels, after an axis of times if several were given.
    mean: Tensor
    _covariance: Callable[[], Tensor] = field(repr=False)

    @cached_property
    def covariance(self) -> Tensor:
        """(m, m) or (times, m, m), the same for every output. It is computed on first use."""
        return self._covariance()


@torch.no_grad()
@memory.guarded()
def gradient_flow(
    net: Network | Hierarchical | Kernel,
    x: ArrayLike,
    y: ArrayLike,
    x_test: ArrayLike,
    time: ArrayLike = math.inf,
    device: Device = None,
) -> Flow:
    """f_t = f₀ + Θ(·, x) Θ⁻¹ (1 − exp(−tΘ/n)) (y − f₀(x)): gradient flow on Σ(f − y)²/2n.

    Θ is the tangent kernel of ``net`` on the points x (n, ...), the labels y are (n,) or
    (n, outputs), and f₀ is Gaussian with the covariance ``net.nngp``. The result has the float64
    ``.mean`` and ``.covariance`` of f_t at ``x_test`` (m, ...), on the device of those points.

    ``net.nngp`` in place of the network trains the last layer alone: it is both Θ and the
    covariance of f₀, and training ends at the posterior of the Gaussian process. Any other kernel
    stands for Θ with f₀ = 0, so nothing is random and the covariance is zero. For the deviation of
    a Gaussian process with that kernel, use ``KernelRidge(kernel).predict(x, return_std=True)``.

    ``time`` may be infinite, or a list of times, which share one eigendecomposition. If Θ is
    singular, the end of training is the least-squares solution, with a `SingularGramWarning`.
    The work is done on ``device``, by default CUDA when there is one.

    >>> from cntk_lib import Laplace
    >>> flow = gradient_flow(Laplace(), [[0.0]], [1.0], [[0.0]], time=[0, 1, math.inf])
    >>> flow.mean.round(decimals=3).tolist()
    [[0.0], [0.632], [1.0]]
    """
    if not isinstance(net, Network | Hierarchical | Kernel):
        raise TypeError(
            f"net must be a Network, a Hierarchical or a Kernel, not {type(net).__name__}; "
            "EmpiricalNTK(module) is the kernel of a torch module"
        )
    ntk, nngp = (net, None) if isinstance(net, Kernel) else (net.ntk, net.nngp)
    if isinstance(net, NetworkKernel | HierarchicalKernel) and not net.ntk:
        nngp = net
    times = _as_times(time)
    x, y = as_training_set(x, y, as_device(device))
    x_test = as_new_points(x_test, x.shape[1:], "x_test")
    n, m, home = len(x), len(x_test), x_test.device
    memory.require(
        8 * (5 * n * n + 4 * n * m + times.size * m * y[0].numel()),
        x.device,
        f"Gradient flow on {n:,} points",
    )
    points = torch.cat([x, x_test.to(x.device)])  # a copy, which the covariance may read later
    x, x_test = points[:n], points[n:]
    cross, response = ntk(x_test, x).double(), _Response(ntk(x), times)
    means = [cross @ response(y.reshape(n, -1), t) for t in times.flat]
    warn_if_singular([response.solver.defect])

    @torch.no_grad()
    @memory.guarded()
    def covariance() -> Tensor:
        memory.require(
            8 * (4 * (n + m) ** 2 + 2 * times.size * m * m),
            x.device,
            f"The covariance of {m:,} test points",
            "Pass x_test in smaller parts.",
        )
        if nngp is None or not m:
            return cross.new_zeros((*times.shape, m, m), device=home)
        # With f₀ = Rz for white noise z, f_t − mean = Dz. Unlike the four-term formula for the
        # covariance, DDᵀ cannot round to a negative variance.
        root = covariance_root(nngp(points))
        noises = (root[n:] - response(cross.T, t).T @ root[:n] for t in times.flat)
        return torch.stack([d @ d.T for d in noises]).view(*times.shape, m, m).to(home)

    return Flow(torch.stack(means).view(*times.shape, m, *y.shape[1:]).to(home), covariance)


def _as_times(time: ArrayLike) -> np.ndarray:
    try:
        times = np.asarray(time.tolist() if isinstance(time, Tensor) else time)
    except ValueError:
        times = np.empty(0)
    if times.dtype.kind not in "iuf" or times.ndim > 1 or not times.size or not (times >= 0).all():
        raise ValueError(f"time must be zero or more, or a list of such numbers, not {time!r}")
    return times.astype(float)


class _Response:
    """Multiplies by Θ⁻¹(1 − exp(−tΘ/n)). If every time is infinite, no eigenvectors are needed."""

    def __init__(self, gram: Tensor, times: np.ndarray) -> None:
        self.n, self.solver = len(gram), Cholesky(gram)
        if np.isinf(times).all():
            return
        modes = eigen(gram).semi_definite()
        # Nothing moves along a null direction, but a long time would amplify its rounding error.
        moving = modes.values > modes.floor
        self.values, self.vectors = modes.values[moving, None], modes.vectors[:, moving]

    def __call__(self, right: Tensor, time: float) -> Tensor:
        if math.isinf(time):
            return next(self.solver.solve(right, [self.n]))
        learnt = -torch.expm1(self.values * float(-time / self.n))
        return self.vectors @ (learnt / self.values * (self.vectors.T @ right))
