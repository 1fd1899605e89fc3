"""Room for a result, or a refusal if it cannot fit."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import Ensemble


def row_size(ensemble: Ensemble, interactions: bool) -> int:
    """The numbers in the result for one row."""
    features = ensemble.n_features
    return (1 + features + interactions * features**2) * ensemble.n_outputs


def allocate(
    rows: int, ensemble: Ensemble, interactions: bool
) -> tuple[Floats, Floats, Floats | None]:
    """Zeros for the values, the base and the interactions.

    The system hands out pages on first use, so without a check a result that is too large would
    get the process killed late in the work.
    """
    features, outputs = ensemble.n_features, ensemble.n_outputs
    limit = memory_limit()
    if limit is not None and 8 * rows * row_size(ensemble, interactions) > limit:
        raise _too_large(rows, ensemble, interactions, limit)
    matrix = np.zeros((rows, features, features, outputs)) if interactions else None
    return np.zeros((rows, features, outputs)), np.zeros((rows, outputs)), matrix


@cache
def memory_limit(root: Path = Path("/")) -> int | None:
    """The bytes of physical memory, or a control group's lower limit. None if neither is known."""
    limits = []
    # Windows has no sysconf. It commits memory when asked, so NumPy refuses at once by itself.
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for file in _limit_files(root):
        # A group without a limit has no such file, or the word "max" in it.
        with suppress(OSError, ValueError):
            limits.append(int(file.read_bytes()))
    return min((limit for limit in limits if limit > 0), default=None)


def _limit_files(root: Path) -> list[Path]:
    """The limit files of this process's control groups and their ancestors, in versions 2 and 1."""
    try:
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return []
    files = []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        mount, group = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
        files += [mount / folder / name for folder in (group, *group.parents)]
    return files


def _too_large(rows: int, ensemble: Ensemble, interactions: bool, limit: int) -> UsageError:
    each = 8 * row_size(ensemble, interactions)
    ways = []
    # Half of the memory is left for the model, the rows and the work.
    if fitting := limit // 2 // each:
        ways.append(f"explain at most {fitting:,} rows at a time, and save or reduce each part")
    if interactions:
        ways.append("leave out the interactions")
    return UsageError(
        f"The {'interactions' if interactions else 'values'} for {rows:,} rows, "
        f"{ensemble.n_features:,} features and {ensemble.n_outputs:,} output(s) take "
        f"{rows * each / 1e9:,.1f} GB, and this process can have {limit / 1e9:,.1f} GB. "
        f"{', or '.join(ways or ['use a machine with more memory']).capitalize()}."
    )
