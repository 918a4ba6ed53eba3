"""Order and chaos: how depth changes the conditioning, training speed and test error of an NTK.

The networks are erf networks, named by the slope χ of their correlation map at 1 (below 1 is
order, above it chaos), and a critical ReLU network. They learn the parity of digits. The axis of
each curve is the depth.
"""

import math

import matplotlib.pyplot as plt
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import optimize
from torch import Tensor

from cntk_lib.core.inputs import as_sizes, positive, whole, whole_between
from cntk_lib.curve import Curve
from cntk_lib.data import translated_mnist
from cntk_lib.jobs.task import Task
from cntk_lib.learn.curves import split
from cntk_lib.linalg.factors import eigen
from cntk_lib.nets import Dense, Erf, Network, Relu
from cntk_lib.studies import tasks
from cntk_lib.studies.curves import by_name
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, scales

POOL = 5000
#: Float64 cannot resolve a larger condition number, so larger ones are reported as this.
CEILING = 1e13
#: The labels count as fitted once the training error is this share of its first value.
FITTED = 0.01
#: Numbers of steps, at which the test error is measured.
BUDGETS = {"test error": 1e4, "patient test error": 1e12}
#: The slopes that stand for the three phases in figures.
PHASES = {"order": 0.75, "critical": 1.0, "chaos": 1.5}
COLOURS = {"order": "#332288", "critical": "#999933", "chaos": "#AA4499", "ReLU": "#44AA99"}


def weight_std(slope: float, bias_std: float) -> float:
    """The s_w that gives an erf network the slope χ = 4s_w² / π√(1 + 4q).

    The variance q is the fixed point of q ← s_w² (2/π) asin(2q / (1 + 2q)) + s_b².

    >>> round(weight_std(1.0, 0.3), 3)
    1.234
    """
    slope, bias_std = positive(slope, "slope"), positive(bias_std, "bias_std")

    def surplus(q: float) -> float:
        return slope * math.sqrt(0.25 + q) * math.asin(q / (0.5 + q)) + bias_std**2 - q

    # The arcsine is below π/2, which makes the surplus negative at the upper end.
    q = optimize.brentq(surplus, 0, (2 * slope + bias_std + 1) ** 2, xtol=1e-15)
    return math.sqrt(slope * math.pi * math.sqrt(1 + 4 * q)) / 2


def network(slope: float | None, bias_std: float, depth: int) -> Network:
    """The erf network with this slope, or for None the ReLU network with s_w² = 2 and no bias."""
    if slope is None:
        dense = Dense(math.sqrt(2))
        return Network(*[dense, Relu()] * depth, dense)
    dense = Dense(weight_std(slope, bias_std), bias_std)
    return Network(*[dense, Erf()] * depth, dense)


def standardised(images: Tensor) -> Tensor:
    """Images as float64 vectors whose pixels have mean 0 and mean square 1, so on one sphere."""
    x = images.flatten(1).double()
    x = x - x.mean(1, keepdim=True)
    return x / x.square().mean(1, keepdim=True).sqrt()


def descend(gram: Tensor, y: Tensor, size: int) -> dict[str, float]:
    """Gradient descent from f = 0, whose n steps leave the residual (1 − K/λ_max)ⁿ y.

    The first ``size`` rows of ``gram`` and ``y`` are for training, and the rest for testing. The
    result has K's condition number, the steps that fit the labels, and a test error for each of
    `BUDGETS`.

    >>> descend(torch.tensor([4.0, 2.0, 1.0]).diag(), torch.ones(3), size=2)["steps"]
    3.0
    """
    spectrum, gram, y = eigen(gram[:size, :size]), gram.double(), y.double()
    values, vectors = spectrum.values.clamp(min=spectrum.values[-1] / CEILING), spectrum.vectors
    modes, cross = vectors.T @ y[:size], gram[size:, :size] @ vectors
    decay = torch.log1p(-values / values[-1])

    def too_few(steps: int) -> bool:
        return bool((modes * (steps * decay).exp()).square().sum() > FITTED * modes.square().sum())

    low, high = 0, math.ceil(-CEILING * math.log(FITTED))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if too_few(middle) else (low, middle)

    found = {"condition": float(values[-1] / values[0]), "steps": float(high)}
    for name, steps in BUDGETS.items():
        predictions = cross @ (-torch.expm1(steps * decay) / values * modes)
        found[name] = float((predictions - y[size:]).square().mean())
    return found


