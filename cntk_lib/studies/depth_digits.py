"""Four priors on the digits, centred and translated: none, shifts, locality and a deep tree.

Curves are named "kernel, shift s: kind", with the kinds of `mnist_spectrum`.
"""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes
from cntk_lib.curve import Curve
from cntk_lib.data import translated_mnist
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.hierarchical import Hierarchical
from cntk_lib.linalg.solvers import Cholesky
from cntk_lib.studies import mnist_spectrum, tasks
from cntk_lib.studies.curves import exponent
from cntk_lib.studies.pool import both_kernels, gram
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, each_repeat, scales

LABELS = {
    "Laplace": "dense",
    "convolutional Laplace": "shift-averaged",
    "local": "local",
    "deep convolutional": "deep convolutional",
}
FILTERS = ((3, 3), (2, 2), (2, 2), (3, 3))  # together they span the 36×36 image
PATCH = (6, 6)  # what a node of the second layer sees


def kernels(bandwidth: float, bias_std: float) -> dict[str, Kernel]:
    plain = both_kernels(bandwidth)
    return plain | {
        "local": plain["Laplace"].local(PATCH, stride=PATCH),
        "deep convolutional": Hierarchical(FILTERS, bias_std=bias_std).ntk,
    }


def plan(
    pool: int,
    sample: int,
    spectra: int,
    sizes: list[int],
    repeats: int,
    test_size: int,
    max_shifts: list[int],
    bandwidth: float,
    bias_std: float,
    seed: int,
) -> list[Task]:
    sizes, planned = as_sizes(sizes), []
    flops = mnist_spectrum.checked_flops(pool, sample, spectra, sizes[-1], repeats, test_size)
    shared = {"sample": sample, "spectra": spectra, "sizes": sizes, "test_size": test_size}
    for shift in max_shifts:
        x, y = translated_mnist(pool, max_shift=shift, seed=seed)
        size, labels = 4 * pool**2 + Cholesky.bytes(sample, x.dtype, 0), tasks.data(y)
        for name, kernel in kernels(bandwidth, bias_std).items():
            own = {"name": f"{name}, shift {shift}", "gram": gram(kernel, x), "y": labels}
            job = Task(mnist_spectrum.measure, own | shared, flops, size)
            planned += each_repeat([job], repeats, seed=seed)
    return planned


def measured(result: Result, name: str, shift: int) -> Curve:
    return result.curves[f"{name}, shift {shift}: measured"]


def predicted(result: Result, name: str, shift: int) -> Curve:
    """The error on unseen digits, from the spectrum of a sample."""
    on_sample = result.curves[f"{name}, shift {shift}: predicted"]
    return mnist_spectrum.on_unseen_points(on_sample, result.parameters["sample"])


def report(result: Result) -> str:
    lines = []
    for shift in result.parameters["max_shifts"]:
        lines.append(f"digits moved by up to {shift} pixels")
        for name, label in LABELS.items():
            curve, theory = measured(result, name, shift), predicted(result, name, shift)
            lines.append(
                f"  {label:18} error {curve.mean[-1]:.3f} (predicted {theory.mean[-1]:.3f}) at "
                f"p = {curve.sizes[-1]}; β = {exponent(curve)}"
            )
    return "\n".join(lines)


def draw_curves(result: Result, shift: int, ax: Axes) -> None:
    for (name, label), marker in zip(LABELS.items(), "osD^", strict=True):
        colour, theory = plot.COLOURS[name], predicted(result, name, shift)
        ax.plot(theory.sizes, theory.mean, color=colour, linewidth=1)
        style = {"color": colour, "marker": marker, "linestyle": "none", "label": label}
        measured(result, name, shift).plot(ax, **style)
    ax.set(title=f"moved by up to {shift} pixels" if shift else "centred digits", ylabel="")


def draw(result: Result) -> Figure:
    shifts = result.parameters["max_shifts"]
    size = (3.7 * len(shifts), 3.8)
    figure, axes = plt.subplots(1, len(shifts), figsize=size, sharey=True, squeeze=False)
    for ax, shift in zip(axes[0], shifts, strict=True):
        draw_curves(result, shift, ax)
    axes[0, 0].set_ylabel("mean squared error")
    axes[0, -1].legend(loc="lower left")
    return figure


SUMMARY = "Dense, shift-averaged, local and deep kernels on digits, measured and predicted"
SCALES = scales(
    pool=ByScale(quick=1000, full=2600),
    sample=ByScale(quick=700, full=1600),
    spectra=2,
    sizes=ByScale(quick=doublings(16, 512), full=[*doublings(16, 1024), 1448]),
    repeats=ByScale(quick=8, full=10),
    test_size=ByScale(quick=300, full=1000),
    max_shifts=[0, 4],
    bandwidth=10.0,
    bias_std=0.1,
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
