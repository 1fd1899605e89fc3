"""An object in another process, whose crash or hang is an exception in this one."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from shapcheck.contract.errors import ShapcheckError
from shapcheck.contract.faults import Fault, Faulted
from shapcheck.runners.supervisor import OUT_OF_MEMORY, socket_of

AVAILABLE = hasattr(os, "fork")

_START_SECONDS = 300
_LOG_LINES = 14
# Real-time signals have no name.
_SIGNALS = {int(each): each.name for each in signal.Signals}
# The models are tiny, so threads only cost time. A user's own setting wins.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_NOISE = re.compile(rf"{re.escape(str(Path(__file__).parents[1]))}|<frozen |^Extension modules")


class Worker:
    """Hosts one object at a time. Close it when done, though it also ends with this process."""

    def __init__(self, megabytes: float) -> None:
        self._megabytes = megabytes
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._control, theirs = Pipe()
        self._line: Connection | None = None
        with theirs:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-Pum", "shapcheck.runners.supervisor", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env={**_ONE_THREAD, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                # Ctrl-C must not reach it first, or nothing would be left to end the worker.
                start_new_session=True,
            )

    @property
    def is_running(self) -> bool:
        return self._line is not None

    def start(
        self, libraries: Iterable[str], factory: Callable[..., object], *args: object
    ) -> None:
        """Host `factory(*args)` in a new process, in which the libraries are already imported."""
        self.stop()
        self._line, theirs = Pipe()
        with theirs, socket_of(self._control) as carrier:
            self._control.send((tuple(libraries), self._megabytes))
            socket.send_fds(carrier, [b"."], [theirs.fileno()])
        try:
            self._exchange(factory, args, _START_SECONDS)
        except ShapcheckError:
            self.stop()
            raise

    def request(self, method: str, *args: object, seconds: float | None) -> Any:
        """Call a method of the hosted object.

        Raises:
            Faulted: if that crashed, hung or took too much memory. Start the worker again.
        """
        return self._exchange(method, args, seconds)

    def stop(self) -> int | str | None:
        """End the hosted object's process, and say how it ended."""
        if self._line is None:
            return None
        line, self._line = self._line, None
        with line, contextlib.suppress(EOFError, OSError):
            self._control.send("stop")
            ending: int | str = self._control.recv()
            return ending
        return None

    def close(self) -> None:
        self._control.close()
        if self._line is not None:
            self._line.close()
        try:
            self._supervisor.wait(2)
        except subprocess.TimeoutExpired:
            # It is still importing, so there is no worker yet.
            self._supervisor.kill()
            self._supervisor.wait()
        self._log.close()

    def _exchange(self, wanted: object, args: tuple[object, ...], seconds: float | None) -> Any:
        assert self._line is not None
        # The worker shares the position in this file.
        self._log.truncate(self._log.seek(0))
        try:
            self._line.send((wanted, args))
            if not self._line.poll(seconds):
                self.stop()
                message = f"The call did not end within {seconds:.3g} seconds."
                raise Faulted(Fault("hung", message, limit=seconds))
            result = self._line.recv()
        except (EOFError, OSError):
            raise Faulted(self._death(self.stop())) from None
        if isinstance(result, ShapcheckError):
            raise result
        return result

    def _death(self, ending: int | str | None) -> Fault:
        if ending == OUT_OF_MEMORY:
            message = f"The call took more than {self._megabytes:g} MB of memory."
            return Fault("memory", message, limit=self._megabytes)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2**14))
        lines = self._log.read().decode(errors="replace").splitlines()
        detail = "\n".join(
            [line for line in lines if line and not _NOISE.search(line)][-_LOG_LINES:]
        )
        if isinstance(ending, int) and ending < 0:
            name = _SIGNALS.get(-ending, f"signal {-ending}")
            how = f"was killed by {name} ({signal.strsignal(-ending)})"
        else:
            name, how = "exit", f"exited with the status {ending}"
        return Fault("crashed", f"The explainer crashed: its process {how}.", detail, name=name)
