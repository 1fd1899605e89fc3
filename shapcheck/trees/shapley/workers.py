"""Solves tiles in this process, or through joblib."""

import sys
from collections.abc import Iterator, Sequence
from numbers import Integral

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.trees.shapley.bits import slices
from shapcheck.trees.shapley.tile import Sums, Tile

_TILES_PER_WORKER = 4


def solve_in_order(tiles: Sequence[Tile], n_jobs: int | None) -> Iterator[Sums]:
    """The sums of each tile. With `n_jobs=None`, an active `joblib.parallel_config` decides."""
    workers = _count_workers(n_jobs)
    if workers == 1 or len(tiles) < 2:
        yield from map(Tile.solve, tiles)
        return
    joblib = require("joblib", "n_jobs")
    # Waves bound the results that wait in memory, and not every backend can stream them.
    with joblib.Parallel(n_jobs=n_jobs) as parallel:
        for wave in slices(len(tiles), _TILES_PER_WORKER * workers):
            yield from parallel(joblib.delayed(Tile.solve)(tile) for tile in tiles[wave])


def _count_workers(n_jobs: object) -> int:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise UsageError(f"n_jobs is {n_jobs!r}. Give a number of workers, or -1 for all cores.")
    # No configuration can be active before joblib has been imported.
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    return int(require("joblib", "n_jobs").effective_n_jobs(n_jobs))
