"""Learning curves on Gaussian random fields (thesis section 3.2)."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from cntk_lib.core import memory
from cntk_lib.core.inputs import Device, as_device, as_sizes, non_negative, whole
from cntk_lib.curve import Curve
from cntk_lib.data import generator, sample_fields, uniform_cube
from cntk_lib.kernels.base import Kernel, as_kernel
from cntk_lib.learn.curves import repeated
from cntk_lib.linalg.solvers import Cholesky

_TRAIN, _TEST, _FIELDS = range(3)  # independent random streams of a repeat


@torch.no_grad()
def teacher_student_curve(
    teacher: Kernel,
    student: Kernel,
    dim: int | Sequence[int],
    sizes: Iterable[int],
    repeats: int = 4,
    seed: int = 0,
    test_size: int = 1000,
    fields: int | None = None,
    ridge: float = 0.0,
    noise: float = 0.0,
    device: Device = None,
) -> Curve:
    """The error of regression with ``student`` on Gaussian fields of covariance ``teacher``.

    Each repeat draws nested training sets and ``test_size`` test points, uniform in
    [−½, ½]^dim; ``dim`` may be a shape. Curves with one seed share their points.

    By default the average over fields is exact: with a = K_S⁻¹k_S(x), the expected squared error
    at x is K_T(x, x) − 2aᵀk_T(x) + aᵀK_T·a. ``fields=k`` samples k fields for each repeat
    instead, as the thesis does. ``noise`` is a variance added to the training labels only.

    >>> from cntk_lib import Laplace
    >>> curve = teacher_student_curve(Laplace(), Laplace(), dim=1, sizes=[50, 100, 200, 400])
    >>> round(curve.exponent().value)
    1
    """
    teacher, student = as_kernel(teacher, "teacher"), as_kernel(student, "student")
    sizes, repeats = as_sizes(sizes), whole(repeats, "repeats")
    ridge, noise = non_negative(ridge, "ridge"), non_negative(noise, "noise")
    largest, test_size = sizes[-1], whole(test_size, "test_size")
    fields = None if fields is None else whole(fields, "fields")
    device = as_device(device)
    points = largest + test_size
    memory.require(
        8 * (4 * points * (points + fields) if fields else largest * (4 * largest + 6 * test_size)),
        device,
        f"A curve up to {largest:,} points",
        "Lower sizes or test_size.",
    )

    def measure(repeat: int) -> tuple[list[float], str | None]:
        setting = (dim, sizes, test_size, seed, repeat, device)
        return one_repeat(teacher, student, *setting, fields, ridge, noise)

    return repeated(measure, sizes, repeats)


def one_repeat(
    teacher: Kernel,
    student: Kernel,
    dim: int | Sequence[int],
    sizes: list[int],
    test_size: int,
    seed: int,
    repeat: int,
    device: torch.device,
    fields: int | None = None,
    ridge: float = 0.0,
    noise: float = 0.0,
) -> tuple[list[float], str | None]:
    """The errors of one repeat, and why its Gram matrix was singular if it was."""
    largest = sizes[-1]
    train = uniform_cube(largest, dim, generator(seed, repeat, _TRAIN)).to(device)
    test = uniform_cube(test_size, dim, generator(seed, repeat, _TEST)).to(device)
    solver, cross = Cholesky(student(train), ridge), student(train, test)
    errors: Iterator[Tensor]
    if fields:
        rng = generator(seed, repeat, _FIELDS)
        values = sample_fields(teacher, torch.cat([train, test]), fields, rng)
        label_noise = torch.from_numpy(rng.normal(0, noise**0.5, (largest, fields))).to(device)
        errors = (
            (cross[: len(dual)].T @ dual - values[largest:]).square()
            for dual in solver.solve(values[:largest] + label_noise, sizes)
        )
    elif teacher is student and not ridge and not noise:
        variance = teacher.diag(test)  # the last two terms merge: aᵀK·a = aᵀk
        errors = (variance - explained for explained in solver.explained(cross, sizes))
    else:
        errors = _expected_errors(teacher, train, test, solver.solve(cross, sizes), noise)
    # Rounding can leave a perfect student a hair below zero.
    return [max(0.0, float(error.mean())) for error in errors], solver.defect


def _expected_errors(
    teacher: Kernel, train: Tensor, test: Tensor, weights: Iterator[Tensor], noise: float
) -> Iterator[Tensor]:
    gram, cross, variance = teacher(train), teacher(train, test), teacher.diag(test)
    gram.diagonal().add_(noise)
    for a in weights:
        size = len(a)
        yield variance + (a * torch.addmm(cross[:size], gram[:size, :size], a, beta=-2)).sum(0)
