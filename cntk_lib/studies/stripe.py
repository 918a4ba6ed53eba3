"""The talk's stripe model: a network that learns features, a lazy one, and their kernels.

Every curve is a test error, but for the three of compression and the share of support vectors.
A kernel is used in a support vector machine.
"""

from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.figure import Figure
from torch import Tensor

from cntk_lib import plot
from cntk_lib.core.inputs import as_sizes, whole
from cntk_lib.curve import Curve
from cntk_lib.data import generator, stripe
from cntk_lib.jobs.task import Task
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.isotropic import ReluNTK
from cntk_lib.learn.svm import KernelSVC
from cntk_lib.nets.empirical import EmpiricalNTK
from cntk_lib.nets.hinge import HingeFlow, hinge_flow
from cntk_lib.studies.curves import by_name
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import ByScale, Study, doublings, each_repeat, scales

WIDE_NTK = ReluNTK(bias=1.0)
LAZY_SCALE = 100.0
#: For a kernel of height one, this is large enough to keep the points out of the margin.
HARD = 1e5


def compression(neurons: Tensor) -> Tensor:
    """Λ: the root mean square of the weights on x₁, over that of the weights on the rest of x."""
    squares = neurons[..., :-2].square().mean(-2)
    return (squares[..., 0] / squares[..., 1:].mean(-1)).sqrt()


def phase_ends(flow: HingeFlow, x: Tensor, y: Tensor) -> tuple[int, int]:
    """The last snapshot before any margin reaches 1, and the last with Λ above half its peak."""
    first = next(k for k in range(len(flow.times)) if (y * flow.predict(x, k + 1)).max() >= 1)
    factors = compression(flow.neurons)
    return first, int((factors > factors.max() / 2).nonzero()[-1])


def widest_margin(kernel: Kernel, x: Tensor, y: Tensor) -> KernelSVC:
    """The support vector machine that leaves no point inside its margin, if there is one."""
    return KernelSVC(kernel, HARD / float(kernel.diag(x).mean()), x.device).fit(x, y)


def nested_machines(kernel: Kernel, x: Tensor, y: Tensor, sizes: list[int]) -> Iterator[KernelSVC]:
    """`widest_margin` on the first p points for each size, without their whole Gram matrix.

    Points outside the margin play no part. So fit those that were near the last margin, and add
    any others that turn out to lie inside the new one.
    """
    model = widest_margin(kernel, x[: sizes[0]], y[: sizes[0]])
    yield model
    for p in sizes[1:]:
        missed = y[:p] * model.decision_function(x[:p]) < 1.2
        kept = torch.zeros_like(missed)
        while missed.any():
            kept |= missed
            model = widest_margin(kernel, x[:p][kept], y[:p][kept])
            missed = (y[:p] * model.decision_function(x[:p]) < 1) & ~kept
        yield model


