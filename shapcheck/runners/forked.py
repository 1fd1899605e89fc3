"""Tries a call that may never end, in a copy of this process that can be thrown away."""

import os
import signal
import sys
import warnings
from collections.abc import Callable
from multiprocessing import Pipe

from shapcheck.checks.trial import Reply
from shapcheck.contract.attribution import Attribution

_PROCESSOR_SECONDS = 0.6
_CLOCK_FACTOR = 10


def attempt(call: Callable[[], Reply], seconds: float = 0.0) -> Reply | None:
    """The reply, if it is an answer and comes quickly. Nothing else is a verdict.

    Args:
        seconds: Processor time that the call is known to need at any size.
    """
    if not hasattr(os, "fork"):
        return None
    processor = _PROCESSOR_SECONDS + seconds
    ours, theirs = Pipe()
    # Python warns that a fork can deadlock. Such a child is simply too slow.
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_PROF, processor)
            # Its threads are gone in the child, where it would wait for them.
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(1)
            theirs.send(call())
        finally:
            os._exit(0)
    theirs.close()
    try:
        reply: Reply | None = ours.recv() if ours.poll(_CLOCK_FACTOR * processor) else None
    except (EOFError, OSError):
        return None
    finally:
        ours.close()
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    return reply if reply is not None and isinstance(reply.outcome, Attribution) else None
