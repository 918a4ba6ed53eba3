"""A network's NTK and NNGP kernel, as `Kernel` objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from cntk_lib.backends.torch.distances import Cloud
from cntk_lib.core.inputs import refuse_overflow
from cntk_lib.core.policy import Policy
from cntk_lib.core.tiles import Tiling
from cntk_lib.kernels.base import Kernel
from cntk_lib.kernels.groups import Shifts
from cntk_lib.kernels.isotropic import ReluNTK
from cntk_lib.maths import formulas
from cntk_lib.maths.formulas import Profile
from cntk_lib.maths.recursion import RELU
from cntk_lib.nets import plan
from cntk_lib.nets.deep import Deep
from cntk_lib.nets.layer import Act, Affine, Layer, Pool


@dataclass(repr=False)
class NetworkKernel(Kernel):
    """What `Network.ntk` and `Network.nngp` return."""

    layers: tuple[Layer, ...]
    ntk: bool

    def __post_init__(self) -> None:
        plan.check_order(self.layers)
        self.invariant = all(one.isotropic for one in self.layers[: plan.opening(self.layers) + 1])

    def __repr__(self) -> str:
        return f"Network({', '.join(map(repr, self.layers))}).{'ntk' if self.ntk else 'nngp'}"

    def tiling(self, x: Tensor, y: Tensor, policy: Policy) -> Tiling:
        planned = plan.plan(self.layers, x.shape[1:])
        if shallow := self._shallow(planned, x.shape[1:]):
            return shallow.tiling(x, y, policy)
        return Deep(planned, self.ntk, x, y, policy).tiling()

    def diagonal(self, x: Tensor, policy: Policy) -> Tensor:
        planned = plan.plan(self.layers, x.shape[1:])
        if shallow := self._shallow(planned, x.shape[1:]):
            return shallow.diagonal(x, policy)
        return Deep(planned, self.ntk, x, None, policy).diagonal()

    def _shallow(self, planned: plan.Plan, shape: Sequence[int]) -> Kernel | None:
        """For the thesis's networks 3.1 and 3.10, the isotropic kernel that they equal."""
        first, last, space = planned.first, planned.operations[-1], tuple(shape[1:])
        if planned.opening or not isinstance(last, Affine):
            return None
        # Whole operations are compared, so that no option of theirs can be overlooked.
        dense, output = (Affine(each.weight_std, each.bias_std) for each in (first, last))
        gain = last.weight_std * first.weight_std / math.sqrt(math.prod(shape))
        base = _OneHiddenLayer(last.weight_std * first.bias_std, gain, self.ntk)
        if planned.operations == (dense, Act(RELU), output):
            return base + last.bias_std**2
        if planned.operations == (replace(dense, window=space), Act(RELU), Pool(space), output):
            return base.averaged(Shifts(len(space))) + last.bias_std**2
        return None


@dataclass
class _OneHiddenLayer(ReluNTK):
    gain: float = 1.0
    ntk: bool = True

    def as_profile(self) -> Profile:
        return Profile(formulas.relu_ntk if self.ntk else formulas.relu_nngp, angular=True)

    def embed(self, x: Tensor, policy: Policy) -> Cloud:
        return super().embed(refuse_overflow(x * self.gain, "k(x, x)"), policy)
