"""Games given as a table of v(S).

The last axis of a table has 2^M entries. Entry s is the coalition that holds feature i if bit i of
s is set. Any leading axes are kept.
"""

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.errors import UsageError

MAX_FEATURES = 20


def coalitions(features: int) -> Bools:
    """The `(2^M, M)` membership matrix, in the order of a table."""
    if features > MAX_FEATURES:
        raise UsageError(
            f"A table of {features} features has 2^{features} coalitions. "
            f"The limit is {MAX_FEATURES} features."
        )
    return (np.arange(2**features)[:, None] >> np.arange(features) & 1).astype(np.bool_)


def mobius(table: ArrayLike) -> Floats:
    """m(T) = Σ_{S⊆T} (−1)^(|T|−|S|) v(S), by the fast transform."""
    result = np.array(table, dtype=np.float64, order="C")
    for bit in range(_features(result)):
        halves = result.reshape(-1, 2, 2**bit)
        halves[:, 1] -= halves[:, 0]
    return result


def shapley_values(table: ArrayLike) -> Floats:
    """φ_i = Σ_{T∋i} m(T) / |T|."""
    coefficients = mobius(table)
    members = coalitions(_features(coefficients))
    return np.asarray(coefficients / np.maximum(members.sum(axis=1), 1) @ members)


def interaction_matrix(table: ArrayLike) -> Floats:
    """φ_ij = Σ_{T∋i,j} m(T) / (2(|T| − 1)), with the main effects on the diagonal."""
    coefficients = mobius(table)
    members = coalitions(_features(coefficients))
    shares = coefficients / (2 * np.maximum(members.sum(axis=1) - 1, 1))
    pairs = np.stack([shares[..., has] @ members[has] for has in members.T], axis=-2)
    return with_main_effects(pairs, shapley_values(table))


def main_effects(table: ArrayLike) -> Floats:
    """The diagonal φ_ii. It equals v(i) − v(∅) only while no three features interact."""
    return np.diagonal(interaction_matrix(table), axis1=-2, axis2=-1).copy()


def with_main_effects(pairs: Floats, values: Floats) -> Floats:
    """Set the diagonal of `(..., M, M)` to φ_ii = φ_i − Σ_{j≠i} φ_ij, in place."""
    diagonal = np.arange(values.shape[-1])
    pairs[..., diagonal, diagonal] = 0
    pairs[..., diagonal, diagonal] = values - pairs.sum(axis=-1)
    return pairs


def _features(table: Floats) -> int:
    size = table.shape[-1] if table.ndim else 0
    if size < 2 or size & (size - 1):
        raise UsageError(f"A coalition table needs 2^M entries on its last axis, not {size}.")
    return size.bit_length() - 1
