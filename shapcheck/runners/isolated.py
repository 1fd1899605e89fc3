"""Runs cases in a worker, with a time limit, and replaces a worker that may be damaged.

Native code that misreads a model writes where it should not. The call may crash, or it may return
an output of the wrong shape and leave the crash to a later, innocent call. So once an explainer
has crashed on a kind of model, a worker makes no further call after one without a usable output.
shap does this on CatBoost models with several outputs. Chance would otherwise decide which cases
are judged, and what a baseline excuses.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from shapcheck.cases import Case
from shapcheck.checks.trial import Reply, Request
from shapcheck.contract import kinds
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UnsuitableCase, UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.faults import Fault, Faulted
from shapcheck.games import Index
from shapcheck.runners.command import Command, CommandWorker
from shapcheck.runners.host import Host
from shapcheck.runners.targets import Locator, Target
from shapcheck.runners.worker import Limits, Worker, give_back, take
from shapcheck.truth import Truth

T = TypeVar("T")

_SLOW_IMPORTS = ("shap", "shapiq", "pandas", *kinds.TREE_LIBRARIES)
_TRUTH_SECONDS = 600
# A sampler with a larger budget than this gets a time limit that is longer in proportion.
_PLAIN_BUDGET = 256
# The CPU seconds that an attempt gets, beyond those that its request is known to need.
_ATTEMPT_SECONDS = 0.6


class Isolated:
    """A `Runner` whose `Host` lives in a worker. It starts a new worker after a crash or a hang.

    Attributes:
        crashed: The kinds of model on which a call has crashed in this run. The argument
            `crashing` has those on which one crashed in an earlier run.
    """

    def __init__(
        self,
        worker: Worker | CommandWorker,
        target: Target,
        timeout: float | None,
        user_model: Any = None,
        crashing: Iterable[str] = (),
    ) -> None:
        self._worker, self._target, self._timeout = worker, target, timeout
        self._user_model = user_model
        self._crashing = set(crashing)
        self.crashed: set[str] = set()
        self._slowest = 0.0
        self._has_hung = self._may_be_damaged = False
        worker.stop()

    @property
    def has_answered(self) -> bool:
        """Whether any call has ended without ending the worker."""
        return self._slowest > 0

    def truth(self, case: Case, index: Index) -> Truth:
        """Compute the exact answer in the worker, which has the model."""
        ask = partial(self._request, "truth", case, index, seconds=_TRUTH_SECONDS)
        try:
            truth: Truth = self._with_retry(ask)
        except Faulted as lost:
            problem = (
                f"The worker process ended while shapcheck built the model ({lost.fault.kind})."
            )
            raise OracleError(f"{problem}\n{lost.fault.detail}") from None
        return truth

    def call(self, request: Request) -> Reply:
        """Call the explainer in the worker. A crash or a hang is a fault in the reply."""
        reply = self._with_retry(partial(self._call, request))
        self._note_damage(request.case.model_class, reply)
        return reply

    def attempt(self, request: Request, warm_up: Request) -> Reply | None:
        """Try a call that a right explainer may never finish. Return None unless values come soon.

        Args:
            warm_up: A small request that is known to be answered. A new worker gets it first,
                so that imports and compiling do not count against the time.

        Raises:
            OracleError: if the worker does not answer the warm-up request.
        """
        if not self._worker.is_running:
            outcome = self.call(warm_up).outcome
            if not isinstance(outcome, Attribution):
                problem = outcome.message if isinstance(outcome, Fault) else outcome
                raise OracleError(
                    f"After a restart, the explainer failed a case that it had answered: {problem}"
                )
        seconds = _ATTEMPT_SECONDS + request.seconds
        try:
            reply: Reply = self._worker.request_within(seconds, "call", request)
        except Faulted:
            return None
        return reply if isinstance(reply.outcome, Attribution) else None

    def recover(self) -> None:
        """Replace the worker if a call may have damaged it, so that later cases are not blamed."""
        if self._may_be_damaged:
            self._worker.stop()

    def close(self) -> None:
        """End the explainer's process. The worker can be used again."""
        self._worker.stop()

    def _note_damage(self, model_class: str, reply: Reply) -> None:
        """Record a crash, and stop a worker whose memory this call may have corrupted."""
        kind = kinds.KIND_OF.get(model_class, model_class)
        fault = reply.outcome.kind if isinstance(reply.outcome, Fault) else None
        if fault == "crashed":
            self.crashed.add(kind)
            self._crashing.add(kind)
        if kind in self._crashing or (fault == "malformed" and kinds.is_tree(model_class)):
            self._may_be_damaged = True
        if fault and kind in self._crashing:
            self._worker.stop()

    def _with_retry(self, ask: Callable[[], T]) -> T:
        """Repeat a request in a new worker if our own code fails, as it can on corrupt memory."""
        try:
            return ask()
        except (Faulted, OracleError) as error:
            # Libraries often refuse a shrunk case. That is normal, and not worth a slow restart.
            if isinstance(error, UnsuitableCase) and not self._may_be_damaged:
                raise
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
            is_cut = self._timeout and self._limit(self._timeout) < self._timeout
            cut = " shapcheck shortened the limit after an earlier call hung." if is_cut else ""
            self._has_hung = True
            return Reply(replace(lost.fault, message=lost.fault.message + cut))
        self._slowest = max(self._slowest, (time.monotonic() - start) / units)
        return reply

    def _limit(self, timeout: float) -> float:
        """Return the time limit of the next call."""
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
        self._may_be_damaged = False
        try:
            self._worker.start(self._libraries(), Host, self._target.locator, self._user_model)
        except Faulted as lost:
            raise UsageError(
                f"{self._target.label} does not load in a worker process ({lost.fault.kind}). "
                "Raise the limit with --memory, or run with --in-process to see the error."
                f"\n{lost.fault.detail}"
            ) from None

    def _libraries(self) -> list[str]:
        """List the modules for the supervisor to import, so that each new worker starts quickly."""
        explainer = self._target.explainer
        if self._user_model is not None:
            return [Host.__module__, *explainer.requires, type(self._user_model).__module__]
        wanted = {kinds.library_of(name) for name in explainer.classes} | sys.modules.keys()
        slow = [library for library in _SLOW_IMPORTS if library in wanted]
        slow += [kinds.TORCH] if kinds.TORCH in explainer.classes else []
        return [Host.__module__, *explainer.requires, *slow]


