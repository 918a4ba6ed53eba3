"""What a stage's fused routine is compiled for, and how its memory is laid out."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cntk_lib.backends.llvm.simd import Array, Index, Integer, Vector
from cntk_lib.backends.torch.stencil import Job
from cntk_lib.maths import recursion
from cntk_lib.maths.recursion import Nonlinearity, Pair
from cntk_lib.maths.stages import Size


class Run(NamedTuple):
    """Consecutive steps that share their code."""

    window: Size
    trained: bool
    activation: Nonlinearity
    acute: bool  # no correlation is negative
    repeats: int


@dataclass(frozen=True)
class Design:
    """What is fixed when a routine is compiled. The last run is a single step."""

    job: Job
    space: Size
    grid: Size
    runs: tuple[Run, ...]
    channels: int  # zero if the stage starts from standardised moments
    cells: int
    lanes: int

    @property
    def fields(self) -> tuple[bool, ...]:
        """Which parts of a `Pair` are stored."""
        return True, self.job.two_sided, self.job.ntk, self.job.two_sided

    @property
    def slots(self) -> int:
        """Maps for each step. Its outputs, their inverse, the next inputs, and any features."""
        return 3 + max(run.activation.features for run in self.runs)

    @property
    def first_slot(self) -> int:
        """The steps' maps follow the pooling weights, and the channels or the first inputs."""
        return 1 + max(self.channels, 1)

    @property
    def steps(self) -> int:
        return sum(run.repeats for run in self.runs)

    @property
    def numbers(self) -> int:
        """For each image: its maps, then the bias of each step."""
        return (self.first_slot + self.steps * self.slots) * math.prod(self.grid) + self.steps

    @property
    def work(self) -> int:
        """Two grids of moments, and one row."""
        return (2 * math.prod(self.grid) + self.grid[1]) * sum(self.fields) * self.lanes


@dataclass(frozen=True)
class Images:
    """One image for all lanes, or one in each."""

    design: Design
    numbers: Array
    shared: bool

    def _number(self, position: Integer) -> Vector:
        lanes = self.design.lanes
        if self.shared:
            return self.numbers.broadcast(position, lanes)
        return self.numbers.load(position * lanes, lanes)

    def at(self, slot: Integer, pixel: Index) -> Vector:
        return self._number(pixel + slot * math.prod(self.design.grid))

    def features(self, slot: Integer, pixel: Index) -> recursion.Features:
        return lambda k: self.at(slot + k, pixel)

    def bias(self, step: Integer) -> Vector:
        return self._number(self.design.numbers - self.design.steps + step)


@dataclass(frozen=True)
class Moments:
    """A `Pair` for each site."""

    memory: Array
    fields: tuple[bool, ...]
    lanes: int

    def __add__(self, sites: Integer) -> "Moments":
        memory = self.memory + sites * (sum(self.fields) * self.lanes)
        return Moments(memory, self.fields, self.lanes)

    def __getitem__(self, site: Integer) -> Pair:
        memory = (self + site).memory
        stored = (memory.load(k * self.lanes, self.lanes) for k in range(sum(self.fields)))
        return Pair(*[next(stored) if kept else None for kept in self.fields])

    def __setitem__(self, site: Integer, pair: Pair) -> None:
        memory = (self + site).memory
        values = [value for value, kept in zip(pair, self.fields, strict=False) if kept]
        for k, value in enumerate(values):
            memory.store(k * self.lanes, pair.near.like(0.0) if value is None else value)
