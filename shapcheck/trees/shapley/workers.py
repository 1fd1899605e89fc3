"""Solves tiles in this process, or through joblib."""

import sys
from collections.abc import Iterator
from itertools import islice
from numbers import Integral
from typing import Protocol, TypeVar

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require

Tag = TypeVar("Tag")
Sums = TypeVar("Sums", covariant=True)

_TILES_PER_WORKER = 4


class Task(Protocol[Sums]):
    def solve(self) -> Sums: ...


def solve_in_order(
    plan: Iterator[tuple[Task[Sums], Tag]], n_jobs: int | None
) -> Iterator[tuple[Sums, Tag]]:
    """Each tile's sums and tag. With `n_jobs=None`, an active `joblib.parallel_config` decides."""
    workers = count_workers(n_jobs)
    if workers == 1:
        yield from ((tile.solve(), tag) for tile, tag in plan)
        return
    joblib = require("joblib", "n_jobs")
    # Waves bound the tiles and results that wait in memory, and not every backend can stream.
    with joblib.Parallel(n_jobs=n_jobs) as parallel:
        while wave := list(islice(plan, _TILES_PER_WORKER * workers)):
            tiles, tags = zip(*wave, strict=True)
            yield from zip(parallel(joblib.delayed(t.solve)() for t in tiles), tags, strict=True)


def count_workers(n_jobs: object) -> int:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise UsageError(f"n_jobs is {n_jobs!r}. Give a number of workers, or -1 for all cores.")
    # No configuration can be active before joblib has been imported.
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    return int(require("joblib", "n_jobs").effective_n_jobs(n_jobs))
