"""Conversions from the layouts that libraries commonly return."""

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract.arrays import Floats


def from_bias_column(contributions: ArrayLike) -> tuple[Floats, Floats]:
    """Split `(n, M + 1)` or `(n, K, M + 1)`, with the bias last, into values and base."""
    array = np.asarray(contributions, dtype=np.float64)
    return np.moveaxis(array[..., :-1], -1, 1), array[..., -1]


def from_class_first(per_class: ArrayLike) -> Floats:
    """Move the leading output axis of an array, or of a list of arrays, to the end."""
    return np.moveaxis(np.asarray(per_class, dtype=np.float64), 0, -1)


def from_whole_pairs(pairs: ArrayLike, values: ArrayLike) -> Floats:
    """The interaction matrix, from Shapley values and a symmetric array of whole pair indices.

    Each pair is halved. The diagonal becomes the main effects, φ_ii = φ_i − Σ_{j≠i} φ_ij.
    """
    matrix = np.asarray(pairs, dtype=np.float64) / 2
    diagonal = np.arange(matrix.shape[1])
    matrix[:, diagonal, diagonal] = 0
    matrix[:, diagonal, diagonal] = np.asarray(values) - matrix.sum(axis=2)
    return matrix
