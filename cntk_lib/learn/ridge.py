"""Kernel ridge regression."""

from typing import Any, Self

import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from cntk_lib.core.inputs import (
    ArrayLike,
    Device,
    as_device,
    as_training_set,
    home_of,
    non_negative,
)
from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import spans
from cntk_lib.kernels.base import Kernel
from cntk_lib.learn.estimator import KernelEstimator, Regressor, like, under_policy
from cntk_lib.linalg.factors import eigen, warn_if_singular
from cntk_lib.linalg.gram import STRIP_HEIGHT, OnDemand, double_matmul
from cntk_lib.linalg.solvers import Cholesky, solver_for


class KernelRidge(Regressor, KernelEstimator):
    """f(x) = k(x)ᵀ(K + n·ridge·I)⁻¹y, which minimises mean((f − y)²) + ridge·‖f‖².

    At ``ridge=0`` this is the interpolant of least norm (thesis eq. 2.22). If K is singular it is
    the least-squares solution, with a `SingularGramWarning`. The work is done on ``device``,
    by default CUDA when there is one. After `fit`, ``dual_coef_`` holds (K + n·ridge·I)⁻¹y,
    on the device that x was on.

    This is a scikit-learn estimator. The default kernel is `Laplace` at the `median_distance` of
    the training points; ``kernel_`` is the one that was used.

    With ``intercept``, the labels' mean is taken off before the fit and added to the predictions;
    ``intercept_`` holds it. By default that is done only if no kernel is given, so that with a
    kernel this is exactly the formula above, which an infinitely wide network computes.

    When the Gram matrix and its factor do not both fit in memory, only the lower triangle is
    built, and factorised in place: 4n² bytes. That way gives no gradients. A ``policy``
    does what `using` does, and goes with the estimator to other processes.

    >>> from cntk_lib import Laplace
    >>> model = KernelRidge(Laplace()).fit([[0.0], [1.0]], [1.0, -1.0])
    >>> model.predict([[0.0], [0.25]]).round(3).tolist()
    [1.0, 0.485]
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        ridge: float = 0.0,
        device: Device = None,
        intercept: bool | None = None,
        policy: Policy | None = None,
    ) -> None:
        self.kernel, self.ridge, self.device, self.intercept = kernel, ridge, device, intercept
        self.policy = policy

    @under_policy
    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Learn the labels y, (n,) or (n, outputs), of the points x (n, ...)."""
        ridge, home = non_negative(self.ridge, "ridge"), home_of(x)
        if self.intercept not in (None, True, False):
            raise ValueError(f"intercept must be True, False or None, not {self.intercept!r}")
        x, kernel = self._training_points(x, y)
        x, y = as_training_set(x, y, x.device)
        centred = self.kernel is None if self.intercept is None else self.intercept
        mean = y.mean(0) if centred else y.new_zeros(y.shape[1:])
        dual = dual_coefficients(kernel, x, (y - mean).reshape(len(y), -1), ridge)
        self.kernel_, self.ridge_, self.x_fit_ = kernel, ridge, x.to(home, copy=True)
        self.dual_coef_, self.intercept_ = dual.reshape(y.shape).to(home), mean.to(home)
        return self

    @under_policy
    def predict(self, x: ArrayLike, return_std: bool = False) -> Any:
        """The float64 predictions, (m,) or (m, outputs): a tensor if x is one, else an array.

        ``return_std`` adds √(k(x, x) − k(x)ᵀ(K + n·ridge·I)⁻¹k(x)), in the same shape. That is the
        deviation of f for a Gaussian process with the covariance k, whose labels have noise of
        variance n·ridge. It is in the kernel's units, whatever the labels' are; `KernelRegressor`
        fits the amplitude too. It costs one more factorisation, and has no gradients.
        """
        check_is_fitted(self)
        sums = self._kernel_sum(x, self.kernel_, self.x_fit_, self.dual_coef_)
        mean = sums + self.intercept_.to(sums.device)
        if not return_std:
            return like(x, mean)
        points, centres = self._new_points(x, self.x_fit_), self.x_fit_.to(as_device(self.device))
        deviation = variances(self.kernel_, centres, points, self.ridge_).sqrt().to(mean.device)
        deviation = deviation.view(-1, *[1] * (mean.ndim - 1)).expand_as(mean).contiguous()
        return like(x, mean), like(x, deviation)


def dual_coefficients(
    kernel: Kernel, x: Tensor, y: Tensor, ridge: float, weights: Tensor | None = None
) -> Tensor:
    """(K + n·ridge·W⁻¹)⁻¹y for labels (n, outputs), where W holds the weights, of mean 1."""
    roots = None if weights is None else weights.sqrt()
    solver, scale = solver_for(OnDemand(kernel, x, roots), ridge), _column(roots)
    (dual,) = solver.solve(scale * y, [len(x)])
    warn_if_singular([solver.defect])
    return scale * dual


@torch.no_grad()
def variances(
    kernel: Kernel, x: Tensor, new: Tensor, ridge: float, weights: Tensor | None = None
) -> Tensor:
    """k(z, z) − k(z)ᵀ(K + n·ridge·W⁻¹)⁻¹k(z) for each new point z, on the device of x."""
    roots = None if weights is None else weights.sqrt()
    solver = solver_for(OnDemand(kernel, x, roots), ridge)
    out = new.new_empty(len(new), dtype=torch.float64, device=x.device)
    for rows in spans(len(new), STRIP_HEIGHT // 4):
        points = new[rows].to(x.device)
        (explained,) = solver.explained(kernel(x, points) * _column(roots), [len(x)])
        out[rows] = kernel.diag(points) - explained
    return out.clamp_(min=0)


@torch.no_grad()
def projected_coefficients(
    kernel: Kernel, x: Tensor, y: Tensor, ridge: float, weights: Tensor, centres: Tensor
) -> Tensor:
    """The best fit to all of x among the sums of kernels on m centres: Nyström's method.

    It takes time n·m² and memory m², where the exact fit takes n³ and n².
    """
    modes = eigen(kernel(centres))
    kept = modes.values > modes.floor
    basis = modes.vectors[:, kept] * modes.values[kept].rsqrt()
    normal, right = basis.new_zeros((basis.shape[1],) * 2), y.new_zeros(basis.shape[1], y.shape[1])
    for rows in spans(len(x), STRIP_HEIGHT):
        roots = weights[rows, None].sqrt()
        features = roots * double_matmul(kernel(x[rows], centres), basis)
        normal.addmm_(features.T, features)
        right.addmm_(features.T, roots * y[rows])
    (solution,) = Cholesky(normal, ridge * len(x) / len(normal)).solve(right, [len(normal)])
    return basis @ solution


def _column(roots: Tensor | None) -> Tensor | float:
    return 1.0 if roots is None else roots[:, None]
