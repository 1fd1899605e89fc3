"""NumPy's .npy files, without objects."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.cli.files.sheets import check_size


def read(path: Path, contents: bytes) -> Any:
    file, form = io.BytesIO(contents), np.lib.format
    is_first_version = form.read_magic(file) == (1, 0)
    read_header = form.read_array_header_1_0 if is_first_version else form.read_array_header_2_0
    shape, _, dtype = read_header(file)
    cells, size = math.prod(shape), len(contents) - file.tell()
    # NumPy allocates what the header asks for, before it reads.
    if not dtype.hasobject and cells * dtype.itemsize != size:
        raise ValueError(f"its header gives the shape {shape}, and {size:,} bytes of data follow")
    if not cells:
        raise ValueError(f"its shape {shape} holds no numbers")
    if dtype.kind not in "biufUSO":
        raise ValueError(f"it holds {dtype}, where numbers belong")
    check_size(path, cells, math.prod(shape[1:2]))
    array = np.load(io.BytesIO(contents), allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
