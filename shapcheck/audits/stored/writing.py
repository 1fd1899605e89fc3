"""Lays out exact values as a table that is read again as stored values."""

from typing import Any

import numpy as np

from shapcheck.contract.attribution import Attribution
from shapcheck.contract.extras import require
from shapcheck.patterns.inputs import names_of
from shapcheck.tables.containers import is_frame


def as_frame(exact: Attribution) -> Any:
    """Several outputs add ":0", ":1"… to each heading. The key of the rows comes first."""
    assert exact.base is not None
    names, base_name = names_of(None, exact.feature_names, exact.values.shape[1]), "base_value"
    while base_name in names:
        base_name = f"_{base_name}"
    values, base = (array.reshape(len(array), -1) for array in (exact.values, exact.base))
    ends = [f":{k}" for k in range(base.shape[1])] if base.shape[1] > 1 else [""]
    columns = [name + end for name in (*names, base_name) for end in ends]
    frame = require("pandas", "A table").DataFrame(np.hstack([values, base]), columns=columns)
    index = exact.data.index if is_frame(exact.data) else None
    if index is None or None in index.names or set(map(str, index.names)) & set(columns):
        return frame
    return frame.set_axis(index).reset_index()
