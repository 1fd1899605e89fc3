"""polars and Arrow tables. They are handled as pandas DataFrames, and handed back as they came."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require


def is_arrow(rows: Any) -> bool:
    """Whether it is a table of polars or of PyArrow."""
    return all(hasattr(rows, name) for name in ("to_pandas", "schema", "shape"))


def as_pandas(rows: Any) -> Any:
    """Rows of any other kind stay as they are."""
    if not is_arrow(rows):
        return rows
    for library in ("pandas", "pyarrow"):
        require(library, "A polars or Arrow table")
    return rows.to_pandas()


def restorer(tables: Sequence[Any]) -> Callable[[Any], Any]:
    """A function that turns a DataFrame into a table like the first of these.

    pandas has one missing number, so a column may hold nulls or NaN, but not both.
    """
    like, tables = tables[0], list(filter(is_arrow, tables))
    is_polars, arrow = hasattr(like, "to_arrow"), require("pyarrow", "A polars or Arrow table")
    nulls, nans = set[str](), set[str]()
    for table in (each.to_arrow() if hasattr(each, "to_arrow") else each for each in tables):
        for name, column in zip(table.column_names, table.columns, strict=True):
            if arrow.types.is_floating(column.type):
                nulls |= {name} if column.null_count else set()
                nans |= {name} if np.isnan(column.drop_null().to_numpy()).any() else set()
    for name in sorted(nulls & nans):
        raise UsageError(f"The column {name!r} has both nulls and NaN. Use one of them for both.")
    empty = like.head(0) if is_polars else like.schema

    def restored(frame: Any) -> Any:
        columns = {n: arrow.array(c, from_pandas=n not in nans) for n, c in frame.items()}
        if is_polars:
            return type(empty)(arrow.table(columns)).cast(dict(empty.schema))
        return arrow.table({n: c.cast(empty.field(n).type) for n, c in columns.items()})

    return restored
