"""Calls the explainer on copies of the model and the rows, in this process or in workers."""

import copy
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from queue import LifoQueue
from typing import Any

import numpy as np

from shapcheck.audits.reference import Reference, with_outputs
from shapcheck.checks.trial import Reply
from shapcheck.checks.verdicts import Faulted
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.extras import require
from shapcheck.engine.calls import Caller
from shapcheck.engine.targets import Locator, Target
from shapcheck.engine.worker import Worker
from shapcheck.trees.shapley.workers import count_workers

# The time limit grows by this many seconds for each unit of `work`. shap takes 1/50 of it or less.
_SECONDS = 2e-5
# Reading a model costs an explainer as much as this many rows.
_SETUP_ROWS = 50


@dataclass(frozen=True)
class Limits:
    """A worker's limits: the seconds of a call with no work in it, and megabytes."""

    seconds: float
    megabytes: float


def work(truth: Reference) -> float:
    """What one row costs an explainer, in leaves."""
    ensemble = truth.read.ensemble
    background = 0 if truth.background is None else truth.background.shape[0]
    features = 1 if truth.exact.interactions is None else ensemble.n_features
    return float(ensemble.n_leaves * (1 + background / 10) * features)


class ModelHost:
    """Holds the explainer and a model that the explainer is free to change."""

    def __init__(self, explainer: Explainer | Locator, model: Any, outputs: int) -> None:
        self._explainer = explainer if isinstance(explainer, Explainer) else explainer.load()
        self._model, self._outputs = model, (outputs,) if outputs > 1 else ()

    def call(self, X: Any, background: Any, interactions: bool) -> Reply:
        return Caller(self._explainer).call(
            X.shape + self._outputs,
            model=self._model,
            X=self._copy(X),
            background=self._copy(background),
            interactions=interactions,
        )

    def _copy(self, rows: Any) -> Any:
        if isinstance(rows, np.ndarray):
            return rows.copy(order="C" if "strided" in self._explainer.unsupported else "K")
        return None if rows is None else rows.copy()


class Callers:
    """Close it when done. With `limits`, a crash or a hang is a reply like any other.

    Attributes:
        changed: The inputs that some call altered.
        has_hung: Whether a call ran out of time, so that further calls are not worth the wait.
    """

    def __init__(
        self,
        target: Target,
        model: Any,
        *,
        outputs: int,
        output: int | None,
        n_jobs: int | None,
        limits: Limits | None,
    ) -> None:
        self.explainer = target.explainer
        self.changed: set[str] = set()
        self.has_hung = False
        self._target, self._model, self._limits = target, _private(model), limits
        self._outputs, self._output, self._n_jobs = outputs, output, n_jobs
        self._host = ModelHost(target.explainer, self._model, outputs)
        self._idle: LifoQueue[Worker | None] = LifoQueue()
        self._workers: list[Worker] = []
        for _ in range(count_workers(n_jobs)):
            self._idle.put(None)

    def ask(self, truth: Reference) -> Reply:
        call = self._in_worker if self._limits else self._host.call
        return self._received(call(*self._arguments(truth)))

    def ask_each(self, truths: Iterable[Reference]) -> Iterator[Reply]:
        """The replies in order. joblib spreads the calls, in waves that bound the memory."""
        truths, width = iter(truths), count_workers(self._n_jobs)
        while width > 1 and (wave := list(islice(truths, width))):
            try:
                yield from map(self._received, self._spread(wave))
            except pickle.PicklingError:
                yield from map(self.ask, wave)
                break
        yield from map(self.ask, truths)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _spread(self, wave: list[Reference]) -> Any:
        joblib = require("joblib", "n_jobs")
        call = joblib.delayed(self._in_worker if self._limits else self._host.call)
        # Workers are processes already, so threads are enough to wait for them.
        parallel = joblib.Parallel(self._n_jobs, require="sharedmem" if self._limits else None)
        return parallel(call(*self._arguments(truth)) for truth in wave)

    def _arguments(self, truth: Reference) -> tuple[Any, ...]:
        arguments = truth.X, truth.background, truth.exact.interactions is not None
        if self._limits is None:
            return arguments
        return self._limits.seconds + _SECONDS * work(truth) * (
            len(truth) + _SETUP_ROWS
        ), *arguments

    def _received(self, reply: Reply) -> Reply:
        self.changed.update(reply.changed)
        self.has_hung |= getattr(reply.outcome, "kind", None) == "hung"
        if isinstance(reply.outcome, Attribution):
            return replace(reply, outcome=with_outputs(reply.outcome, self._output))
        return reply

    def _in_worker(self, seconds: float, *arguments: Any) -> Reply:
        assert self._limits is not None
        worker = self._idle.get()
        if worker is None:
            self._workers.append(worker := Worker(self._limits.megabytes))
        try:
            self._start(worker)
            reply: Reply = worker.request("call", *arguments, seconds=seconds)
        except Faulted as lost:
            return Reply(lost.fault)
        finally:
            self._idle.put(worker)
        return reply

    def _start(self, worker: Worker) -> None:
        if worker.is_running:
            return
        libraries = __name__, type(self._model).__module__, *self.explainer.requires
        try:
            worker.start(libraries, ModelHost, self._target.locator, self._model, self._outputs)
        except Faulted as lost:
            raise UsageError(
                f"{self._target.label} and the model do not load in a worker ({lost.fault.kind}). "
                f"Raise --memory, or see why with --in-process.\n{lost.fault.detail}"
            ) from None


def _private(model: Any) -> Any:
    """A deep copy of a LightGBM booster forgets its best iteration, and a pickle does not."""
    try:
        return pickle.loads(pickle.dumps(model))
    except (pickle.PicklingError, AttributeError, TypeError):
        return copy.deepcopy(model)
