"""Neural networks: the suite's as plain data, and the work on a user's torch module.

NumPy computes the outputs of the suite's networks, and torch only builds them.
"""

from shapcheck.networks.layers import (
    ACTIVATIONS,
    GATES,
    RELU,
    Activation,
    BatchNorm,
    Cell,
    Chain,
    Convolution,
    Dense,
    Dropout,
    Layer,
    Normalised,
    Pool,
    Products,
    Recurrent,
    Residual,
    Trace,
)

__all__ = [
    "ACTIVATIONS",
    "GATES",
    "RELU",
    "Activation",
    "BatchNorm",
    "Cell",
    "Chain",
    "Convolution",
    "Dense",
    "Dropout",
    "Layer",
    "Normalised",
    "Pool",
    "Products",
    "Recurrent",
    "Residual",
    "Trace",
]
