"""Kernel ridge regression."""

from typing import Any, Self

import torch
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from torch import Tensor

from cntk_lib.compute import memory
from cntk_lib.compute.factorise import NestedSolver, warn_if_singular
from cntk_lib.compute.inputs import ArrayLike, Device, as_training_set, home_of, non_negative
from cntk_lib.compute.tiles import spans
from cntk_lib.compute.triangle import STRIP_HEIGHT, Triangle, triangle_bytes
from cntk_lib.kernels.base import Kernel
from cntk_lib.learn.estimator import KernelEstimator, like, on_cpu


class KernelRidge(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """f(x) = k(x)ᵀ(K + n·ridge·I)⁻¹y, which minimises mean((f − y)²) + ridge·‖f‖².

    At ``ridge=0`` this is the interpolant of least norm (thesis eq. 2.22). If K is singular it is
    the least-squares solution, with a `SingularGramWarning`. The work is done on ``device``,
    by default CUDA when there is one. After `fit`, ``dual_coef_`` holds (K + n·ridge·I)⁻¹y,
    on the device that x was on.

    This is a scikit-learn estimator. The default kernel is `Laplace` at the `median_distance` of
    the training points; ``kernel_`` is the one that was used.

    When the Gram matrix and its factor do not both fit in memory, only the lower triangle is
    built, and factorised in place: 4n² bytes. That way gives no gradients, and needs a K that is
    not singular.

    >>> from cntk_lib import Laplace
    >>> model = KernelRidge(Laplace()).fit([[0.0], [1.0]], [1.0, -1.0])
    >>> model.predict([[0.0], [0.25]]).round(3).tolist()
    [1.0, 0.485]
    """

    def __init__(
        self, kernel: Kernel | None = None, ridge: float = 0.0, device: Device = None
    ) -> None:
        self.kernel, self.ridge, self.device = kernel, ridge, device

    @memory.guarded()
    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Learn the labels y, (n,) or (n, outputs), of the points x (n, ...)."""
        ridge, home = non_negative(self.ridge, "ridge"), home_of(x)
        x, kernel = self._training_points(x, y)
        x, y = as_training_set(x, y, x.device)
        n, labels = len(x), y.reshape(len(y), -1)
        if solver_bytes(n, x.dtype, ridge) < 0.8 * memory.free_bytes(x.device):
            solver = NestedSolver(kernel(x), ridge)
            (coefficients,) = solver.solve(labels, [n])
            warn_if_singular([solver.defect], stacklevel=4)
        else:
            memory.require(
                triangle_bytes(n) + 3 * x.nbytes,
                x.device,
                f"Regression on {n:,} points",
                "Use fewer points: the memory grows as their square.",
            )
            with torch.no_grad():
                strips = (lower_strip(kernel, x, rows) for rows in spans(n, STRIP_HEIGHT))
                coefficients = Triangle(strips, n, ridge).solve(labels, [n])
        self.kernel_, self.x_fit_ = kernel, x.to(home, copy=True)
        self.dual_coef_ = coefficients.reshape(y.shape).to(home)
        return self

    def predict(self, x: ArrayLike) -> Any:
        """The float64 predictions, (m,) or (m, outputs): a tensor if x is one, else an array."""
        self._require_fit()
        return like(x, self._kernel_sum(x, self.kernel_, self.x_fit_, self.dual_coef_))

    def score(self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> float:
        """R²: one minus the mean squared error over the variance of y."""
        return r2_score(on_cpu(y), on_cpu(self.predict(x)), sample_weight=on_cpu(sample_weight))


def lower_strip(kernel: Kernel, x: Tensor, rows: slice) -> Tensor:
    """These rows of the Gram matrix, up to the end of their square on the diagonal."""
    # One call, though the square is symmetric: alone it would get another centre, and leave a seam.
    return kernel(x[rows], x[: rows.stop]) if rows.start else kernel(x[rows])


def solver_bytes(n: int, dtype: torch.dtype, ridge: float) -> int:
    """The memory of an n×n Gram matrix, its factor, and the float64 copy between them if any."""
    copied = dtype != torch.float64 or ridge > 0
    return n * n * (dtype.itemsize + 8 + 8 * copied)
