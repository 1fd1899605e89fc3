"""Runs cases in a worker, with a time limit."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from shapcheck.cases import Case, Truth
from shapcheck.checks.trial import Reply
from shapcheck.contract import kinds
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.faults import Faulted
from shapcheck.runners.host import Host
from shapcheck.runners.targets import Target
from shapcheck.runners.worker import Worker

T = TypeVar("T")

_SLOW_IMPORTS = ("shap", "shapiq", "pandas", *kinds.TREE_LIBRARIES)
_TRUTH_SECONDS = 600
# A call with this budget or less gets the plain time limit.
_PLAIN_BUDGET = 256


def libraries_of(target: Target) -> list[str]:
    """What to import once, so that a worker that replaces a crashed one starts quickly."""
    wanted = {kinds.library_of(name) for name in target.explainer.classes} | sys.modules.keys()
    slow = [library for library in _SLOW_IMPORTS if library in wanted]
    return [Host.__module__, *target.explainer.requires, *slow]


class Isolated:
    """A `Runner` whose `Host` lives in a worker. It replaces a worker that is lost."""

    def __init__(self, worker: Worker, target: Target, timeout: float) -> None:
        self._worker, self._target, self._timeout = worker, target, timeout
        self._slowest = 0.0
        self._has_hung = False
        worker.stop()

    def truth(self, case: Case, interactions: bool) -> Truth:
        ask = partial(self._request, "truth", case, interactions, seconds=_TRUTH_SECONDS)
        try:
            truth: Truth = self._twice(ask)
        except Faulted as lost:
            problem = f"Building the model cost the worker ({lost.fault.kind})."
            raise OracleError(f"{problem}\n{lost.fault.detail}") from None
        return truth

    def call(self, case: Case, interactions: bool, seed: int, budget: int) -> Reply:
        return self._twice(partial(self._call, case, interactions, seed, budget))

    def _twice(self, ask: Callable[[], T]) -> T:
        """If our own side fails, an earlier call may have damaged memory. A fresh worker tells."""
        try:
            return ask()
        except (Faulted, OracleError):
            self._worker.stop()
            return ask()

    def _call(self, case: Case, interactions: bool, seed: int, budget: int) -> Reply:
        self._start()
        units, start = max(1, budget / _PLAIN_BUDGET), time.monotonic()
        try:
            reply: Reply = self._worker.request(
                "call", case, interactions, seed, budget, seconds=units * self._limit()
            )
        except Faulted as lost:
            if lost.fault.kind != "hung":
                return Reply(lost.fault)
            cut = ". The limit was cut, since an earlier call had hung." if self._has_hung else "."
            self._has_hung = True
            return Reply(replace(lost.fault, message=lost.fault.message.removesuffix(".") + cut))
        self._slowest = max(self._slowest, (time.monotonic() - start) / units)
        return reply

    def attempt(self, case: Case, interactions: bool, seed: int, budget: int) -> Reply | None:
        reply: Reply | None = self._request("attempt", case, interactions, seed, budget)
        return reply

    def _limit(self) -> float:
        if self._has_hung:
            # The explainer has failed already. Waiting in full for each further hang adds nothing.
            return min(self._timeout, max(1.0, 10 * self._slowest))
        # The first call may have code to compile.
        return self._timeout * (1 if self._slowest else 2)

    def _request(self, method: str, *args: object, seconds: float | None = None) -> Any:
        self._start()
        return self._worker.request(method, *args, seconds=seconds)

    def _start(self) -> None:
        if self._worker.is_running:
            return
        try:
            self._worker.start(libraries_of(self._target), Host, self._target.locator)
        except Faulted as lost:
            raise UsageError(
                f"{self._target.label} does not load in a worker ({lost.fault.kind}). "
                f"Run it in this process to see why.\n{lost.fault.detail}"
            ) from None
