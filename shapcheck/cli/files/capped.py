"""Reads a file in a copy of this process, so that a crash or an endless loop costs only the copy.

The command has trained and predicted nothing at this point, so it is safe to fork.
"""

import faulthandler
import os
import signal
import time
import warnings
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NoReturn, TypeVar

from shapcheck.contract.errors import UsageError
from shapcheck.contract.reading import one_line
from shapcheck.runners.supervisor import resident_bytes

T = TypeVar("T")

# Each cap has a fixed part, and a part for each megabyte of the file.
_SECONDS, _SECONDS_EACH = 15, 2
_MEGABYTES, _MEGABYTES_EACH = 1024, 100
# The time is the processor's. The clock only ends a copy that waits for ever.
_CLOCK_FACTOR = 10
_POLL_SECONDS = 0.02


def capped(read: Callable[[], T], size: int, failure: str) -> T:
    """What `read` returns for a file of `size` bytes. Without `fork` there are no caps.

    Raises:
        UsageError: as `read` raised it, or else with `failure` and then what went wrong.
    """
    outcome = _forked(read, size / 2**20) if hasattr(os, "fork") else _outcome(read)
    if isinstance(outcome, tuple):
        return outcome[0]
    raise outcome if isinstance(outcome, UsageError) else UsageError(f"{failure}: {outcome}.")


def _outcome(read: Callable[[], T]) -> tuple[T] | UsageError | str:
    try:
        return (read(),)
    except UsageError as error:
        return error
    except KeyError as error:
        return f"it lacks {one_line(error)}"
    except Exception as error:
        return one_line(error)


def _forked(read: Callable[[], T], megabytes: float) -> tuple[T] | UsageError | str:
    seconds = _SECONDS + _SECONDS_EACH * megabytes
    memory = _MEGABYTES + _MEGABYTES_EACH * megabytes
    too_slow = f"reading it took more than {seconds:,.0f} seconds"
    deadline = time.monotonic() + _CLOCK_FACTOR * seconds
    ours, theirs = Pipe(duplex=False)
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        ours.close()
        _answer(theirs, read, seconds)
    theirs.close()
    try:
        most = ours.recv() + memory * 2**20
        while not ours.poll(_POLL_SECONDS):
            if resident_bytes(child) > most:
                return f"reading it took more than {memory:,.0f} MB of memory"
            if time.monotonic() > deadline:
                return too_slow
        outcome: tuple[T] | UsageError | str = ours.recv()
        return outcome
    except (EOFError, OSError):
        pass
    finally:
        ours.close()
        os.kill(child, signal.SIGKILL)
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return too_slow if ending == -signal.SIGPROF else "it is damaged, and its library crashed on it"


def _answer(line: Connection, read: Callable[[], object], seconds: float) -> NoReturn:
    """Send the memory that the copy starts with, and then the outcome."""
    try:
        import resource

        line.send(resident_bytes(os.getpid()))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        line.send(_outcome(read))
    finally:
        os._exit(0)
