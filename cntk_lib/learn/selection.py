"""Choose a kernel and a ridge from the training set alone."""

from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor

from cntk_lib.compute.inputs import ArrayLike, Device
from cntk_lib.kernels.base import Kernel, as_kernel
from cntk_lib.learn.labels import as_numbers
from cntk_lib.learn.risk import RidgePath, as_ridges

#: The sign that makes each criterion a thing to minimise.
CRITERIA = {"kare": 1, "leave_one_out": 1, "log_likelihood": -1}


@dataclass(frozen=True)
class Candidate:
    """A kernel at its best ridge, and the three scores of `RidgePath` there."""

    kernel: Kernel
    ridge: float
    kare: float
    leave_one_out: float
    log_likelihood: float


@dataclass(frozen=True)
class Selection:
    """The best kernel and ridge, and how the other kernels did."""

    kernel: Kernel
    ridge: float
    #: The winner's estimated squared error: KARE if that chose it, and otherwise leave-one-out.
    risk: float
    #: One `Candidate` for each kernel, best first.
    ranking: list[Candidate]


def select(
    kernels: Kernel | Iterable[Kernel],
    x: ArrayLike,
    y: ArrayLike,
    ridges: ArrayLike = None,
    criterion: str = "leave_one_out",
    device: Device = None,
    task: str | None = None,
) -> Selection:
    """The kernel and ridge with the least estimated risk, at one eigendecomposition a kernel.

    ``criterion`` is "leave_one_out", "kare" or "log_likelihood", as in `RidgePath`. Without
    ``ridges``, each kernel gets fifty that span its own eigenvalues. Copies of one example are
    held out together, so that they cannot vouch for each other.

    KARE can be too hopeful at small ridges. If the winner's ``leave_one_out`` is far above its
    ``kare``, believe the former.

    >>> import numpy as np
    >>> from cntk_lib import Gaussian, Laplace
    >>> x = np.linspace(0, 6, 40)
    >>> best = select([Laplace(), Gaussian()], x, np.sin(x))
    >>> best.kernel, best.risk < 1e-6
    (Gaussian(bandwidth=1.0), True)
    """
    criterion = as_criterion(criterion)
    listed = list(kernels) if isinstance(kernels, Iterable) else [kernels]
    if not (listed := [as_kernel(kernel, "each of kernels") for kernel in listed]):
        raise ValueError("kernels is empty")
    grid = None if ridges is None else as_ridges(ridges, "ridges").reshape(-1)
    y = as_numbers(y, task)
    ranking = [
        at_best_ridge(RidgePath(kernel, x, y, device, merge_copies=True), grid, criterion)
        for kernel in listed
    ]
    ranking.sort(key=lambda candidate: CRITERIA[criterion] * getattr(candidate, criterion))
    best = ranking[0]
    risk = best.kare if criterion == "kare" else best.leave_one_out
    return Selection(best.kernel, best.ridge, risk, ranking)


def as_criterion(criterion: str) -> str:
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {list(CRITERIA)}, not {criterion!r}")
    return criterion


def at_best_ridge(path: RidgePath, ridges: Tensor | None, criterion: str) -> Candidate:
    ridges = path.ridges if ridges is None else ridges
    losses = CRITERIA[criterion] * getattr(path, criterion)(ridges)
    ridge = float(ridges[int(losses.argmin())])
    scores = {name: float(getattr(path, name)(ridge)) for name in CRITERIA}
    return Candidate(path.kernel, ridge, **scores)
