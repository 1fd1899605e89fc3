"""Parquet files."""

import re
from pathlib import Path
from typing import Any

from shapcheck.cli.files.capped import capped
from shapcheck.cli.files.numerals import arrow
from shapcheck.cli.files.sheets import Sheet, check_size


def read(path: Path, contents: bytes) -> Sheet:
    file = arrow(".parquet").ParquetFile(arrow().BufferReader(contents))
    cells = file.metadata.num_rows * file.metadata.num_columns
    check_size(path, cells, file.metadata.num_columns)

    def checked_table() -> Any:
        table = file.read(use_threads=False)
        table.validate(full=True)
        return table

    table = capped(checked_table, max(len(contents), cells), f"Cannot read {path}")
    heads = [re.sub(r"^__index_level_\d+__$", "", head) for head in table.column_names]
    return Sheet(path, heads, table.columns, is_typed=True)
