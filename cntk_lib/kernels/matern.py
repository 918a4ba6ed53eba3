"""`Matern`: radial kernels of any smoothness, from Laplace's to the Gaussian."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from torch import Tensor

from cntk_lib.backends.torch.distances import Cloud
from cntk_lib.core.inputs import positive
from cntk_lib.core.policy import Policy
from cntk_lib.kernels.isotropic import Radial
from cntk_lib.maths import formulas

_CLOSED_FORMS = {
    0.5: formulas.laplace,
    1.5: formulas.matern_3_2,
    2.5: formulas.matern_5_2,
    math.inf: formulas.gaussian,
}
_SMOOTHEST = 50  # past this, K_ν overflows at distances where the kernel is not yet 1


@dataclass
class Matern(Radial):
    """2^(1−ν)/Γ(ν) · z^ν K_ν(z), with z = √(2ν) ‖x − y‖ / bandwidth.

    Its fields have ⌈ν⌉ − 1 derivatives. ``nu`` = 1/2 is `Laplace`, and infinity `Gaussian`. Those,
    3/2 and 5/2 have fused code. Any other ν, up to 50, takes SciPy's Bessel function on the CPU.

    >>> round(Matern(3**0.5, nu=1.5)([0], [1]).item(), 4)  # 2/e
    0.7358
    """

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu != math.inf and positive(self.nu, "nu") > _SMOOTHEST:
            raise ValueError(f"nu must be at most {_SMOOTHEST}, or infinite, not {self.nu!r}")

    def formula(self) -> Callable[[Tensor], Tensor]:
        own = type(self).profile is Matern.profile
        return _CLOSED_FORMS.get(self.nu, self.profile) if own else self.profile

    def embed(self, x: Tensor, policy: Policy) -> Cloud:
        reach = float(x.detach().abs().max()) * self.as_profile().scale * x[0].numel()
        if reach > math.sqrt(torch.finfo(x.dtype).max) / 16:  # a polynomial times e⁻ᶻ would be NaN
            raise ValueError(f"the distances overflow {x.dtype}: rescale the points")
        return super().embed(x, policy)

    def profile(self, distance: Tensor) -> Tensor:
        if self.nu in _CLOSED_FORMS:
            return _CLOSED_FORMS[self.nu](distance)
        z = math.sqrt(2 * self.nu) * distance
        values = self._term(z, self.nu, at_zero=1)
        if z.requires_grad:  # d(z^ν K_ν)/dz = −z^ν K_(ν−1)
            values = values - (z - z.detach()) * self._term(z, self.nu - 1, at_zero=0)
        return values

    def _term(self, z: Tensor, order: float, at_zero: float) -> Tensor:
        points = z.detach().cpu().double().numpy().clip(max=1e4)
        with np.errstate(invalid="ignore"):
            values = 2 * (points / 2) ** self.nu * special.kv(order, points) / math.gamma(self.nu)
        return torch.from_numpy(np.nan_to_num(values, nan=at_zero, posinf=at_zero)).to(z)
