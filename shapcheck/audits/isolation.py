"""Workers for an audit. They are kept for the next one, since importing shap takes seconds."""

import atexit
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shapcheck.checks.trial import Reply
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Faulted
from shapcheck.runners.worker import Worker

# By all that a worker inherits as it starts.
_SPARE: dict[object, list[Worker]] = {}


@dataclass(frozen=True)
class Limits:
    """The seconds of a call with no work in it, and the megabytes. None is no limit."""

    seconds: float | None
    megabytes: float | None


class Pool:
    """Each worker hosts `factory(*arguments)`. Several threads can call at once."""

    def __init__(
        self,
        limits: Limits,
        libraries: Sequence[str],
        factory: Callable[..., object],
        *arguments: object,
    ) -> None:
        self._limits, self._hosted = limits, (libraries, factory, arguments)
        key = os.getpid(), os.getcwd(), tuple(sys.path), limits.megabytes
        self._spare = _SPARE.setdefault(key, [])
        self._idle: list[Worker] = []

    def call(self, seconds_of_work: float, *arguments: Any) -> Reply:
        """A crash or a hang is a reply like any other."""
        limit, worker = self._limits.seconds, self._worker()
        try:
            self._start(worker)
            reply: Reply = worker.request(
                "call", *arguments, seconds=limit and limit + seconds_of_work
            )
        except Faulted as lost:
            return Reply(lost.fault)
        finally:
            self._idle.append(worker)
        return reply

    def close(self) -> None:
        for worker in self._idle:
            worker.stop()
            self._spare.append(worker)

    def _worker(self) -> Worker:
        for workers in (self._idle, self._spare):
            with suppress(IndexError):
                return workers.pop()
        atexit.register((worker := Worker(self._limits.megabytes or math.inf)).close)
        return worker

    def _start(self, worker: Worker) -> None:
        libraries, factory, arguments = self._hosted
        try:
            if not worker.is_running:
                worker.start(libraries, factory, *arguments)
        except Faulted as lost:
            raise UsageError(
                f"The explainer and the model do not load in a worker ({lost.fault.kind}). Allow "
                f"more memory, or use isolate=False or --in-process.\n{lost.fault.detail}"
            ) from None
