"""The refusal of a result that cannot fit in memory.

The system hands out pages on first use, so without this it would kill the process late in the work.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import Ensemble

# A container's limit, in control groups of version 2 and 1.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The rest is for the system, the model, the rows and the work.
_RESULT_SHARE = 0.8


def row_size(ensemble: Ensemble, interactions: bool, player_count: int | None = None) -> int:
    """The numbers in the result for one row."""
    features = player_count or ensemble.n_features
    return (1 + features + interactions * features**2) * ensemble.n_outputs


def check_room(rows: int, features: int, outputs: int, interactions: bool) -> None:
    limit, each = memory_limit(), 8 * (1 + features + interactions * features**2) * outputs
    if limit is None or rows * each <= _RESULT_SHARE * limit:
        return
    ways = ["use a machine with more memory"]
    if interactions:
        ways.insert(0, "leave out the interactions")
    if fitting := limit // 2 // each:
        ways.insert(0, f"explain at most {fitting:,} rows at a time and save or reduce each part")
    raise UsageError(
        f"The {'interactions' if interactions else 'values'} for {rows:,} rows, "
        f"{features:,} features and {outputs:,} output(s) "
        f"take {rows * each / 1e9:,.1f} GB, and there is room for "
        f"{_RESULT_SHARE * limit / 1e9:,.1f} GB. {', or '.join(ways).capitalize()}."
    )


@cache
def memory_limit() -> int | None:
    """The bytes of physical memory, or a container's lower limit. None if neither is known."""
    limits = []
    # Windows has no sysconf. It commits memory when asked, so NumPy refuses by itself.
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for file in _LIMIT_FILES:
        # Without a limit there is no such file, or the word "max" in it.
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_bytes()))
    return min((limit for limit in limits if limit > 0), default=None)
