"""Networks, their kernels at infinite and finite width, and their training."""

from cntk_lib.nets.hinge import HingeFlow, hinge_flow
from cntk_lib.nets.layer import Act, Affine, Layer, Pool, Signal
from cntk_lib.nets.layers import Activation, AvgPool, Conv, Dense, Erf, Flatten, GlobalAvgPool, Relu
from cntk_lib.nets.network import Network

__all__ = [
    "Act",
    "Activation",
    "Affine",
    "AvgPool",
    "Conv",
    "Dense",
    "Erf",
    "Flatten",
    "GlobalAvgPool",
    "HingeFlow",
    "Layer",
    "Network",
    "Pool",
    "Relu",
    "Signal",
    "hinge_flow",
]
