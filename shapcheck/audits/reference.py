"""The truth that an audit can afford: exact on as many rows as fit, and sampled on some more."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.audits.results import Reference
from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import TooCostly
from shapcheck.contract.words import counted
from shapcheck.games import SHAPLEY
from shapcheck.games.table import MAX_FEATURES
from shapcheck.models import Problem, Truth, estimate
from shapcheck.models.cost import Cost, cost_of, duration
from shapcheck.models.estimate import Estimate
from shapcheck.models.model import Work
from shapcheck.models.truth import predictions_of
from shapcheck.trees.shapley.workers import count_workers

# As shares of a row's largest value: where sampling stops, and the most that can still be a pass.
_FINE, COARSEST = 0.1, 0.3
# About what a sampled row costs. A row with fewer predictions is better enumerated.
_SAMPLED_PREDICTIONS = 2**20
# The fewest draws that show a model's rare outputs, and the most that one row is worth.
_LEAST_DRAWS, _MOST_DRAWS = 2**13, 2**18
# One sampled row may take this share of the time.
_ROW_SHARE = 1 / 3

_LOG = logging.getLogger("shapcheck")


def affordable(
    problem: Problem, work: Work, seed: int, first: Callable[[], Ints]
) -> tuple[Ints, Truth, Reference | None]:
    """The rows that get a truth, that truth, and what it rests on if it is not exact for all rows.

    Args:
        first: Gives the rows to take before any other. The others are taken at random.
    """
    try:
        return np.arange(problem.X.shape[0]), Truth.of(problem, work), None
    except TooCostly:
        cost = cost_of(problem)
    jobs = count_workers(work.n_jobs)
    seconds = float(cost.predictions.sum()) * cost.pace() / jobs
    is_wide = cost.players.max() > MAX_FEATURES
    _LOG.warning(
        "Exact values for %s would take about %s%s. The audit judges as many rows as it can in "
        "about %s. Raise time_limit for more.",
        *(counted(len(cost.predictions), "row"), duration(seconds)),
        f", and at most {MAX_FEATURES} features are enumerated" if is_wide else "",
        duration(work.seconds),
    )
    rows, truth = sample(problem, cost, work, seed, first())
    margin = 0 * truth.size if truth.margin is None else truth.margin
    sampled = int(margin.reshape(len(rows), -1).any(axis=1).sum())
    return rows, truth, Reference(seconds, len(rows) - sampled, sampled, resolution_of(truth))


def resolution_of(truth: Truth) -> float:
    """The largest error that can pass for lack of an exact truth, as a share of its row's size."""
    if truth.margin is None:
        return 0.0
    return float(np.minimum(estimate.resolution(truth.margin, truth.largest).max(), 1e6))


def sample(
    problem: Problem, cost: Cost, work: Work, seed: int, first: Ints | None = None
) -> tuple[Ints, Truth]:
    """Some of the rows, in their order, and their truth. It takes about the work's time."""
    random = np.random.default_rng(abs(seed))
    order = random.permutation(len(cost.predictions))
    order = order if first is None else np.r_[first, order[~np.isin(order, first)]]
    seconds = cost.seconds[order] / count_workers(work.n_jobs)
    is_cheap = cost.predictions.max() <= _SAMPLED_PREDICTIONS and seconds[0] <= work.seconds
    only_exact = is_cheap or problem.index != SHAPLEY
    limit = work.seconds / (1 if only_exact else 2)
    is_exact = (seconds <= limit) & (np.cumsum(np.where(seconds <= limit, seconds, 0)) <= limit)
    if only_exact and not is_exact.any():
        raise TooCostly(
            "Even one exact row would take too long, and interactions and other indices are not "
            "sampled. Audit Shapley values alone, use fewer background rows, or raise time_limit."
        )
    rows, parts = order[is_exact], []
    if rows.size:
        parts.append(Truth.of(problem.with_rows(rows), replace(work, seconds=np.inf)))
    if only_exact or is_exact.all():
        return np.sort(rows), parts[0][np.argsort(rows)]
    left = replace(work, seconds=work.seconds - float(seconds[is_exact].sum()))
    sampled = dict(_sampled(problem, order[~is_exact], left, random))
    fine = {row: each for row, each in sampled.items() if each.resolution <= COARSEST}
    # A coarse row can still prove a failure, if there is no other.
    sampled = fine if fine or parts else sampled
    parts += [_as_truth(problem.with_rows(np.array([row])), each) for row, each in sampled.items()]
    rows = np.r_[rows, list(sampled)].astype(np.int64)
    return np.sort(rows), _joined(problem.with_rows(rows), parts)[np.argsort(rows)]


def _sampled(
    problem: Problem, rows: Ints, work: Work, random: np.random.Generator
) -> Iterator[tuple[int, Estimate]]:
    L = estimate.exponent(len(rows) * problem.n_players * problem.model.n_outputs)
    start = time.perf_counter()
    for row in rows.tolist():
        begun = time.perf_counter()
        for found in estimate.estimates(problem.with_rows(np.array([row])), random, L):
            # The next look would take as long again.
            is_late = 2 * (time.perf_counter() - begun) > _ROW_SHARE * work.seconds
            enough = _LEAST_DRAWS if found.resolution <= _FINE else _MOST_DRAWS
            if is_late or found.draws >= enough:
                break
        yield row, found
        now = time.perf_counter()
        if work.progress:
            work.progress(min(1000, int(1000 * (now - start) / work.seconds)), 1000)
        if 2 * now - begun - start > work.seconds:
            return


def _as_truth(problem: Problem, found: Estimate) -> Truth:
    """The base and the prediction are exact."""
    outputs: Any = 0 if problem.model.n_outputs == 1 else slice(None)
    base = problem.values(np.zeros((1, problem.n_players), dtype=np.bool_))[:, outputs, 0]
    values, margin, seen = (
        each[None, ..., outputs] for each in (found.values, found.margin, found.largest_term)
    )
    return Truth(problem, values, base, None, *predictions_of(problem), seen=seen, margin=margin)


def _joined(problem: Problem, parts: list[Truth]) -> Truth:
    def of_all(name: str) -> Any:
        arrays = ((getattr(part, name), part.size) for part in parts)
        return np.concatenate([0 * size if array is None else array for array, size in arrays])

    values, base, prediction, size = map(of_all, ("values", "base", "prediction", "size"))
    extra = {name: of_all(name) for name in ("seen", "margin")}
    return Truth(problem, values, base, None, prediction, size, **extra)