def plan(
    dim: int,
    sizes: list[int],
    lazy_sizes: list[int],
    wide_sizes: list[int],
    width: int,
    init_scale: float,
    repeats: int,
    test_size: int,
    seed: int,
) -> list[Task]:
    sizes, lazy_sizes, wide_sizes = map(as_sizes, (sizes, lazy_sizes, wide_sizes))
    dim, test_size = whole(dim, "dim", 2), whole(test_size, "test_size")
    width = whole(width, "width")
    memory = 24 * max(sizes[-1], lazy_sizes[-1], wide_sizes[-1] // 4) ** 2
    learning = {"sizes": sizes, "width": width, "init_scale": init_scale}
    lazy = {"sizes": lazy_sizes, "width": width}
    jobs = [
        Task(learn_features, learning, 5e5 * width * sum(sizes), memory),
        Task(stay_lazy, lazy, 5e5 * width * sum(lazy_sizes), memory),
        Task(stay_wide, {"sizes": wide_sizes}, 3e6 * sum(wide_sizes), memory),
    ]
    return each_repeat(jobs, repeats, dim=dim, test_size=test_size, seed=seed)


class _Draw:
    """One repeat's training points, fresh points, test points and seed for the weights."""

    def __init__(
        self, p: int, dim: int, test_size: int, seed: int, repeat: int, device: torch.device
    ) -> None:
        def points(n: int, stream: int) -> list[Tensor]:
            return [part.to(device) for part in stripe(n, dim, generator(seed, repeat, stream))]

        self.x, self.y = points(p, 0)
        self.fresh_x, self.fresh_y = points(p, 1)
        self.test_x, self.test_y = points(test_size, 2)
        self.seed = int(generator(seed, repeat, 3).integers(2**31))

    def error(self, scores: Tensor) -> float:
        return float((scores * self.test_y <= 0).double().mean())

    def kernel_error(self, kernel: Kernel, x: Tensor, y: Tensor, units: Tensor | int = 1) -> float:
        model = widest_margin(kernel, x / units, y)
        return self.error(model.decision_function(self.test_x / units))


def learn_features(
    dim: int, sizes: list[int], width: int, init_scale: float, **setting: Any
) -> dict[str, Curve]:
    data, rows = _Draw(sizes[-1], dim, **setting), []
    for p in sizes:
        x, y, fresh = data.x[:p], data.y[:p], (data.fresh_x[:p], data.fresh_y[:p])
        flow = hinge_flow(x, y, width=width, scale=init_scale, seed=data.seed)
        first, second = phase_ends(flow, x, y)
        factors, final = compression(flow.neurons), EmpiricalNTK(flow.module())
        squeeze = x.new_tensor([1.0] + [p**0.5] * (dim - 1))
        rows.append(
            {
                "network": data.error(flow.predict(data.test_x)),
                "network, phase 2": data.error(flow.predict(data.test_x, second)),
                "final NTK": data.kernel_error(final, *fresh),
                "final NTK, same points": data.kernel_error(final, x, y),
                "squeezed NTK": data.kernel_error(WIDE_NTK, x, y, squeeze),
                "compression, phase 1": float(factors[first]),
                "compression, peak": float(factors.max()),
                "compression, end": float(factors[-1]),
            }
        )
    return by_name(sizes, rows)


def stay_lazy(sizes: list[int], width: int, **setting: Any) -> dict[str, Curve]:
    data, rows = _Draw(sizes[-1], **setting), []
    for p in sizes:
        x, y = data.x[:p], data.y[:p]
        flow = hinge_flow(x, y, width=width, scale=LAZY_SCALE, seed=data.seed)
        rows.append(
            {
                "lazy network": data.error(flow.predict(data.test_x)),
                "initial NTK": data.kernel_error(EmpiricalNTK(flow.module(0)), x, y),
            }
        )
    return by_name(sizes, rows)


def stay_wide(sizes: list[int], **setting: Any) -> dict[str, Curve]:
    data = _Draw(sizes[-1], **setting)
    rows = [
        {
            "wide NTK": data.error(model.decision_function(data.test_x)),
            "support vectors": len(model.support_) / p,
        }
        for p, model in zip(sizes, nested_machines(WIDE_NTK, data.x, data.y, sizes), strict=True)
    ]
    return by_name(sizes, rows)


def predicted_exponents(dim: int) -> dict[str, float]:
    """β for each curve that has a prediction, from Paccolat et al. (2021)."""
    lazy, feature = dim / (3 * dim - 2), (2 * dim - 1) / (3 * dim - 2)
    return {
        **dict.fromkeys(["lazy network", "initial NTK", "wide NTK", "support vectors"], lazy),
        **dict.fromkeys(["squeezed NTK", "network", "final NTK"], feature),
        "compression, phase 1": -0.5,
    }


def report(result: Result) -> str:
    curves, lines = result.curves, []
    for name, theory in predicted_exponents(result.parameters["dim"]).items():
        lines.append(f"β {name:<22}{curves[name].exponent()}; theory {theory:.3f}")
    for name in ("final NTK", "final NTK, same points"):
        lines.append(f"{name} / network  {curves[name].ratio(curves['network'])}")
    return "\n".join(lines)


def draw(result: Result) -> Figure:
    figure, axes = plt.subplots(1, 2, figsize=(7.4, 3.6), sharex=True, sharey=True)
    frozen, moved, curves = plot.COLOURS["NTK"], plot.COLOURS["other"], result.curves
    theory = predicted_exponents(result.parameters["dim"])
    hollow = {"marker": "s", "markerfacecolor": "white", "linestyle": ":"}
    for ax, title, colour, (network, kernel, ideal) in [
        (axes[0], "lazy", frozen, ("lazy network", "initial NTK", "wide NTK")),
        (axes[1], "feature learning", moved, ("network", "final NTK", "squeezed NTK")),
    ]:
        curves[kernel].plot(ax, label=kernel, color=colour, **hollow)
        curves[network].plot(ax, label=network, color=colour)
        guide, beta = curves[ideal], theory[ideal]
        guide.plot(ax, label=ideal, color=frozen, marker="^", linestyle="none")
        plot.power_law(ax, guide.sizes, guide.mean[-1], beta, label=f"$p^{{-{beta:.2f}}}$")
        ax.set_title(title)
    axes[0].legend(loc="lower left")
    axes[1].legend(loc="upper right")
    axes[1].set_ylabel("")
    return figure


SUMMARY = "Lazy and feature-learning networks on the stripe model, and their NTKs (talk)"
SCALES = scales(
    dim=5,
    width=128,
    init_scale=1e-3,
    test_size=10_000,
    sizes=ByScale(quick=doublings(64, 512), full=doublings(64, 2048)),
    lazy_sizes=ByScale(quick=doublings(64, 256), full=doublings(64, 1024)),
    wide_sizes=ByScale(quick=doublings(64, 2048), full=doublings(64, 16384)),
    repeats=ByScale(quick=6, full=20),
)
STUDY = Study(SUMMARY, SCALES, plan, report, draw)
