"""Lay the points out for the Triton routines, and trust each only once it has matched torch."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cntk_lib.backends.torch import correlation, distances
from cntk_lib.backends.torch.distances import CLOSE, MOST_DIRECT_COORDINATES, Cloud, centred
from cntk_lib.core.policy import Policy, current
from cntk_lib.core.tiles import NoRoutine, Tiling
from cntk_lib.core.warn import warn
from cntk_lib.maths import polynomials
from cntk_lib.maths.formulas import Profile
from cntk_lib.maths.shifts import shift_table

_WIDEST = 126  # the horizontal shifts of a wider image would not fit in registers
_EVALUATIONS_PER_TILE = 2**32
_TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-10}
_BLOCKS = (32, 16, 8, 4)  # the sides of a program's square, from the one that reuses most
#: The block that each routine was checked with; None if it is not to be used.
_trusted: dict[Hashable, int | None] = {}


def tiling(profile: Profile, x: Cloud, y: Cloud, policy: Policy) -> Tiling:
    """Like `cpu.tiling`."""
    shape = x.points.shape[1:]
    if _is_spectral(x) and (len(shape) > 3 or shape[-1] > _WIDEST):
        raise NoRoutine(f"on CUDA that shifts at most two axes, of a width up to {_WIDEST}")
    key = (profile.formula, shape, x.points.dtype, x.points.device)
    if key not in _trusted:
        with _distrust_on_failure(key):
            _trusted[key] = _checked_block(profile, x.points)
    if not (block := _trusted[key]):
        raise NoRoutine("its Triton routine failed, or did not fit in this GPU's registers")
    launch = _launcher(profile, x, y, block)
    fallback = functools.cache(lambda: distances.tiling(profile, x, y, policy))

    def fill(out: Tensor, rows: slice, cols: slice) -> object:
        if _trusted[key]:
            with _distrust_on_failure(key):  # Triton may compile again for a new alignment
                launch(out, rows, cols)
                return bool(out.sum().isnan())
        fallback().cover(out, rows, cols)
        return False

    most = policy.batch(2 * x.points.element_size(), x.points.device)
    return Tiling(fill, max(1, min(most, _EVALUATIONS_PER_TILE // x.shifts)))


@contextlib.contextmanager
def _distrust_on_failure(key: Hashable) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton's failures have no common type
        _trusted[key] = None
        warn(
            f"The fused CUDA code failed ({type(error).__name__}: {error}). "
            "Using plain torch, which gives the right values more slowly.",
            RuntimeWarning,
        )


def _checked_block(profile: Profile, like: Tensor) -> int | None:
    """Compare with the torch path on random unit vectors, where every entry is of order one."""
    rng = np.random.default_rng(0)

    def cloud(count: int) -> Cloud:
        points = rng.standard_normal((count, like[0].numel()))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        weights = like.new_tensor(rng.uniform(0.5, 1, count))
        return Cloud(like.new_tensor(points).view(count, *like.shape[1:]), weights)

    profile = profile if profile.angular else replace(profile, scale=0.7)
    x, y, everything = cloud(19), cloud(35), (slice(0, 19), slice(0, 35))
    fused, plain = like.new_zeros((2, 19, 35))
    if not (block := block_without_spills(profile, x, y, fused)):
        return None
    distances.tiling(profile, x, y, current()).cover(plain, *everything)
    error = float((fused - plain).abs().nan_to_num(0).max())
    if error > _TOLERANCE[like.dtype] or fused.isnan().all():
        raise ArithmeticError(f"it disagrees with torch by {(fused - plain).abs().max():.1e}")
    return block


def block_without_spills(profile: Profile, x: Cloud, y: Cloud, out: Tensor) -> int | None:
    """The largest block whose work fits in registers, after filling ``out`` with it.

    Only the compiler can tell: the answer turns on the shape, the GPU and Triton's version.
    """
    for block in _BLOCKS[1:] if _is_spectral(x) else _BLOCKS:
        compiled = _launcher(profile, x, y, block)(out, slice(0, len(x)), slice(0, len(y)))
        if compiled is None or not compiled.n_spills:  # the interpreter compiles nothing
            return block
    return None


def _is_spectral(x: Cloud) -> bool:
    return x.points[0].numel() > MOST_DIRECT_COORDINATES and x.shifts > 1


def _launcher(
    profile: Profile, x: Cloud, y: Cloud, block: int
) -> Callable[[Tensor, slice, slice], Any]:
    """A function that fills a tile, and returns the compiled routine."""
    from cntk_lib.backends.triton import cuda_routines  # Triton is optional, and slow to import

    like = x.points
    if like[0].numel() <= MOST_DIRECT_COORDINATES:
        routine, arguments = cuda_routines.from_differences, _direct(profile, x, y)
    elif x.shifts == 1:
        routine, arguments = cuda_routines.from_products, _dense(profile, x, y)
    else:
        routine, arguments = cuda_routines.from_row_spectra, _spectral(profile, x, y)
    arc = like.new_tensor(polynomials.arc_over_chord(8 * like.element_size()))
    x_weights, y_weights = (
        like.new_ones(len(cloud)) if cloud.weights is None else cloud.weights.contiguous()
        for cloud in (x, y)
    )

    def launch(out: Tensor, rows: slice, cols: slice) -> Any:
        n, m = out.shape
        with torch.cuda.device_of(out):
            return routine[(math.ceil(n / block) * math.ceil(m / block),)](
                out=out,
                out_stride=out.stride(0),
                n=n,
                m=m,
                x_weights=x_weights[rows],
                y_weights=y_weights[cols],
                arc=arc,
                **arguments(rows, cols),
                FORMULA=cuda_routines.translated(profile.formula),
                ARC_TERMS=len(arc) if profile.angular else 0,
                CLOSE=CLOSE[like.dtype],
                BLOCK=block,
                num_warps=8,
                enable_fp_fusion=True,
            )

    return launch


Arguments = Callable[[slice, slice], dict[str, Any]]


def _direct(profile: Profile, x: Cloud, y: Cloud) -> Arguments:
    left, right = x.points.contiguous(), y.points.contiguous()
    fixed = {
        "sources": shift_table(left),
        "scale_squared": left.new_full((1,), profile.scale**2),
        "SIZE": left[0].numel(),
        "SHIFTS": x.shifts,
    }
    return lambda rows, cols: {"x": left[rows], "y": right[cols], **fixed}


def _dense(profile: Profile, x: Cloud, y: Cloud) -> Arguments:
    right, y_squares = centred(y.points, y.centre(), profile)
    left, x_squares = (right, y_squares) if x is y else centred(x.points, y.centre(), profile)

    def arguments(rows: slice, cols: slice) -> dict[str, Any]:
        products = correlation.exact_matmul(left[rows].flatten(1), right[cols].flatten(1).T)
        return {
            "products": products.contiguous(),
            "x_squares": x_squares[rows],
            "y_squares": y_squares[cols],
        }

    return arguments


def _spectral(profile: Profile, x: Cloud, y: Cloud) -> Arguments:
    width = x.points.shape[-1]
    lines, half = x.points[0].numel() // width, 2 ** (width // 2).bit_length()

    def row_spectra(cloud: Cloud) -> tuple[Tensor, Tensor]:
        points, squares = centred(cloud.points, y.centre(), profile)
        spectra = torch.view_as_real(torch.fft.rfft(points.reshape(-1, lines, width)))
        return spectra.movedim(1, -1).contiguous(), squares

    right, y_squares = row_spectra(y)
    left, x_squares = (right, y_squares) if x is y else row_spectra(x)
    frequencies = np.arange(width // 2 + 1)[:, None]
    # Every frequency but zero and Nyquist's stands for its negative too.
    waves = np.exp(2j * np.pi * (frequencies * np.arange(half) % width) / width) / width
    waves *= np.where(2 * frequencies % width == 0, 1, 2)
    fixed = {
        "waves": left.new_tensor(np.stack([waves.real, waves.imag], axis=1)),
        "LINES": lines,
        "HEIGHT": x.shifts // width,
        "WIDTH": width,
        "HALF": half,
    }
    return lambda rows, cols: {
        "x": left[rows],
        "y": right[cols],
        "x_squares": x_squares[rows],
        "y_squares": y_squares[cols],
        **fixed,
    }
