"""A weight for each column, from the labels: automatic relevance determination."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from cntk_lib.linalg.factors import cholesky

MOST_ROWS = 600
_STEPS = 25
_LEAST_NOISE = 1e-6  # beside a diagonal of 1, so that the factorisation cannot fail


def relevance(x: Tensor, y: Tensor) -> Tensor:
    """The most probable weights (d,) of scaled columns x (n, d), given labels y (n, outputs).

    The model is a Gaussian process with the kernel (1 + r)·exp(−r), which lies between Laplace's
    and the Gaussian, where r is the weighted distance. A standard normal prior on the logarithms
    of the weights keeps them equal unless the labels say otherwise. Their mean square is 1.
    """
    rows = torch.from_numpy(np.random.default_rng(0).permutation(len(x))[:MOST_ROWS]).to(x.device)
    x, y = x[rows].double(), y[rows].double() - y[rows].double().mean(0)
    if not (y.any() and (spread := float(x.var(0, correction=0).sum().sqrt()))):
        return x.new_ones(x.shape[1])
    x, y = (x - x.mean(0)) / spread, y / y.std()

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = surprise(torch.from_numpy(logs).to(x.device), x, y)
        return float(value), slope.cpu().numpy()

    start = np.r_[np.zeros(x.shape[1] + 1), np.log(0.1)]
    bounds = [(-7, 7)] * (x.shape[1] + 1) + [(np.log(_LEAST_NOISE), 7)]
    options = {"maxfun": _STEPS, "gtol": 0.1}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    weights = torch.from_numpy(found.x[:-2]).to(x.device).exp()
    return weights / weights.square().mean().sqrt()


def surprise(logs: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """−log posterior at the best amplitude, up to a constant, and its gradient.

    ``logs`` holds the logarithms of the d weights, of a factor common to them, and of the noise.
    """
    own, noise, n = logs[:-2], logs[-1].exp(), len(x)
    z = x * (own + logs[-2]).exp()
    distance = torch.cdist(z, z).fill_diagonal_(0)
    decay = distance.neg().exp_()
    gram = distance.add_(1).mul_(decay)
    gram.diagonal().add_(noise)
    if len(factor := cholesky(gram)) < n:
        return logs.new_tensor(1e10), torch.zeros_like(logs)
    inverse = torch.cholesky_inverse(factor)
    dual = inverse @ y
    fit = (dual * y).sum()
    value = n / 2 * fit.log() + factor.diagonal().log().sum() + own.square().sum() / 2
    # The value changes by ½ Σ pull·dK, and dK/d log wⱼ = −exp(−r)·(zⱼ − z′ⱼ)².
    pull = inverse.addmm_(dual, dual.T, alpha=-n / float(fit))
    by_noise = noise * pull.trace() / 2
    pull *= decay
    by_weight = (z * (pull @ z)).sum(0) - pull.sum(1) @ z.square()
    return value, torch.cat([by_weight + own, torch.stack([by_weight.sum(), by_noise])])
