"""The refusal of a result that cannot fit in memory."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import Ensemble


def row_size(ensemble: Ensemble, interactions: bool) -> int:
    """The numbers in the result for one row."""
    features = ensemble.n_features
    return (1 + features + interactions * features**2) * ensemble.n_outputs


def check_room(rows: int, ensemble: Ensemble, interactions: bool) -> None:
    """The system hands out pages on first use, so it would kill the process late in the work."""
    limit = memory_limit()
    if limit is not None and 8 * rows * row_size(ensemble, interactions) > limit:
        raise _too_large(rows, ensemble, interactions, limit)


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
