"""Conversions from the layouts that libraries commonly return."""

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract.arrays import Floats


def from_bias_column(contributions: ArrayLike) -> tuple[Floats, Floats]:
    """Split the output of XGBoost's `pred_contribs`, or one like it, into values and base.

    Args:
        contributions: `(n, M + 1)`, or `(n, K, M + 1)` for K outputs, with the bias last.

    Returns:
        The values, `(n, M)` or `(n, M, K)`, and the base, `(n,)` or `(n, K)`.
    """
    array = np.asarray(contributions, dtype=np.float64)
    return np.moveaxis(array[..., :-1], -1, 1), array[..., -1]


def from_class_first(per_class: ArrayLike) -> Floats:
    """Move the axis of the outputs from the front to the end, where shapcheck has it.

    Args:
        per_class: An array such as `(K, n, M)`, or a list with one array for each output.

    Returns:
        An array such as `(n, M, K)`.
    """
    return np.moveaxis(np.asarray(per_class, dtype=np.float64), 0, -1)


def from_whole_pairs(pairs: ArrayLike, values: ArrayLike) -> Floats:
    """Make shap's interaction matrix from whole pair indices, such as shapiq's.

    Args:
        pairs: A symmetric `(n, M, M)` array with each pair's whole index. Its diagonal is not read.
        values: The Shapley values, `(n, M)`.

    Returns:
        `(n, M, M)`, with half of each pair on either side of the diagonal. The diagonal has the
        main effects, φ_ii = φ_i − Σ_{j≠i} φ_ij.
    """
    matrix = np.asarray(pairs, dtype=np.float64) / 2
    diagonal = np.arange(matrix.shape[1])
    matrix[:, diagonal, diagonal] = 0
    matrix[:, diagonal, diagonal] = np.asarray(values) - matrix.sum(axis=2)
    return matrix