def isolated_command(target: Target, limits: Limits, user_model: Any = None) -> Isolated:
    """Return the runner for an explainer that is a command."""
    command, host = target.explainer.function, partial(Host, target.explainer, user_model)
    assert isinstance(command, Command)
    return Isolated(CommandWorker(command, limits.megabytes, host), target, limits.seconds)


class InProcess(Host):
    """A `Host` in the user's process, which still uses a worker for calls that may never end.

    Nothing in this process could stop such a call, or free the memory that it fills. So a copy of
    the explainer tries the call in a worker first.
    """

    def __init__(self, target: Target, limits: Limits) -> None:
        super().__init__(target.explainer)
        self._target, self._limits = target, limits
        self._worker: Worker | None = None
        self._copy: Isolated | None = None

    def attempt(self, request: Request, warm_up: Request) -> Reply | None:
        """As `Isolated.attempt`. The copy only shows that the call ends, and is not judged."""
        if self._copy is None:
            self._copy = self._working_copy(request, warm_up)
        if self._copy.attempt(request, warm_up) is None:
            return None
        reply = self.call(request)
        return reply if isinstance(reply.outcome, Attribution) else None

    def close(self) -> None:
        if self._worker is not None:
            give_back(self._worker)
        self._worker = self._copy = None

    def _working_copy(self, request: Request, warm_up: Request) -> Isolated:
        """Get the explainer into a worker, in the first way that answers the warm-up request."""
        self._worker = self._worker or take(self._limits)
        for locator in self._locators():
            target = replace(self._target, locator=locator)
            copy = Isolated(self._worker, target, self._limits.seconds)
            with suppress(OracleError, UsageError):
                if isinstance(copy.call(warm_up).outcome, Attribution):
                    return copy
        raise UsageError(
            f"{self._target.label} was not tried on {request.case.n_features} features. Such a "
            "call may never end, so it needs a worker process, and the explainer does not run in "
            "one. Define it at the top level of a module, or declare its max_features."
        )

    def _locators(self) -> Iterator[Locator]:
        """Yield the ways to send the explainer. A pickle is best, because it keeps its state."""
        with suppress(Exception):
            yield Locator(self._target.label, pickled=_by_value(self._target.explainer))
        if self._target.locator:
            yield self._target.locator


def _by_value(explainer: Explainer) -> bytes:
    """Pickle the explainer with the code of its module, which a worker may be unable to import."""
    import cloudpickle

    home = sys.modules.get(getattr(explainer.function, "__module__", ""), sys.modules["__main__"])
    cloudpickle.register_pickle_by_value(home)
    try:
        pickled: bytes = cloudpickle.dumps(explainer)
    finally:
        cloudpickle.unregister_pickle_by_value(home)
    return pickled
