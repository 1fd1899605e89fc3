"""The forms in which rows reach an explainer.

Regression tests copy the source of these functions, so each one stands alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def as_array(rows: np.ndarray) -> object:
    return np.array(rows, dtype=np.float64, order="C")


def as_float32(rows: np.ndarray) -> object:
    return np.array(rows, dtype=np.float32, order="C")


def as_int64(rows: np.ndarray) -> object:
    return np.array(rows, dtype=np.int64, order="C")


def as_uint8(rows: np.ndarray) -> object:
    return np.array(rows, dtype=np.uint8, order="C")


def as_fortran(rows: np.ndarray) -> object:
    return np.array(rows, order="F")


def as_view(rows: np.ndarray) -> object:
    view = np.full((2 * len(rows), 2 * rows.shape[1]), 9.0)[::2, 1::2]
    view[:] = rows
    return view


def as_reversed_view(rows: np.ndarray) -> object:
    return rows[::-1, ::-1].copy()[::-1, ::-1]


def as_frame(rows: np.ndarray) -> object:
    import pandas as pd

    # Neither the names nor the index are in sorted order.
    names = [f"{'zam'[j % 3]}{j}" for j in range(rows.shape[1])]
    return pd.DataFrame(rows.copy(), columns=names, index=range(len(rows), 0, -1))


def as_numbered_frame(rows: np.ndarray) -> object:
    import pandas as pd

    return pd.DataFrame(rows.copy(), columns=range(rows.shape[1] - 1, -1, -1))


def as_csr(rows: np.ndarray) -> object:
    from scipy import sparse

    return sparse.csr_matrix(rows)


def as_csc(rows: np.ndarray) -> object:
    from scipy import sparse

    return sparse.csc_matrix(rows)


@dataclass(frozen=True)
class Container:
    """`trait` is the name by which an explainer declines it."""

    convert: Callable[[np.ndarray], object]
    text: str
    trait: str | None = None


CONTAINERS = {
    "array": Container(as_array, "a float64 array"),
    "float32": Container(as_float32, "a float32 array", "float32"),
    "int64": Container(as_int64, "an int64 array", "integer"),
    "uint8": Container(as_uint8, "a uint8 array", "integer"),
    "fortran": Container(as_fortran, "a Fortran-ordered array", "strided"),
    "view": Container(as_view, "a strided view", "strided"),
    "reversed-view": Container(as_reversed_view, "a view with negative strides", "strided"),
    "frame": Container(as_frame, "a DataFrame", "dataframe"),
    "numbered-frame": Container(as_numbered_frame, "a DataFrame with integer labels", "dataframe"),
    "csr": Container(as_csr, "a CSR matrix", "sparse"),
    "csc": Container(as_csc, "a CSC matrix", "sparse"),
}
