"""The runners of an audit: one calls an explainer, and one looks up stored values.

Both compute the truth in this process, where the user's model was read. `work` estimates what a
call costs without a clock, so that every budget of an audit gives the same report on any machine.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from shapcheck.audits.case import UserCase, UserFunction
from shapcheck.audits.stored import Stored
from shapcheck.cases import Case
from shapcheck.checks.trial import Reply, Request, Trial
from shapcheck.contract.arrays import Ints
from shapcheck.contract.attribution import with_players
from shapcheck.contract.errors import quietly
from shapcheck.contract.explainer import NETWORK_INDICES, Explainer, explainer
from shapcheck.contract.extensions import require
from shapcheck.contract.faults import Fault
from shapcheck.games import INDICES, SHAPLEY, Index
from shapcheck.runners.host import Host
from shapcheck.runners.isolated import Isolated, isolated_command
from shapcheck.runners.targets import Target
from shapcheck.runners.worker import Limits, Worker, give_back, take
from shapcheck.trees.shapley.resources import count_workers
from shapcheck.truth import Truth

# The time limit grows by this many seconds for each unit of `work`. shap takes 1/50 of it or less.
_SECONDS = 2e-5
# Reading a model costs an explainer as much as this many rows.
SETUP_ROWS = 50
_ORDINARY_DEPTH = 16
# The time limit of an explainer of functions doubles with each feature, up to this many.
_TIMED_FEATURES = 12


def work(case: UserCase, *, interactions: bool = False) -> float:
    """What one row costs a tree explainer, in leaves of ordinary depth."""
    model = case.model.read()
    leaves: float = max(1, model.term_counts[1])
    if model.trees is not None and case.background is None:
        # Path-dependent TreeSHAP spends the square of a leaf's depth on it.
        leaves *= max(1, model.trees.mean_squared_depth / _ORDINARY_DEPTH**2)
    return leaves * (1 + case.game.background_size / 10) * (case.n_features if interactions else 1)


class AuditRunner(ABC):
    """A `Runner` for the cases of a user's model.

    Attributes:
        label: The explainer's name in a report.
        is_stored: Whether it only looks up the answers for the user's rows.
        is_summed: Whether its values are only the sums of stored interactions.
        is_users_own: Whether the explainer is an object or a function that holds its own model.
        has_hung: Whether a call ran out of time, so that further calls are not worth the wait.
    """

    explainer: Explainer
    label: str
    is_stored = is_summed = is_users_own = has_hung = False

    def truth(self, case: Case, index: Index) -> Truth:
        assert isinstance(case, UserCase)
        return case.solve(case.model.read(), index)

    @abstractmethod
    def call(self, request: Request) -> Reply: ...

    def called_ahead(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        """Yield the trials. A runner may first make the calls of several of them at once."""
        return iter(trials)

    def close(self) -> None:  # noqa: B027
        """Give back any workers."""


class ExplainerRunner(AuditRunner):
    """Calls an explainer in this process or, with `limits`, in workers.

    Args:
        interactions: Whether the audit is about interactions. They can cost hundreds of times as
            much as values, so in any other audit a request for them is refused.
    """

    def __init__(
        self,
        target: Target,
        model: Any,
        *,
        interactions: bool,
        limits: Limits | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.explainer, self.label = target.explainer, target.label
        self.is_users_own = "model" not in target.explainer.arguments
        self._interactions, self._n_jobs = interactions, n_jobs
        width = 1 if self.is_users_own else count_workers(n_jobs)
        # An import is no part of what a call costs.
        for module in () if limits else target.explainer.requires:
            with quietly():
                require(module, target.label)
        seconds = limits.seconds if limits else None
        self._workers: list[Worker] = [take(limits) for _ in range(width)] if limits else []
        self._runners: list[Host | Isolated] = [
            Isolated(worker, target, seconds, model) for worker in self._workers
        ] or [Host(target.explainer, model)] * width

    def call(self, request: Request) -> Reply:
        if request.index.interactions and not self._interactions:
            return Reply("this audit does not ask for interactions")
        if self.has_hung:
            return Reply("an earlier call did not end")
        return self._recorded(self._runners[0].call(_with_time_limit(request)))

    def called_ahead(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        """Spread the calls with joblib, one wave at a time, which bounds the memory."""
        trials, width = iter(trials), len(self._runners)
        while wave := list(islice(trials, width)):
            # An explainer that cannot be sent to another process is called here.
            with suppress(pickle.PicklingError):
                replies = self._in_parallel(wave) if width > 1 else ()
                for trial, reply in zip(wave, replies, strict=False):
                    trial.remember(self._recorded(reply))
            yield from wave

    def close(self) -> None:
        for worker in self._workers:
            give_back(worker)

    def _in_parallel(self, wave: list[Trial]) -> Any:
        joblib = require("joblib", "n_jobs")
        calls = (
            joblib.delayed(runner.call)(_with_time_limit(trial.request()))
            for runner, trial in zip(self._runners, wave, strict=False)
        )
        # Workers are processes already, so threads are enough to wait for them.
        return joblib.Parallel(self._n_jobs, require="sharedmem" if self._workers else None)(calls)

    def _recorded(self, reply: Reply) -> Reply:
        self.has_hung |= isinstance(reply.outcome, Fault) and reply.outcome.kind == "hung"
        return reply


class CommandRunner(ExplainerRunner):
    """Calls a command, which is one process of its own and always has limits."""

    def __init__(self, target: Target, model: Any, *, interactions: bool, limits: Limits) -> None:
        super().__init__(target, model, interactions=interactions)
        self._isolated = isolated_command(target, limits, model)
        self._runners = [self._isolated]

    def close(self) -> None:
        self._isolated.close()


class StoredRunner(AuditRunner):
    """Replies with the stored values of a case's rows, with their players in the given order."""

    label, is_stored = "stored values", True

    def __init__(self, stored: Stored, players: Ints) -> None:
        index = stored.problem.index
        name: Any = next(name for name, kind in INDICES.items() if kind.title == index.title)
        options: Any = {"models": "torch"} if name in NETWORK_INDICES else {}
        declare = explainer(
            game="interventional", name=self.label, index=name, order=index.order, **options
        )
        # The declaration has no `interactions` argument, so one look-up gives all that is stored.
        self.explainer = declare(lambda X: None)
        self._stored, self._players, self.is_summed = stored, players, stored.is_summed

    def call(self, request: Request) -> Reply:
        assert isinstance(request.case, UserCase)
        rows, second = request.case.positions, self._stored.second_base
        found = with_players(self._stored.attribution.indexed(rows), self._players)
        if second is None or found.base is None or np.array_equal(found.base, second[rows]):
            return Reply(found)
        # Both bases are judged, through the one that is further off.
        true = self.truth(request.case, SHAPLEY).base
        is_nearer = np.abs(second[rows] - true) <= np.abs(found.base - true)
        return Reply(replace(found, base=np.where(is_nearer, found.base, second[rows])))


@dataclass(eq=False)
class RationedRunner:
    """Passes calls on to another runner while `left`, in units of `work`, pays for them."""

    runner: AuditRunner
    left: float

    def truth(self, case: Case, index: Index) -> Truth:
        return self.runner.truth(case, index)

    def call(self, request: Request) -> Reply:
        assert isinstance(request.case, UserCase)
        cost = work(request.case, interactions=request.index.interactions) * request.shape[0]
        if cost > self.left:
            return Reply("the search for a cause has used up its budget")
        reply = self.runner.call(request)
        self.left -= 0 if isinstance(reply.outcome, str) else cost
        return reply


def _with_time_limit(request: Request) -> Request:
    assert isinstance(request.case, UserCase)
    each = work(request.case, interactions=request.index.interactions)
    if isinstance(request.case.model, UserFunction):
        # An explainer of functions may evaluate every coalition on every background row.
        coalitions = 2 ** min(request.case.n_features, _TIMED_FEATURES)
        each = coalitions * request.case.game.background_size
    return replace(request, seconds=_SECONDS * each * (request.shape[0] + SETUP_ROWS))