def plan(
    slopes: list[float],
    bias_std: float,
    depths: list[int],
    size: int,
    test_size: int,
    repeats: int,
    seed: int,
) -> list[Task]:
    size = whole_between(size, "size", 2, POOL - 1)
    n = size + whole_between(test_size, "test_size", 1, POOL - size)
    depths, bias_std = as_sizes(depths), positive(bias_std, "bias_std")
    slopes = sorted({positive(slope, "each of slopes") for slope in slopes})
    images, labels = translated_mnist(POOL, max_shift=0, seed=seed)
    shared = {"bias_std": bias_std, "depths": depths, "size": size}
    flops, planned = (1000 * n * n + 4e7) * sum(depths) + 20 * size**3 * len(depths), []
    for repeat in range(whole(repeats, "repeats")):
        rows = torch.cat(split(labels, seed, repeat, size, test_size))
        data = {"images": tasks.data(images[rows]), "labels": tasks.data(labels[rows])}
        planned += [
            Task(measure, {"slope": slope, **data, **shared}, flops, 48 * n * n)
            for slope in (*slopes, None)
        ]
    return planned


def measure(
    slope: float | None,
    images: Tensor,
    labels: Tensor,
    bias_std: float,
    depths: list[int],
    size: int,
    device: torch.device,
) -> dict[str, Curve]:
    x, y = standardised(images), labels.double()
    rows = [descend(network(slope, bias_std, depth).ntk(x), y, size) for depth in depths]
    return by_name(depths, rows, prefix=f"{_name(slope)}: ")


def _name(slope: float | None) -> str:
    return "ReLU" if slope is None else f"slope {slope:g}"


def curve(result: Result, slope: float | None, quantity: str) -> Curve:
    """One of the quantities of `descend` against the depth. The slope None is the ReLU."""
    return result.curves[f"{_name(slope)}: {quantity}"]


def report(result: Result) -> str:
    lines = [f"depth {max(result.parameters['depths'])}, p = {result.parameters['size']}"]
    for slope in (*result.parameters["slopes"], None):
        keys = ("condition", "steps", *BUDGETS)
        values = ", ".join(f"{key} {curve(result, slope, key).mean[-1]:.3g}" for key in keys)
        lines.append(f"  {_name(slope)}: {values}")
    return "\n".join(lines)


def panel(result: Result, quantity: str, ax: Axes) -> None:
    """Draw a quantity against the depth, with a colour for each of `PHASES` and for the ReLU."""
    names = {slope: name for name, slope in PHASES.items()}
    for slope in (*result.parameters["slopes"], None):
        name = "ReLU" if slope is None else names.get(slope)
        style = {"color": COLOURS[name], "label": name} if name else {"color": "0.8", "zorder": 1}
        curve(result, slope, quantity).plot(ax, **style)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="depth $L$", ylabel=quantity)
    if quantity in BUDGETS:
        ax.set(yscale="linear", ylabel="test error")
        ax.set_title(f"after $10^{{{math.log10(BUDGETS[quantity]):.0f}}}$ steps")


def draw(result: Result) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.3))
    panel(result, "steps", left)
    panel(result, "test error", right)
    left.set_ylabel("steps to fit the labels")
    left.legend()
    return figure


SUMMARY = "Conditioning, training speed and test error against depth, in order and in chaos"
SCALES = scales(
    slopes=ByScale(
        quick=list(PHASES.values()), full=[0.75, 0.8, 0.85, 0.9, 0.95, 1.0, 1.1, 1.25, 1.5]
    ),
    bias_std=0.3,
    depths=[1, 2, 4, 8, 16, 32, 48, 64],
    size=ByScale(quick=100, full=400),
    test_size=ByScale(quick=100, full=300),
    repeats=ByScale(quick=4, full=5),
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
