"""An object in another process, whose crash or hang becomes an exception in this one.

The user's process is never forked, because the copy hangs once a library has used threads. A worker
is forked from a supervisor, which is a new Python process that imports libraries but never runs
them. Importing shap takes seconds, so idle workers are pooled, each with its supervisor. Audits
borrow them for the explainer, and the command borrows them to read files that may crash a library.
"""

import atexit
import contextlib
import math
import os
import pickle
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import IO, Any, TypeVar

from shapcheck.contract.errors import ShapcheckError, UsageError, one_line
from shapcheck.contract.faults import Fault, Faulted
from shapcheck.runners.supervisor import HAS_PROCESSOR_LIMIT, OUT_OF_MEMORY, Executor, socket_of

# Without `fork` each new worker takes seconds to start, so explainers run in the user's process.
AVAILABLE = hasattr(os, "fork")

_COMMAND = sys.executable, "-Pum", "shapcheck.runners.supervisor"
# A call that only waits uses no CPU time, so a limit on that comes with a wall-clock limit that is
# this many times as long. If the system cannot limit CPU time, the wall-clock limit is tighter.
CLOCK_ONLY_FACTOR = 4
_CLOCK_FACTOR = 20 if HAS_PROCESSOR_LIMIT else CLOCK_ONLY_FACTOR
_START_SECONDS = 300
_LOG_LINES = 14
# Real-time signals have no name.
_SIGNALS = {int(each): each.name for each in signal.Signals}
# The models are tiny, so threads only cost time. A user's own setting wins.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# These lines of a crash's traceback are about shapcheck or Python, and are left out of the report.
_NOISE = re.compile(rf"{re.escape(str(Path(__file__).parents[1]))}|<frozen |^Extension modules")


