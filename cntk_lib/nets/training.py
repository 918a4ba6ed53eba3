"""Gradient descent on finite networks, one or many at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from cntk_lib.core import memory
from cntk_lib.core.inputs import (
    ArrayLike,
    Device,
    as_device,
    as_new_points,
    as_training_set,
    home_of,
    non_negative,
    positive,
    whole,
)
from cntk_lib.core.portable import here_or_on_cpu, without_tf32
from cntk_lib.core.tiles import progress, spans
from cntk_lib.data import generator
from cntk_lib.nets.empirical_ensemble import Ensemble
from cntk_lib.nets.empirical_module import private_copy, with_autograd

_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "squared": lambda f, y: (f - y).square().sum(2).mean(1) / 2,
    "hinge": lambda f, y: (1 - y * f).relu().sum(2).mean(1),
}
# Training has diverged if the loss ever passes the first multiple of its scale at the start, or
# ends above the second. A wide network may survive a spike between the two.
_WORST_SPIKE, _WORST_END = 1e6, 10.0


@dataclass(frozen=True, eq=False)
class Trained:
    """What `train` returns. If it was given one module, there is no axis of networks."""

    #: The trained copies, in a list, on the device of x. With ``alpha`` they are f, not α(f − f₀).
    modules: list[nn.Module] = field(repr=False)
    #: The times (checks,) at which the loss was measured, from zero.
    times: Tensor
    #: The loss (networks, checks) on the whole training set; NaN once a network has stopped.
    losses: Tensor
    #: The time (networks,) of the parameters that were kept.
    stopped_at: Tensor
    _predict: Callable[[ArrayLike], Tensor] = field(repr=False)

    def predict(self, x: ArrayLike) -> Tensor:
        """The model at x (m, ...), as (networks, m) or (networks, m, outputs) like the labels."""
        return self._predict(x)


@memory.guarded()
def train(
    module: nn.Module | Sequence[nn.Module],
    x: ArrayLike,
    y: ArrayLike,
    *,
    steps: int,
    learning_rate: float,
    batch_size: int | None = None,
    momentum: float = 0.0,
    alpha: float | None = None,
    loss: str = "squared",
    tolerance: float = 0.0,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    patience: int = 5,
    check_every: int = 100,
    seed: int = 0,
    device: Device = None,
) -> Trained:
    """θ ← θ − learning_rate·v, with v ← momentum·v + ∇loss, on a copy of ``module``.

    A list of modules of one shape is trained together, on points x (n, ...) with labels y, (n,)
    or (n, outputs). The loss is ``"squared"``, Σ(f − y)²/2n, or ``"hinge"``, Σ max(0, 1 − yf)/n
    with labels ±1. A step takes all points, or ``batch_size`` of them in an order that ``seed``
    reshuffles for every pass and network. It lasts learning_rate / (1 − momentum) in the time of
    `gradient_flow`. ``alpha`` trains the model α(f − f₀) on the loss over α² (thesis eq. 4.1).

    Each network stops after ``steps``, or at the first check, made every ``check_every`` steps,
    where its training loss is at most ``tolerance``. With ``validation=(x, y)`` it also stops
    after ``patience`` checks with no new lowest loss there, and keeps its best parameters.

    The work is in float32 if x is, else in float64, on ``device``: by default CUDA when there is
    one. Divergence raises `ValueError`, as do dropout and batch norm in training mode.

    >>> run = train(nn.Linear(1, 1), [[-1], [1]], [1, 3], steps=50, learning_rate=0.5)
    >>> round(run.predict([[2]]).item(), 6)
    4.0
    """
    single = not isinstance(module, Sequence)
    modules = module if isinstance(module, Sequence) else [module]
    if not modules:
        raise ValueError("module is an empty list: there is nothing to train")
    if loss not in _LOSSES:
        raise ValueError(f"loss must be 'squared' or 'hinge', not {loss!r}")
    if non_negative(momentum, "momentum") >= 1:
        raise ValueError(f"momentum must be below 1, not {momentum!r}")
    home = home_of(x)
    x, y = as_training_set(x, y, as_device(device))
    sets = [(x, y), *([] if validation is None else [_as_validation(validation, x, y)])]
    if loss == "hinge" and any((labels.abs() != 1).any() for _, labels in sets):
        raise ValueError("the hinge loss needs every label in y to be +1 or -1")
    rule = _Rule(
        whole(steps, "steps", 0),
        positive(learning_rate, "learning_rate"),
        len(x) if batch_size is None else min(whole(batch_size, "batch_size"), len(x)),
        float(momentum),
        None if alpha is None else positive(alpha, "alpha"),
        _LOSSES[loss],
        non_negative(tolerance, "tolerance"),
        whole(patience, "patience"),
        whole(check_every, "check_every"),
        whole(seed, "seed", 0),
    )
    with with_autograd(), torch.autocast(x.device.type, enabled=False), without_tf32(x):
        ensemble = here_or_on_cpu(lambda points: Ensemble(modules, points), x)
        if ensemble.outputs != y[0].numel():
            raise ValueError(f"module has {ensemble.outputs} outputs but y has {y[0].numel()}")
        descent = _Descent(ensemble, rule, sets)
        descent.run()
        ensemble.load(ensemble.origin + descent.kept)
        origin, trained = ensemble.origin, ensemble.modules
        if (origin.device, origin.dtype) != (home, x.dtype):
            trained = [private_copy(each, "module").to(home, x.dtype) for each in trained]
    point_shape, label_shape, dtype = x.shape[1:], y.shape[1:], x.dtype

    def predict(points: ArrayLike) -> Tensor:
        points = as_new_points(points, point_shape)
        with torch.autocast(origin.device.type, enabled=False), without_tf32(origin):
            values = descent.predict(points.to(origin))
        values = values.to(points.device, dtype).reshape(len(modules), len(points), *label_shape)
        return values[0] if single else values

    checks = int((~descent.losses.isnan()).sum(1).max())
    which = 0 if single else slice(None)
    times, losses = descent.times[:checks].cpu(), descent.losses[which, :checks].cpu()
    return Trained(trained, times, losses, descent.stopped_at[which].cpu(), predict)


def _as_validation(
    pair: tuple[ArrayLike, ArrayLike], x: Tensor, y: Tensor
) -> tuple[Tensor, Tensor]:
    try:
        points, labels = pair
        points, labels = as_training_set(points, labels, x.device)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"validation must be a pair (x, y) of points and labels: {error}"
        ) from None
    if (points.shape[1:], labels.shape[1:]) != (x.shape[1:], y.shape[1:]):
        raise ValueError(
            f"validation has shapes {tuple(points.shape)} and {tuple(labels.shape)}, "
            f"which do not match x {tuple(x.shape)} and y {tuple(y.shape)}"
        )
    return points, labels


@dataclass(frozen=True)
class _Rule:
    steps: int
    learning_rate: float
    batch_size: int
    momentum: float
    alpha: float | None
    loss: Callable[[Tensor, Tensor], Tensor]
    tolerance: float
    patience: int
    check_every: int
    seed: int


class _Descent:
    """Holds θ − θ₀ rather than θ: at large α a step is far below the rounding error of θ."""

    def __init__(self, ensemble: Ensemble, rule: _Rule, sets: list[tuple[Tensor, Tensor]]) -> None:
        self.ensemble, self.rule, origin = ensemble, rule, ensemble.origin
        self.members = list(range(len(origin)))
        self.bytes_each = 6 * origin[0].nbytes + 2 * rule.batch_size * ensemble.point_bytes
        memory.require(
            2 * origin.nbytes + self.bytes_each,
            origin.device,
            f"Training on batches of {rule.batch_size:,} points",
            "Lower batch_size, or train fewer or narrower networks.",
        )
        self.sets = []
        for x, y in sets:
            x, y = x.detach().to(origin, copy=True), y.detach().to(origin, copy=True)
            self.sets.append((x, y.reshape(len(y), -1), self._start(x)))
        self.checks = [0, *(span.stop for span in spans(rule.steps, rule.check_every))]
        steps = torch.tensor(self.checks, dtype=torch.float64, device=origin.device)
        self.times = steps * (rule.learning_rate / (1 - rule.momentum))
        self.losses = steps.new_full((len(origin), len(steps)), math.nan)
        self.kept, self.stopped_at = torch.zeros_like(origin), steps.new_zeros(len(origin))

    def _start(self, x: Tensor) -> Tensor:
        """What the model subtracts from each network at x: f₀, or nothing."""
        if self.rule.alpha is None:
            return x.new_zeros(()).expand(len(self.members), len(x), 1)
        return self.ensemble.evaluate(self.ensemble.origin, self.members, _for(self.members, x))

    def _model(self, outputs: Tensor, start: Tensor) -> Tensor:
        return outputs if self.rule.alpha is None else self.rule.alpha * (outputs - start)

    def predict(self, x: Tensor) -> Tensor:
        parameters = self.ensemble.origin + self.kept
        outputs = self.ensemble.evaluate(parameters, self.members, _for(self.members, x))
        return self._model(outputs, self._start(x))

    def run(self) -> None:
        with progress(len(self.members) * self.rule.steps, "Training", "steps") as self.bar:
            for some in spans(len(self.members), self.ensemble.batch(self.bytes_each)):
                self._run(self.members[some])

    def _run(self, members: list[int]) -> None:
        rule, origin, y = self.rule, self.ensemble.origin, self.sets[0][1]
        moved, velocity = torch.zeros_like(origin[members]), torch.zeros_like(origin[members])
        orders = {k: _batches(len(y), rule.batch_size, generator(rule.seed, k)) for k in members}
        best = dict.fromkeys(members, (math.inf, 0))
        scale = float(rule.loss(y.new_zeros((1, *y.shape)), y))
        for check, (previous, step) in enumerate(zip([0, *self.checks], self.checks, strict=False)):
            peaks = self._advance(members, moved, velocity, orders, step - previous)
            losses = [self._loss(members, moved, *each) for each in self.sets]
            self.losses[members, check] = losses[0].double()
            scales = self.losses[members, 0].clamp(min=scale)
            limit = _WORST_END if step == rule.steps else _WORST_SPIKE
            stable = (losses[0] / limit <= scales) & (peaks / _WORST_SPIKE <= scales)
            if not (stable & scales.isfinite()).all():
                raise _diverged(step, rule.learning_rate)
            going = []
            measured = zip(members, losses[0].tolist(), losses[-1].tolist(), strict=True)
            for row, (k, training_loss, watched_loss) in enumerate(measured):
                if len(losses) == 1 or watched_loss < best[k][0]:
                    best[k] = watched_loss, check
                    self.kept[k], self.stopped_at[k] = moved[row], self.times[check]
                if training_loss > rule.tolerance and check - best[k][1] < rule.patience:
                    going.append(row)
            if not going:
                return
            members, moved, velocity = [members[i] for i in going], moved[going], velocity[going]

    def _loss(self, members: list[int], moved: Tensor, x: Tensor, y: Tensor, f0: Tensor) -> Tensor:
        parameters = self.ensemble.origin[members] + moved
        outputs = self.ensemble.evaluate(parameters, members, _for(members, x))
        return self.rule.loss(self._model(outputs, f0[members]), y)

    def _advance(
        self,
        members: list[int],
        moved: Tensor,
        velocity: Tensor,
        orders: dict[int, Iterator[np.ndarray]],
        steps: int,
    ) -> Tensor:
        """Take steps in place, and return the largest loss that each network met on a batch."""
        rule, origin, (x, y, start) = self.rule, self.ensemble.origin[members], self.sets[0]
        start, peaks = start[members], origin.new_zeros(len(members))
        batch = _for(members, x), y, start
        each = torch.arange(len(members), device=x.device)[:, None]
        for _ in range(steps):
            if rule.batch_size < len(x):
                rows = torch.from_numpy(np.stack([next(orders[k]) for k in members]))
                rows = rows.to(x.device, non_blocking=True)
                batch = x[rows], y[rows], start[each, rows]
            parameters = (origin + moved).requires_grad_()
            outputs = self.ensemble(parameters, members, batch[0])
            losses = rule.loss(self._model(outputs, batch[2]), batch[1])
            (gradient,) = torch.autograd.grad(losses.sum(), parameters)
            if rule.momentum:
                gradient = torch.add(gradient, velocity, alpha=rule.momentum, out=velocity)
            moved.sub_(gradient, alpha=rule.learning_rate / (rule.alpha or 1) ** 2)
            peaks = peaks.maximum(losses.detach())
            self.bar.update(len(members))
        return peaks


def _for(members: list[int], x: Tensor) -> Tensor:
    return x.expand(len(members), *x.shape)


def _batches(n: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rows from one shuffled pass after another. A batch may straddle two passes."""
    waiting = np.empty(0, dtype=np.int64)
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(n)])
        yield waiting[:size]
        waiting = waiting[size:]


def _diverged(step: int, learning_rate: float) -> ValueError:
    if not step:
        return ValueError(
            "the loss is not finite before training: check module, and rescale x or y"
        )
    return ValueError(
        f"training diverged by step {step}: lower learning_rate from {learning_rate:g}. On the "
        "squared loss it must stay below 2(1 + momentum) over the top eigenvalue of Θ/n, and "
        "small batches need less."
    )
