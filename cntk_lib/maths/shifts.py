"""Cyclic shifts of points (n, channels, *space).

Shift number a moves every channel alike: (t_a y)[p] = y[p + a], with a and p counted over the
flattened space. Points with no space axes have one shift.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def shift_indices(space: Sequence[int], shifts: Tensor) -> Tensor:
    """Row k lists where each pixel of the point moved by ``shifts[k]`` comes from."""
    indices = shifts.new_zeros((len(shifts), 1))
    stride = math.prod(space)
    for length in space:
        stride //= length
        along = (shifts[:, None] // stride + torch.arange(length, device=shifts.device)) % length
        indices = (indices[:, :, None] + stride * along[:, None, :]).flatten(1)
    return indices


def shifted_copies(points: Tensor, shifts: Tensor) -> Tensor:
    """Every point under every one of ``shifts``, as (n, len(shifts), channels, pixels)."""
    flat = points.reshape(*points.shape[:2], -1)
    return flat[:, :, shift_indices(points.shape[2:], shifts)].transpose(1, 2)


def shift_table(points: Tensor) -> Tensor:
    """(shifts, coordinates): where each coordinate of a shifted point comes from."""
    coordinates = torch.arange(points[0].numel(), device=points.device).view(points[:1].shape)
    shifts = torch.arange(math.prod(points.shape[2:]), device=points.device)
    return shifted_copies(coordinates, shifts).reshape(len(shifts), -1).contiguous()


def shifted_each(points: Tensor, shifts: Tensor) -> Tensor:
    """Point k under ``shifts[k]``, in the shape of ``points``."""
    if points.ndim == 2:
        return points
    flat = points.flatten(2)
    indices = shift_indices(points.shape[2:], shifts)[:, None].expand_as(flat)
    return flat.gather(2, indices).view(points.shape)
