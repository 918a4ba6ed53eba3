"""Past the thesis: exact ridgeless regression on all 60,000 training digits.

There is one nested sequence of training sets. The rows of each curve are groups of test digits,
so its error bars show the noise of the test set alone.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve
from cntk_lib.data import load_mnist, translated_mnist
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.base import Kernel
from cntk_lib.linalg.factors import warn_if_singular
from cntk_lib.linalg.gram import double_matmul
from cntk_lib.linalg.in_place import InPlace
from cntk_lib.studies import mnist_regression, pool, tasks
from cntk_lib.studies.study import ByScale, Study, doublings, scales


def plan(
    sizes: list[int], groups: int, group_size: int, bandwidth: float, max_shift: int, seed: int
) -> list[Task]:
    sizes = as_sizes(sizes)
    n, test_size = sizes[-1], whole(groups, "groups") * whole(group_size, "group_size")
    x, y, x_test, y_test = _digits(n, test_size, max_shift, seed)
    points, planned = tasks.data(x), []
    for name, kernel in pool.both_kernels(bandwidth).items():
        arguments = {"strips": pool.strips(kernel, x), "y": y, "sizes": sizes}
        duals = Task(_solve, arguments, n**3 / 3, InPlace.bytes(n) + 3 * x.nbytes)
        shared = {"name": name, "kernel": kernel, "x": points, "duals": duals, "sizes": sizes}
        flops = n * group_size * pool.entry_flops(kernel, x)
        for images, labels in zip(x_test.split(group_size), y_test.split(group_size), strict=True):
            planned.append(Task(_test, {"x_test": images, "y_test": labels, **shared}, flops))
    return planned


def _digits(n: int, test_size: int, max_shift: int, seed: int) -> tuple[Tensor, ...]:
    """Test digits come from MNIST's test set only when no training digits are to spare."""
    if n + test_size <= len(load_mnist(part="train")[1]):
        x, y = translated_mnist(n + test_size, max_shift=max_shift, seed=seed, part="train")
        return x[:n], y[:n], x[n:], y[n:]
    return (
        *translated_mnist(n, max_shift=max_shift, seed=seed, part="train"),
        *translated_mnist(test_size, max_shift=max_shift, seed=seed, part="test"),
    )


def _solve(strips: Iterable[Tensor], y: Tensor, sizes: list[int], device: torch.device) -> Tensor:
    """Column k holds the dual coefficients for ``sizes[k]`` digits, and zeros below them."""
    solver = InPlace(strips, len(y))
    warn_if_singular([solver.defect])
    return pad_sequence([dual[:, 0] for dual in solver.solve(y[:, None], sizes)])


def _test(
    name: str,
    kernel: Kernel,
    x: Tensor,
    duals: Tensor,
    sizes: list[int],
    x_test: Tensor,
    y_test: Tensor,
    device: torch.device,
) -> dict[str, Curve]:
    predictions = double_matmul(kernel(x_test, x), duals)
    return {
        name: Curve(sizes, (predictions - y_test[:, None]).square().mean(0)),
        f"{name}, misclassified": Curve(
            sizes, (predictions * y_test[:, None] <= 0).double().mean(0)
        ),
    }


SUMMARY = "Kernel regression on all 60,000 training digits, factorised in place"
SCALES = scales(
    sizes=ByScale(
        quick=doublings(125, 4000), full=[round(60000 / 2 ** (k / 2)) for k in range(18, -1, -1)]
    ),
    groups=ByScale(quick=5, full=10),
    group_size=ByScale(quick=200, full=500),
    bandwidth=10.0,
    max_shift=4,
)
STUDY = Study(SUMMARY, SCALES, plan, mnist_regression.report, mnist_regression.draw)
