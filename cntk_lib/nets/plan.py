"""Walk a signal through a list of layers, and cut their operations into stages."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cntk_lib.maths.recursion import IDENTITY
from cntk_lib.maths.stages import Size, Stage, Step
from cntk_lib.nets.layer import Act, Affine, Layer, Operation, Pool, Signal


def _name(layers: Sequence[Layer], index: int) -> str:
    return f"layer {index}, {layers[index]!r},"


def signals(
    layers: Sequence[Layer], shape: Sequence[int] = (), width: int = 0, points: str = ""
) -> list[Signal]:
    """The input of each layer, and the last output. With no shape, only the order is checked."""
    found = [Signal(shape[0], tuple(shape[1:])) if shape else Signal()]
    for index, layer in enumerate(layers):
        if not isinstance(layer, Layer):
            raise TypeError(f"{_name(layers, index)} must be a layer, such as Dense() or Relu()")
        try:
            found.append(layer.out(found[-1], width))
        except ValueError as error:
            given = f", but {points} {tuple(shape)}" if shape else ""
            raise ValueError(f"{_name(layers, index)} {error}{given}") from None
    return found


def check_order(layers: Sequence[Layer]) -> None:
    """Refuse an order of layers that has no meaning, or no Gaussian limit."""
    if not layers:
        raise ValueError("layers is empty: a Network needs at least a Dense layer")
    *_, before, after = signals(layers)
    # Only a dense layer sets the number of outputs, whatever the width before it.
    if after.form != "vectors" or not layers[-1].out(before, 1).channels:
        raise ValueError(f"{_name(layers, len(layers) - 1)} is the last, so a Dense must follow it")


def opening(layers: Sequence[Layer]) -> int:
    """How many layers come before the first with weights. They act on the points themselves."""
    return [signal.gaussian for signal in signals(layers)].index(True) - 1


@dataclass(frozen=True)
class Plan:
    """``opening`` layers act on the points themselves; ``readout`` steps follow the stages."""

    opening: Sequence[Layer]
    operations: tuple[Operation, ...]
    first: Affine
    stages: tuple[Stage, ...]
    readout: tuple[Step, ...]


def _plane(sides: Sequence[int]) -> Size:
    return (1, 1, *sides)[-2], (1, 1, *sides)[-1]


def _lowered(
    layers: Sequence[Layer], shape: Sequence[int]
) -> Iterator[tuple[Operation, Signal, str]]:
    """Each operation after the opening, with its input and its layer's name."""
    inputs = signals(layers, shape, 1, "the points of x have shape")
    for index in range(opening(layers), len(layers)):
        signal = inputs[index]
        for operation in layers[index].lower(signal):
            yield operation, signal, _name(layers, index)
            # What held for a layer's input need not hold after one of its operations.
            windows = operation.window if isinstance(operation, Pool) else (1,) * len(signal.space)
            signal = Signal(space=tuple(map(int.__floordiv__, signal.space, windows)))


def plan(layers: Sequence[Layer], shape: Sequence[int]) -> Plan:
    lowered = list(_lowered(layers, shape))
    stages: list[Stage] = []
    steps: list[Step] = []
    padding = None

    def close(name: str, space: Sequence[int], pool: Pool) -> None:
        nonlocal padding
        within = tuple(steps) or (Step(name, trained=False),)
        border = [max(step.window[axis] // 2 for step in within) for axis in (0, 1)]
        blank = _plane(border if padding == "same" else (0, 0))
        stages.append(Stage(_plane(space), blank, within, _plane(pool.window), pool.flatten))
        steps.clear()
        padding = None

    for operation, signal, name in lowered:
        match operation:
            case Affine(window=()) if not (steps or stages):
                # Its weights and bias are in the embedding of the points.
                steps.append(Step(name, trained=operation.trained))
            case Affine(weight_std, bias_std, window, trained=trained):
                if math.prod(window) > 1:
                    if padding not in (None, operation.padding):  # the two need different grids
                        close(name, signal.space, Pool(()))
                    padding = operation.padding
                steps.append(Step(name, _plane(window), weight_std, bias_std, trained))
            case Act(moments):
                before = steps.pop() if steps else Step(name, trained=False)
                if before.activation is not IDENTITY:
                    raise ValueError(f"{name} applies one activation to another")
                steps.append(replace(before, activation=moments, acute=signal.acute))
            case Pool():
                close(name, signal.space, operation)
            case _:
                raise TypeError(f"{name} lowers to {operation!r}, not to an Affine, Act or Pool")

    hidden = max(
        (k + 1 for k, step in enumerate(steps) if step.activation is not IDENTITY),
        default=0 if stages else 1,
    )
    readout = tuple(steps[hidden:])
    del steps[hidden:]
    if steps:
        close(name, (), Pool(()))
    first, *_ = operations = tuple(operation for operation, _, _ in lowered)
    assert isinstance(first, Affine)
    return Plan(layers[: opening(layers)], operations, first, _with_reach(stages), readout)


def _with_reach(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """Work back from the output to the largest offset that each stage must compute."""
    done: list[Stage] = []
    reach = (0, 0)
    for stage in reversed(stages):
        if not stage.flatten:
            # Pools that meet round the edge have the border and the dropped pixels between them.
            gaps = (
                n - k * side
                for n, k, side in zip(stage.grid, stage.pooled, stage.pool, strict=True)
            )
            axes = zip(reach, stage.pool, gaps, strict=True)
            reach = _plane([(r + 1) * side - 1 + (gap if r else 0) for r, side, gap in axes])
        done.append(replace(stage, reach=reach))
    return tuple(reversed(done))
