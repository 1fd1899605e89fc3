"""Neural networks as plain data. NumPy computes their outputs, and torch only builds them."""

from shapcheck.networks.activations import ACTIVATIONS, Activation
from shapcheck.networks.chain import Chain, Residual
from shapcheck.networks.layer import Layer, Trace
from shapcheck.networks.linear import BatchNorm, Convolution, Dense, Dropout
from shapcheck.networks.mixing import Normalised, Pool, Products
from shapcheck.networks.recurrent import Recurrent

__all__ = [
    "ACTIVATIONS",
    "Activation",
    "BatchNorm",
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
