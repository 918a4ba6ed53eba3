"""The tasks that a study plans."""

import torch
from torch import Tensor

from cntk_lib.jobs.task import Task


def data(values: Tensor) -> Task:
    """Data that many tasks share, so that it is hashed once and sent to a worker once."""
    return Task(_unchanged, {"values": values}, stored=False)


def _unchanged(values: Tensor, device: torch.device) -> Tensor:
    return values
