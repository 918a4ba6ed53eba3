"""The spectrum of a group average, from that of the kernel before it.

Let no element of the group change the kernel or the law of the data. The average is then the
kernel times a projection P on the invariant functions, so it keeps each eigenvalue and loses
modes. What is left of a level is the trace of P there: the mean, over the group, of each
element's trace. That trace depends only on the element's cycles.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from cntk_lib.kernels.averaged import Averaged
from cntk_lib.kernels.base import Kernel
from cntk_lib.maths import tables
from cntk_lib.theory.spectrum import unsuited

#: For each cycle of a map, its length and the product of its signs.
Cycles = tuple[tuple[int, int], ...]


def unpack(kernel: Kernel, shape: Sequence[int], name: str) -> tuple[Kernel, np.ndarray]:
    """The kernel before averaging, and the table of its group: the identity, if it has none."""
    if not isinstance(kernel, Averaged):
        return kernel, tables.identity(shape).reshape(1, -1)
    if not kernel.group.closed:
        raise unsuited(name, "be averaged over a true group", kernel)
    return kernel.base, kernel.group.table(shape)


def mode_counts(
    trace: Callable[[Cycles], np.ndarray], student: np.ndarray, teacher: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each level: the student's modes, the teacher's, and their overlap, Tr P_S P_T.

    ``student`` and ``teacher`` are the groups' tables, and ``trace`` gives that of one element on
    each level.
    """
    products: dict[bytes, np.ndarray] = {}
    for row in teacher:
        if row.tobytes() not in products:  # or else its whole coset is there
            products.update((each.tobytes(), each) for each in tables.compose(student, row))
            tables.require(len(products), len(row), "The product of the two groups")
    cycles = {key: _cycles(row.tolist()) for key, row in products.items()}
    traces = {kind: trace(kind) for kind in set(cycles.values())}

    def mean(keys: list[bytes]) -> np.ndarray:
        kinds = Counter(cycles[key] for key in keys)
        return np.sum([count * traces[kind] for kind, count in kinds.items()], axis=0) / len(keys)

    mine, theirs = (mean([row.tobytes() for row in table]) for table in (student, teacher))
    return mine, theirs, mean(list(products))


def _cycles(row: list[int]) -> Cycles:
    found = []
    for at in range(len(row)):
        length, sign = 0, 1
        while source := row[at]:
            row[at] = 0
            at, length, sign = abs(source) - 1, length + 1, sign if source > 0 else -sign
        if length:
            found.append((length, sign))
    return tuple(sorted(found))
