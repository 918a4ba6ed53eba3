"""Inner products of points (n, channels, *space) with all cyclic shifts of other points."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cntk_lib.maths.shifts import shifted_copies

_MOST_DIRECT_SHIFTS = 64  # up to here one matrix product over shifted copies beats torch's FFT


def exact_matmul(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b`` in full precision, even if the user has allowed TF32 or bfloat16 products."""
    backend = torch.backends.cuda if a.is_cuda else torch.backends.mkldnn
    if a.dtype == torch.float32 and backend.matmul.fp32_precision not in ("none", "ieee"):
        return (a.double() @ b.double()).float()
    return a @ b


def transform(points: Tensor) -> Tensor:
    """The form in which `correlate` wants its points: their spectra, if they are large."""
    if math.prod(points.shape[2:]) <= _MOST_DIRECT_SHIFTS:
        return points
    return torch.fft.rfftn(points, dim=tuple(range(2, points.ndim)))


def correlate(x: Tensor, y: Tensor, space: Sequence[int], paired: bool) -> Tensor:
    """⟨x_i, t_a y_j⟩ from transformed points: (n, m, shifts), or (n, 1, shifts) for j = i."""
    if x.is_complex():
        x, y = x.conj().resolve_conj()[:, None], y[:, None] if paired else y[None]
        product = x[:, :, 0] * y[:, :, 0]
        for channel in range(1, x.shape[2]):
            product = torch.addcmul(product, x[:, :, channel], y[:, :, channel])
        return torch.fft.irfftn(product, s=tuple(space)).flatten(2)
    shifts = torch.arange(math.prod(space), device=x.device)
    copies = shifted_copies(y, shifts).flatten(2) if space else y[:, None]
    if paired:
        return (x.flatten(1)[:, None] * copies).sum(2)[:, None]
    return exact_matmul(x.flatten(1), copies.flatten(0, 1).T).view(len(x), len(y), -1)


def copy_size(points: Tensor) -> int:
    """How many numbers `correlate` makes for each y, besides its result."""
    pixels = math.prod(points.shape[2:])
    return points[0].numel() * pixels if 1 < pixels <= _MOST_DIRECT_SHIFTS else 0
