"""The talk's finite-size results: how far real networks are from their infinite-width limit.

Three experiments share one noisy problem, and every curve runs over widths.

- "spread …" and "drift …": how the tangent kernel varies between starts, and in training.
- "centred …": the bias and variance of wide networks that train f − f₀.
- "plain …": the same for networks that train f, from too narrow to fit the data to wide.

The data stay fixed. A repeat is one network in the first experiment, and an ensemble in the rest.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

from cntk_lib import plot
from cntk_lib.core.inputs import ArrayLike, as_sizes, as_tensor, whole
from cntk_lib.core.tiles import spans
from cntk_lib.curve import Curve
from cntk_lib.data import generator, uniform_cube
from cntk_lib.jobs.task import Task
from cntk_lib.learn.gradient_flow import gradient_flow
from cntk_lib.learn.ridge import KernelRidge
from cntk_lib.nets import Dense, Erf, Network, Relu
from cntk_lib.nets.empirical import EmpiricalNTK
from cntk_lib.nets.training import Trained, train
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, scales

DIM, NOISE_STD, TEST_SIZE = 8, 0.5, 500
ACTIVATIONS = {"erf": Erf(), "ReLU": Relu()}
_POWERS = {"spread erf": 1 / 2, "spread ReLU": 1 / 2, "drift erf": 1.0, "drift ReLU": 3 / 4}
#: The power of the width at which each curve is predicted to fall, once the width is large.
EXPONENTS = {f"{what} L={depth}": power for what, power in _POWERS.items() for depth in (1, 2)}
EXPONENTS |= {"centred variance": 1.0, "centred from own kernel": 2.0}
#: How each experiment trains. Narrow networks crawl along flat valleys, and need more momentum.
TRAINING: dict[str, dict[str, Any]] = {
    "kernel": {"steps": 40, "learning_rate": 0.25, "alpha": 1},
    "centred": {
        "steps": 1000,
        "learning_rate": 0.6,
        "momentum": 0.8,
        "alpha": 1,
        "tolerance": 1e-5,
        "check_every": 20,
    },
    "plain": {"learning_rate": 0.15, "momentum": 0.97, "tolerance": 1e-4, "check_every": 50},
}
_POINTS, _NOISE, _TEST, _WEIGHTS = range(4)  # independent random streams
_AT_ONCE = 2**22  # parameters in one call of `train`, which keeps several copies of them


def problem(points: int, seed: int = 0) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """f*(x) = x₁ + cos 2x₂ on a cube: training points, noisy labels, test points, and f* there.

    Each coordinate has variance 1. A smaller training set is the start of a larger one.

    >>> [tuple(part.shape) for part in problem(3)]
    [(3, 8), (3,), (500, 8), (500,)]
    """
    x, x_test = (
        math.sqrt(12) * uniform_cube(n, DIM, generator(seed, stream))
        for n, stream in ((whole(points, "points"), _POINTS), (TEST_SIZE, _TEST))
    )
    clean, target = (each[:, 0] + torch.cos(2 * each[:, 1]) for each in (x, x_test))
    noise = torch.from_numpy(generator(seed, _NOISE).standard_normal(points))
    return x.float(), clean + NOISE_STD * noise, x_test.float(), target


def network(activation: str = "erf", depth: int = 2) -> Network:
    """``depth`` hidden layers of "erf" or "ReLU", with s_w = 1.5 and s_b = 0.5."""
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be 'erf' or 'ReLU', not {activation!r}")
    dense = Dense(weight_std=1.5, bias_std=0.5)
    return Network(*[dense, ACTIVATIONS[activation]] * whole(depth, "depth"), dense)


def parameters(width: int, depth: int = 2) -> int:
    """P = (d + 1)h + (L − 1)(h + 1)h + h + 1, the weights and biases of `network`.

    >>> parameters(10, depth=1), parameters(10, depth=2)
    (101, 211)
    """
    width, depth = whole(width, "width"), whole(depth, "depth")
    return (DIM + 1) * width + (depth - 1) * (width + 1) * width + width + 1


def against_parameters(curve: Curve, depth: int = 2) -> Curve:
    """A curve over widths, as a curve over numbers of parameters."""
    return Curve([parameters(width, depth) for width in curve.sizes], curve.errors)


def bias_variance(predictions: ArrayLike, target: ArrayLike) -> tuple[float, float]:
    """(E f − f*)² and Var f, averaged over points, from a sample of networks (networks, points).

    Both estimates are unbiased, so the first can be negative. They add up to the sample's mean
    squared error.

    >>> bias_variance([[1.0], [3.0]], target=[0.0])
    (3.0, 2.0)
    """
    f = as_tensor(predictions, "predictions").double()
    target = as_tensor(target, "target", f.device)
    if f.ndim != 2 or len(f) < 2 or f.shape[1:] != target.shape or not len(target):
        raise ValueError(
            "predictions must have a row for each of two or more networks and a column for each "
            f"target, not shape {tuple(f.shape)} for targets of shape {tuple(target.shape)}"
        )
    variance = f.var(0).mean().item()
    # The sample's mean still carries 1/networks of the variance.
    return (f.mean(0) - target).square().mean().item() - variance / len(f), variance


def limit(points: int, seed: int = 0) -> tuple[float, float]:
    """The bias and variance at infinite width. Training f − f₀ keeps only the bias."""
    x, y, x_test, target = problem(points, seed)
    flow = gradient_flow(network(), x.double(), y, x_test.double(), device="cpu")
    return (flow.mean - target).square().mean().item(), flow.covariance.diagonal().mean().item()


def plan(
    shallow_widths: list[int],
    deep_widths: list[int],
    kernel_points: int,
    networks: int,
    centred_widths: list[int],
    centred_points: int,
    centred_members: int,
    plain_widths: list[int],
    plain_points: int,
    plain_members: int,
    plain_steps: int,
    ensembles: int,
    seed: int,
) -> list[Task]:
    tasks = []
    small = {"points": whole(kernel_points, "kernel_points"), "count": whole(networks, "networks")}
    for activation in ACTIVATIONS:
        for depth, widths in ((1, shallow_widths), (2, deep_widths)):
            names = [f"{what} {activation} L={depth}" for what in ("spread", "drift")]
            steps = TRAINING["kernel"]["steps"]
            setting = {"activation": activation, "depth": depth, "seed": seed, **small}
            tasks.append(_over_widths(measure_kernel, names, widths, steps, setting))
    for kind, widths, points, members, steps in (
        ("centred", centred_widths, centred_points, centred_members, TRAINING["centred"]["steps"]),
        ("plain", plain_widths, plain_points, plain_members, whole(plain_steps, "plain_steps")),
    ):
        members = whole(members, f"{kind}_members", 2)
        measured = ["bias", "variance", "training", *["from own kernel"] * (kind == "centred")]
        names = [f"{kind} {what}" for what in measured]
        setting = {
            "training": {**TRAINING[kind], "steps": steps},
            "points": whole(points, f"{kind}_points"),
            "count": whole(ensembles, "ensembles") * members,
            "members": members,
            "seed": seed,
        }
        # The wide networks, which cost the most, stop early.
        tasks.append(_over_widths(measure_ensembles, names, widths, steps // 5, setting))
    return tasks


def _over_widths(
    function: Callable[..., Tensor], names: list[str], widths: list[int], steps: int, setting: dict
) -> Task:
    """The named columns of ``function`` as curves, from one task for each width."""
    widths, count, p, parts = as_sizes(widths), setting["count"], setting["points"], []
    for width in widths:
        size = parameters(width, setting.get("depth", 2))
        flops = count * (1e9 + steps * (6 * p + 300) * size)
        memory = 32 * min(count * size, max(size, _AT_ONCE)) + 16 * count * TEST_SIZE
        parts.append(Task(function, {"width": width, **setting}, flops, memory))
    return Task(_collect, {"names": names, "widths": widths, "parts": parts}, stored=False)


def _trained(
    net: Network, width: int, count: int, seed: int, x: Tensor, y: Tensor, **training: Any
) -> Iterator[tuple[list[nn.Sequential], Trained]]:
    """New networks and their training run, a few at a time."""
    seeds = generator(seed, _WEIGHTS, width).integers(2**62, size=count).tolist()
    for some in spans(count, max(1, _AT_ONCE // parameters(width, len(net.layers) // 2))):
        starts = [net.module((DIM,), width, each, dtype=x.dtype) for each in seeds[some]]
        yield starts, train(starts, x, y, device=x.device, **training)


def measure_kernel(
    activation: str,
    depth: int,
    width: int,
    points: int,
    count: int,
    seed: int,
    device: torch.device,
) -> Tensor:
    """‖Θ₀ − Θ‖ and ‖Θ_t − Θ₀‖ over ‖Θ‖, for each network, where Θ is the limit."""
    net, (x, y, _, _) = network(activation, depth), problem(points, seed)
    x = x.to(device)
    infinite = net.ntk(x)
    rows = []
    for starts, run in _trained(net, width, count, seed, x, y, **TRAINING["kernel"]):
        for pair in zip(starts, run.modules, strict=True):
            before, after = (EmpiricalNTK(module)(x) for module in pair)
            rows.append(torch.stack([(before - infinite).norm(), (after - before).norm()]))
    return torch.stack(rows) / infinite.norm()


def measure_ensembles(
    width: int,
    points: int,
    count: int,
    members: int,
    training: dict[str, Any],
    seed: int,
    device: torch.device,
) -> Tensor:
    """Bias, variance and training error, for each ensemble of ``members`` networks.

    If they train f − f₀, a fourth column has the mean squared distance of the ensemble's first
    network from regression with its own initial kernel.
    """
    x, y, x_test, target = (part.to(device) for part in problem(points, seed))
    predictions: list[Tensor] = []
    misfits: list[float] = []
    firsts: list[nn.Module] = []
    for starts, run in _trained(network(), width, count, seed, x, y, **training):
        firsts += starts[-len(predictions) % members :: members]
        predictions += run.predict(x_test).unbind()
        misfits += (run.predict(x) - y).square().mean(1).tolist()
    rows = []
    for first, some in zip(firsts, spans(count, members), strict=True):
        f = torch.stack(predictions[some])
        rows.append([*bias_variance(f, target), sum(misfits[some]) / members])
        if "alpha" in training:
            frozen = KernelRidge(EmpiricalNTK(first), device=device).fit(x, y).predict(x_test)
            rows[-1].append((f[0] - frozen).square().mean().item())
    return torch.tensor(rows, dtype=torch.float64)


def _collect(
    names: list[str], widths: list[int], parts: Iterator[Tensor], device: torch.device
) -> dict[str, Curve]:
    table = torch.stack(list(parts), dim=2)
    return {name: Curve(widths, table[:, column]) for column, name in enumerate(names)}


def total_error(result: Result, kind: str) -> Curve:
    """Bias plus variance: the error of one "centred" or "plain" network."""
    bias, variance = result.curves[f"{kind} bias"], result.curves[f"{kind} variance"]
    return Curve(bias.sizes, bias.errors + variance.errors)


def report(result: Result) -> str:
    lines = ["exponents in the width, with 95% intervals; P grows as the width to the power L"]
    for name, theory in EXPONENTS.items():
        if len(result.curves[name].sizes) > 1:
            lines.append(f"  {name:24}{result.curves[name].exponent():.3f}; theory {theory:.3f}")
    for kind in ("centred", "plain"):
        points = result.parameters[f"{kind}_points"]
        bias, variance = limit(points, result.seed)
        lines += [f"{kind} networks, p = {points}", "  width       P    bias  variance  training"]
        columns = [result.curves[f"{kind} {what}"] for what in ("bias", "variance", "training")]
        for h, b, v, misfit in zip(columns[0].sizes, *(c.mean for c in columns), strict=True):
            lines.append(f"  {h:5} {parameters(h):7} {b:7.3f} {v:9.3f} {misfit:9.1e}")
        lines.append(f"  {'limit':13} {bias:7.3f} {variance * (kind == 'plain'):9.3f}")
    return "\n".join(lines)


def draw_errors(result: Result, kind: str, ax: Axes) -> None:
    """The test error and the bias against P, with their limits at infinite width."""
    points = result.parameters[f"{kind}_points"]
    bias, variance = limit(points, result.seed)
    one, mean = total_error(result, kind), result.curves[f"{kind} bias"]
    against_parameters(one).plot(ax, color="#332288", label="one network")
    against_parameters(mean).plot(ax, color="#AA4499", marker="s", label="mean network (bias)")
    ax.axhline(bias, color=plot.COLOURS["NTK"], linestyle="--", label="NTK regression")
    if kind == "plain":
        ax.axhline(bias + variance, color=plot.COLOURS["NTK"], label="the same, plus noise term")
        ax.axvline(points, color=plot.COLOURS["theory"], linestyle=":", label="$P = p$")
    ax.set(xlabel="parameters $P$", yscale="linear")
    ax.set_ylim(0, 1.45 * one.mean.max())  # room for a legend


def draw(result: Result) -> Figure:
    figure, axes = plt.subplots(1, 2, figsize=(7.4, 3.6))
    for ax, kind, model in zip(axes, ("centred", "plain"), ("f - f_0", "f"), strict=True):
        draw_errors(result, kind, ax)
        ax.set(title=f"${model}$, with $p = {result.parameters[f'{kind}_points']}$")
        ax.legend()
    return figure


SUMMARY = "Finite networks: the NTK's spread and drift, bias and variance, double descent (talk)"
SCALES = scales(
    kernel_points=16,
    centred_points=64,
    plain_points=192,
    shallow_widths=ByScale(quick=[64, 512, 4096], full=[128, 512, 2048, 8192]),
    deep_widths=ByScale(quick=[32, 128, 512], full=[64, 128, 256, 512, 1024]),
    networks=ByScale(quick=10, full=24),
    centred_widths=ByScale(quick=[32, 64, 128], full=[32, 64, 128, 256]),
    centred_members=ByScale(quick=4, full=40),
    plain_widths=ByScale(quick=[1, 4, 10, 16, 48], full=[1, 2, 4, 6, 8, 10, 12, 16, 24, 64, 256]),
    plain_members=ByScale(quick=2, full=4),
    plain_steps=ByScale(quick=1000, full=2000),
    ensembles=ByScale(quick=6, full=8),
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
