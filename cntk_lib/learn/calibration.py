"""Turn a classifier's scores into probabilities."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor


def calibration(scores: Tensor, members: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The slope () and offsets (classes,) for which softmax(slope·scores + offsets) is likeliest.

    ``scores`` (n, classes) must come from fits that have not seen their rows, and ``members``
    holds each row's share in each class. As in Platt's method, a class of m rows is believed only
    to (m + 1)/(m + 2), which keeps the slope finite when no row is wrong.
    """
    values, truth, shares = (each.cpu().numpy() for each in (scores, members, weights))
    shares, classes = shares[:, None] / shares.mean(), truth.shape[1]
    doubt = truth @ (1 / ((shares * truth).sum(0) + 2))[:, None]
    targets = shares * (truth * (1 - doubt) + (1 - truth) * doubt / (classes - 1))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope, offsets = parameters[0], parameters[1:]
        logs = log_softmax(slope * values + offsets, axis=1)
        excess = shares * np.exp(logs) - targets
        # A wide prior fixes the offsets' sum, which changes no probability.
        value = offsets @ offsets / 20 - (targets * logs).sum()
        return value, np.r_[(excess * values).sum(), excess.sum(0) + offsets / 10]

    # On a handful of rows, the scores may seem to point the wrong way. They are never reversed.
    bounds = [(1, None)] + [(None, None)] * classes
    start, options = np.r_[2.0, np.zeros(classes)], {"ftol": 1e-14, "gtol": 1e-9}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return torch.tensor(found[0]), torch.from_numpy(found[1:])