class _Forking:
    """Starts and ends worker processes through a supervisor.

    Attributes:
        program: The process id of a worker that has become another program.
    """

    def __init__(self, log: IO[bytes]) -> None:
        self._log = log
        self.program: int | None = None
        self._start_supervisor()

    def launch(self, libraries: Iterable[str], megabytes: float) -> Connection:
        if self._supervisor.poll() is not None:
            self._control.close()
            self._start_supervisor()
        connection, theirs = Pipe()
        with theirs, socket_of(self._control) as carrier:
            self._control.send((tuple(libraries), megabytes, os.getcwd(), _environment()))
            socket.send_fds(carrier, [b"."], [theirs.fileno()])
            # macOS can lose a socket that the sender closes before the receiver has it.
            self._control.recv()
        return connection

    def fileno(self) -> int:
        return self._control.fileno()

    def end(self) -> int | str | None:
        try:
            self._control.send("stop")
            ending: int | str = self._control.recv()
        except (EOFError, OSError):
            self.close()
            return None
        return ending

    def close(self) -> None:
        self._control.close()
        try:
            self._supervisor.wait(2)
        except subprocess.TimeoutExpired:
            # It is still importing, so there is no worker yet.
            self._supervisor.kill()
            self._supervisor.wait()
        # A Python worker ends when its connection closes. Another program needs its supervisor.
        if self.program and self._supervisor.returncode:
            with contextlib.suppress(OSError):
                os.killpg(self.program, signal.SIGKILL)
        self.program = None

    def _start_supervisor(self) -> None:
        self._control, theirs = Pipe()
        with theirs:
            self._supervisor = subprocess.Popen(
                [*_COMMAND, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=_environment(),
                # Ctrl-C must not reach it first, or nothing would be left to end the worker.
                start_new_session=True,
            )


class _Spawning:
    """Starts a new Python for each worker, on a system without `fork`. It cannot cap memory."""

    def __init__(self, log: IO[bytes]) -> None:
        self._log = log
        self._process: subprocess.Popen[bytes] | None = None

    def launch(self, libraries: Iterable[str], megabytes: float) -> Connection:
        key, pipe = secrets.token_bytes(), subprocess.PIPE
        process = self._process = subprocess.Popen(
            _COMMAND, stdin=pipe, stdout=pipe, stderr=self._log, env=_environment()
        )
        assert process.stdin is not None
        assert process.stdout is not None
        with process.stdin:
            process.stdin.write(key)
        with process.stdout:
            return Client(os.fsdecode(process.stdout.readline().strip()), authkey=key)

    def end(self) -> int | None:
        if self._process is None:
            return None
        self._process.kill()
        return self._process.wait()

    def close(self) -> None:
        self.end()


class Worker:
    """Keeps one object at a time in a process of its own, and calls its methods.

    Close the worker when done. Its processes also end when this one does, for any reason.

    Attributes:
        megabytes: The memory cap of the next object that is started.
    """

    def __init__(self, megabytes: float) -> None:
        self.megabytes = megabytes
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._launcher = _Forking(self._log) if AVAILABLE else _Spawning(self._log)
        self._connection: Connection | None = None

    @property
    def is_running(self) -> bool:
        return self._connection is not None

    def start(
        self, libraries: Iterable[str], factory: Callable[..., object], *args: object
    ) -> None:
        """Host `factory(*args)` in a new process, in which the libraries are already imported."""
        self.stop()
        try:
            self._connection = self._launcher.launch(libraries, self.megabytes)
        except (EOFError, OSError):
            raise Faulted(self.death(self._launcher.end())) from None
        except KeyboardInterrupt:
            # The supervisor may be in the middle of a message, so the next start gets a new one.
            self._launcher.close()
            raise
        try:
            self._exchange(factory, args, _START_SECONDS)
        except Exception:
            self.stop()
            raise

    def execute(
        self, argv: Sequence[str], environment: Mapping[str, str], folder: str, output: str
    ) -> None:
        """Run a program in place of an object, with the same memory cap. It needs `fork`."""
        self.start((), Executor, argv, environment, folder, output)
        assert self._connection is not None
        assert isinstance(self._launcher, _Forking)
        self._launcher.program = self.request("pid", seconds=_START_SECONDS)
        self._connection.send(("execute", (), 0))

    @property
    def sentinel(self) -> int:
        """A file descriptor that becomes readable when the process has ended. It needs `fork`."""
        assert isinstance(self._launcher, _Forking)
        return self._launcher.fileno()

    def request(self, method: str, *args: object, seconds: float | None) -> Any:
        """Call a method of the hosted object.

        Raises:
            Faulted: if that crashed, hung or took too much memory. Start the worker again.
        """
        return self._exchange(method, args, seconds)

    def request_within(self, cpu_seconds: float, method: str, *args: object) -> Any:
        """Like `request`, with a limit on CPU seconds, which does not depend on the load."""
        return self._exchange(method, args, _CLOCK_FACTOR * cpu_seconds, cpu_seconds)

    def stop(self) -> int | str | None:
        """End the hosted object's process, and say how it ended."""
        if self._connection is None:
            return None
        connection, self._connection = self._connection, None
        with connection:
            return self._launcher.end()

    def close(self) -> None:
        self._launcher.close()
        if self._connection is not None:
            self._connection.close()
        self._log.close()

    def _exchange(
        self,
        wanted: object,
        args: tuple[object, ...],
        seconds: float | None,
        cpu_seconds: float = 0,
    ) -> Any:
        """Send one message and wait for its answer. `wanted` is a factory or a method's name."""
        assert self._connection is not None
        # Empty the log, so that it has only this call's output. The worker shares the position.
        self._log.truncate(self._log.seek(0))
        try:
            self._connection.send((wanted, args, cpu_seconds))
            if not self._connection.poll(seconds):
                self.stop()
                raise Faulted(hang(seconds))
            result = self._connection.recv()
        except (EOFError, OSError, pickle.UnpicklingError):
            death = self.death(self.stop())
            is_slow = cpu_seconds and death.name == "SIGPROF"
            raise Faulted(hang(cpu_seconds) if is_slow else death) from None
        if isinstance(result, ShapcheckError):
            raise result
        return result

    def death(self, ending: int | str | None) -> Fault:
        """Describe how the worker ended, with the last lines that it printed."""
        if ending == OUT_OF_MEMORY:
            message = f"The call took more than {self.megabytes:g} MB of memory."
            return Fault("memory", message, limit=self.megabytes)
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


def hang(seconds: float | None) -> Fault:
    limit = f"{seconds:.3g} second{'' if seconds == 1 else 's'}"
    return Fault("hung", f"The call did not end within {limit}.", limit=seconds)


def _environment() -> dict[str, str]:
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    return {**_ONE_THREAD, **os.environ, "PYTHONPATH": path}


# The pool of idle workers

T = TypeVar("T")

# Each cap on reading a file has a fixed part, and a part for each megabyte of the file.
_SECONDS, _SECONDS_EACH = 15, 2
_MEGABYTES, _MEGABYTES_EACH = 1024, 100

# For each process id, the import path that its idle workers have, and those workers. A forked copy
# of the user's process must not take its parent's workers.
_SPARE: dict[int, tuple[list[str], list[Worker]]] = {}


@dataclass(frozen=True)
class Limits:
    """The time limit of the smallest call, and the memory cap. None means no limit."""

    seconds: float | None
    megabytes: float | None


def take(limits: Limits) -> Worker:
    """Take an idle worker from the pool, or start one. Pass it to `give_back` afterwards."""
    megabytes = limits.megabytes or math.inf
    if spare := _spare():
        spare[-1].megabytes = megabytes
        return spare.pop()
    worker = Worker(megabytes)
    atexit.register(worker.close)
    return worker


def give_back(worker: Worker) -> None:
    """End the worker's object, and keep its supervisor for the next use."""
    worker.stop()
    _spare().append(worker)


def read_in_worker(read: partial[T], library: str, size: int, failure: str) -> T:
    """Call `read` in a worker, so that a crash or an endless loop on a damaged file does no harm.

    Args:
        read: A function at a module's top level, with its arguments.
        library: The module that reads such files. Its import does not count against the caps.
        size: The bytes of the file, with which the caps grow.
        failure: The start of the message, if the file cannot be read.

    Raises:
        UsageError: as `read` raised it, or else with `failure` and then what went wrong.
    """
    seconds = _SECONDS + _SECONDS_EACH * size / 2**20
    megabytes = _MEGABYTES + _MEGABYTES_EACH * size / 2**20
    worker = take(Limits(seconds, megabytes))
    try:
        worker.start(
            [read.func.__module__, __name__, library], partial, _with_short_errors, read, failure
        )
        found: T = worker.request_within(seconds, "__call__")
    except Faulted as lost:
        problem = {
            "hung": f"reading it took more than {seconds:,.0f} seconds",
            "memory": f"reading it took more than {megabytes:,.0f} MB of memory",
        }.get(lost.fault.kind, "it is damaged, and its library crashed on it")
        raise UsageError(f"{failure}: {problem}.") from None
    finally:
        give_back(worker)
    return found


def _with_short_errors(read: Callable[[], T], failure: str) -> T:
    """Call `read`, and turn any exception into a message of one line."""
    try:
        return read()
    except UsageError:
        raise
    except Exception as error:
        lacks = "it lacks " if isinstance(error, KeyError) else ""
        raise UsageError(f"{failure}: {lacks}{one_line(error)}.") from None


def _spare() -> list[Worker]:
    """Return the idle workers. If sys.path has changed, close them: their modules may be stale."""
    path = list(map(os.path.abspath, sys.path))
    before, workers = _SPARE.get(os.getpid(), (path, []))
    while workers and before != path:
        workers.pop().close()
    _SPARE[os.getpid()] = path, workers
    return workers
