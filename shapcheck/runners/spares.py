"""Workers that are kept from one audit to the next, since importing shap takes seconds."""

import atexit
import math
import os
import sys
from dataclasses import dataclass

from shapcheck.runners.worker import Worker

_SPARE: dict[object, list[Worker]] = {}


@dataclass(frozen=True)
class Limits:
    """The seconds of a call with no work in it, and the megabytes. None is no limit."""

    seconds: float | None
    megabytes: float | None


def take(limits: Limits) -> Worker:
    if spare := _spare(limits):
        return spare.pop()
    worker = Worker(limits.megabytes or math.inf)
    atexit.register(worker.close)
    return worker


def give_back(worker: Worker, limits: Limits) -> None:
    worker.stop()
    _spare(limits).append(worker)


def _spare(limits: Limits) -> list[Worker]:
    """Those that started with the folder, path and cap that a new one would have."""
    return _SPARE.setdefault((os.getpid(), os.getcwd(), tuple(sys.path), limits.megabytes), [])
