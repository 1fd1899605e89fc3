"""Runs cases in a worker, with a time limit."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from shapcheck.cases import Case
from shapcheck.checks.trial import Reply, Request
from shapcheck.contract import kinds
from shapcheck.contract.errors import OracleError, UnsuitableCase, UsageError
from shapcheck.contract.faults import Faulted
from shapcheck.games import Index
from shapcheck.models import Truth
from shapcheck.runners.host import Host
from shapcheck.runners.targets import Target
from shapcheck.runners.worker import Worker

T = TypeVar("T")

_SLOW_IMPORTS = ("shap", "shapiq", "pandas", *kinds.TREE_LIBRARIES)
_TRUTH_SECONDS = 600
# A call with this budget or less gets the plain time limit.
_PLAIN_BUDGET = 256


class Isolated:
    """A `Runner` whose `Host` lives in a worker. It starts a new worker after a crash or a hang."""

    def __init__(
        self, worker: Worker, target: Target, timeout: float | None, user_model: Any = None
    ) -> None:
        self._worker, self._target, self._timeout = worker, target, timeout
        self._user_model = user_model
        self._slowest = 0.0
        self._has_hung = False
        worker.stop()

    def truth(self, case: Case, index: Index) -> Truth:
        ask = partial(self._request, "truth", case, index, seconds=_TRUTH_SECONDS)
        try:
            truth: Truth = self._twice(ask)
        except Faulted as lost:
            problem = f"The worker ended while shapcheck built the model ({lost.fault.kind})."
            raise OracleError(f"{problem}\n{lost.fault.detail}") from None
        return truth

    def call(self, request: Request) -> Reply:
        return self._twice(partial(self._call, request))

    def attempt(self, request: Request) -> Reply | None:
        reply: Reply | None = self._request("attempt", request)
        return reply

    def _twice(self, ask: Callable[[], T]) -> T:
        """If our own code fails, an earlier call may have damaged memory. Try a new worker."""
        try:
            return ask()
        except UnsuitableCase:
            raise
        except (Faulted, OracleError):
            self._worker.stop()
            return ask()

    def _call(self, request: Request) -> Reply:
        self._start()
        units, start = max(1, request.budget / _PLAIN_BUDGET), time.monotonic()
        seconds = self._timeout and units * self._limit(self._timeout) + request.seconds
        try:
            reply: Reply = self._worker.request("call", request, seconds=seconds)
        except Faulted as lost:
            if lost.fault.kind != "hung":
                return Reply(lost.fault)
            cut = " The limit was cut, since an earlier call had hung." if self._has_hung else ""
            self._has_hung = True
            return Reply(replace(lost.fault, message=lost.fault.message + cut))
        self._slowest = max(self._slowest, (time.monotonic() - start) / units)
        return reply

    def _limit(self, timeout: float) -> float:
        if self._has_hung:
            # The explainer has failed already. Waiting in full for each further hang adds nothing.
            return min(timeout, max(1.0, 10 * self._slowest))
        # The first call may have code to compile.
        return timeout * (1 if self._slowest else 2)

    def _request(self, method: str, *args: object, seconds: float | None = None) -> Any:
        self._start()
        return self._worker.request(method, *args, seconds=seconds)

    def _start(self) -> None:
        if self._worker.is_running:
            return
        try:
            self._worker.start(self._libraries(), Host, self._target.locator, self._user_model)
        except Faulted as lost:
            raise UsageError(
                f"{self._target.label} does not load in a worker ({lost.fault.kind}). Allow more "
                f"memory, or run it in this process to see why.\n{lost.fault.detail}"
            ) from None

    def _libraries(self) -> list[str]:
        """What to import once, so that a worker that replaces a crashed one starts quickly."""
        explainer = self._target.explainer
        if self._user_model is not None:
            return [Host.__module__, *explainer.requires, type(self._user_model).__module__]
        wanted = {kinds.library_of(name) for name in explainer.classes} | sys.modules.keys()
        slow = [library for library in _SLOW_IMPORTS if library in wanted]
        slow += [kinds.TORCH] if kinds.TORCH in explainer.classes else []
        return [Host.__module__, *explainer.requires, *slow]
