"""Calls the explainer on copies of the model and the rows, in this process or in workers."""

import copy
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from shapcheck.audits.isolation import Limits, Pool
from shapcheck.audits.reference import Reference, with_outputs
from shapcheck.checks.trial import Reply
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.extras import require
from shapcheck.runners.calls import Caller
from shapcheck.runners.targets import Locator, Target
from shapcheck.trees.shapley.workers import count_workers

# The time limit grows by this many seconds for each unit of `work`. shap takes 1/50 of it or less.
_SECONDS = 2e-5
# Reading a model costs an explainer as much as this many rows.
_SETUP_ROWS = 50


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
    """Close it when done. With `limits`, the calls are made in workers.

    Attributes:
        changed: The inputs that some call altered.
        has_hung: Whether a call ran out of time, so that further calls are not worth the wait.
        takes_background: False for a function that has the user's background built in.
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
        self.takes_background = "background" in target.explainer.arguments
        self._output, self._n_jobs = output, n_jobs
        self._host: ModelHost | Pool
        if limits is None:
            self._host = ModelHost(target.explainer, _private(model), outputs)
        else:
            libraries = __name__, type(model).__module__, *target.explainer.requires
            self._host = Pool(limits, libraries, ModelHost, target.locator, model, outputs)

    def ask(self, truth: Reference) -> Reply:
        return self._received(self._host.call(*self._arguments(truth)))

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
        if isinstance(self._host, Pool):
            self._host.close()

    def _spread(self, wave: list[Reference]) -> Any:
        joblib = require("joblib", "n_jobs")
        # A pool's workers are processes already, so threads are enough to wait for them.
        sharing = "sharedmem" if isinstance(self._host, Pool) else None
        calls = (joblib.delayed(self._host.call)(*self._arguments(truth)) for truth in wave)
        return joblib.Parallel(self._n_jobs, require=sharing)(calls)

    def _arguments(self, truth: Reference) -> tuple[Any, ...]:
        arguments = truth.X, truth.background, truth.exact.interactions is not None
        seconds = _SECONDS * work(truth) * (len(truth) + _SETUP_ROWS)
        return (seconds, *arguments) if isinstance(self._host, Pool) else arguments

    def _received(self, reply: Reply) -> Reply:
        self.changed.update(reply.changed)
        self.has_hung |= getattr(reply.outcome, "kind", None) == "hung"
        if isinstance(reply.outcome, Attribution):
            return replace(reply, outcome=with_outputs(reply.outcome, self._output))
        return reply


def _private(model: Any) -> Any:
    """A deep copy of a LightGBM booster forgets its best iteration, and a pickle does not."""
    try:
        return pickle.loads(pickle.dumps(model))
    except (pickle.PicklingError, AttributeError, TypeError):
        return copy.deepcopy(model)
