"""Choose between fused code and the torch path for a profile."""

import torch
from torch import Tensor

from cntk_lib.compute import cpu, cuda, distances, jit
from cntk_lib.compute.distances import Cloud
from cntk_lib.compute.formulas import FUSIBLE, Profile
from cntk_lib.compute.tiles import Options, Tiling, spans

BACKENDS = {"cpu": cpu.tiling, "cuda": cuda.tiling}
# Torch does this many evaluations in a few hundredths of a second: less than any compilation.
SMALL_JOB = 2**21
_WIDEST_SCALE = 1e10  # beyond it, squared differences would need scaling before they are summed
_SCAN = 2**20  # entries searched for NaN at once


def tiling(profile: Profile, x: Cloud, y: Cloud, options: Options) -> Tiling:
    backend = BACKENDS.get(x.points.device.type) if _should_fuse(profile, x, y, options) else None
    fused = backend(profile, x, y, options) if backend else None
    if fused is None:
        return distances.tiling(profile, x, y, options)

    def fill(out: Tensor, rows: slice, cols: slice) -> None:
        if not fused.fill(out, rows, cols):
            return
        # Fused code leaves close pairs to the torch path, so both are equally accurate on them.
        for part in spans(len(out), max(1, _SCAN // out.shape[1])):
            i, j = out[part].isnan().nonzero().T
            out[part][i, j] = distances.listed(profile, x[rows][part], y[cols], i, j, options)

    return Tiling(fill, fused.pairs)


def patch_tiling(profile: Profile, x: Cloud, y: Cloud, options: Options) -> Tiling | None:
    """`cpu.patch_tiling`, where it can be used."""
    usable = x.points.device.type == "cpu" and _should_fuse(profile, x, y, options)
    return cpu.patch_tiling(profile, x, y) if usable else None


def _should_fuse(profile: Profile, x: Cloud, y: Cloud, options: Options) -> bool:
    differentiated = torch.is_grad_enabled() and (x.points.requires_grad or y.points.requires_grad)
    if differentiated or profile.formula not in FUSIBLE:
        return False
    if not 1 / _WIDEST_SCALE < profile.scale < _WIDEST_SCALE:
        return False
    wanted = len(x) * len(y) * x.shifts > SMALL_JOB if options.fused is None else options.fused
    return wanted and (x.points.is_cuda or jit.available())
