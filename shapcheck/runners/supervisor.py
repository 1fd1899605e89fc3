"""The process that forks workers, watches their memory, and ends them.

It imports libraries but never runs them, so it is safe to fork and a new worker starts at once.
It ends its worker when the connection to the main process closes, however that process ended.
On a system without `fork`, this module is started once for each worker, and is that worker.
"""

import contextlib
import faulthandler
import gc
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any, NoReturn

from shapcheck.contract.errors import ShapcheckError

OUT_OF_MEMORY = "memory"
HAS_PROCESSOR_LIMIT = hasattr(signal, "setitimer")
_POLL_SECONDS = 0.02


def socket_of(connection: Connection) -> socket.socket:
    """Wrap the connection in a socket, which can carry a file descriptor."""
    carrier = socket.socket(fileno=os.dup(connection.fileno()))
    # After socket.setdefaulttimeout, making the socket leaves the connection itself non-blocking.
    carrier.setblocking(True)
    return carrier


def main(descriptor: int) -> None:
    """Serve the main process: import what it names, fork a worker, and report how that ended."""
    import resource

    # Crashes are expected here, and a core file for each would fill the disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    control = Connection(descriptor)
    with contextlib.suppress(EOFError, OSError, ValueError):
        while True:
            libraries, megabytes, folder, environment = control.recv()
            with socket_of(control) as carrier:
                (connection,) = socket.recv_fds(carrier, 1, 1)[1]
            control.send("received")
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            for library in libraries:
                # The worker meets the same error, and can report it.
                with contextlib.suppress(Exception):
                    import_module(library)
            # Otherwise each full garbage collection in the worker visits all of those libraries.
            gc.freeze()
            worker = os.fork()
            if not worker:
                control.close()
                os.setpgid(0, 0)
                _serve(Connection(connection))
            os.close(connection)
            ending = _watch(worker, control, megabytes)
            control.send(ending)
            control.recv()


def _watch(worker: int, control: Connection, megabytes: float) -> int | str:
    """Wait until the worker ends, passes its memory cap or is no longer wanted, and then kill it.

    Returns:
        Its exit code, or `OUT_OF_MEMORY`.
    """
    with contextlib.suppress(OSError):
        os.setpgid(worker, worker)
    most, status = _resident_bytes(os.getpid()) + megabytes * 2**20, None
    too_large = False
    while status is None and not too_large and not control.poll(_POLL_SECONDS):
        ended, result = os.waitpid(worker, os.WNOHANG)
        status, too_large = result if ended else None, _resident_bytes(worker) > most
    # Kill the whole process group, with any processes that the explainer started.
    with contextlib.suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    if status is None:
        _, status = os.waitpid(worker, 0)
    return OUT_OF_MEMORY if too_large else os.waitstatus_to_exitcode(status)


def _resident_bytes(process: int) -> int:
    """Return the memory that a process uses. Without /proc this is 0, so there is no cap.

    Mapped files do not count. A fork starts without its parent's pages of shared libraries, so the
    cap would otherwise grow with every library that the supervisor has imported.
    """
    try:
        resident, shared = map(int, Path(f"/proc/{process}/statm").read_text().split()[1:3])
    except OSError:
        return 0
    return (resident - shared) * os.sysconf("SC_PAGESIZE")


class Executor:
    """The object of a worker that becomes another program, which prints to the file `output`."""

    def __init__(
        self, argv: Sequence[str], environment: Mapping[str, str], folder: str, output: str
    ) -> None:
        self._argv, self._environment = list(argv), environment
        self._folder, self._output = folder, output

    def pid(self) -> int:
        return os.getpid()

    def execute(self) -> NoReturn:
        output = os.open(self._output, os.O_WRONLY)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output, stream.fileno())
        # Python ignores this signal, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.chdir(self._folder)
            os.execvpe(self._argv[0], self._argv, self._environment)
        except OSError as error:
            print(f"{self._argv[0]} cannot be run: {error}", file=sys.stderr)
        os._exit(127)


def _serve_alone() -> NoReturn:
    """Act as the worker. The main process sends a key on stdin, and reads our address on stdout."""
    with Listener(authkey=sys.stdin.buffer.read()) as listener:
        print(listener.address, flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        connection: Any = listener.accept()
    _serve(connection)


def _limit_cpu(seconds: float) -> None:
    """Have SIGPROF end this process after this much CPU time. With 0 there is no limit."""
    if HAS_PROCESSOR_LIMIT:
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _serve(connection: Connection) -> NoReturn:
    """Answer requests. The first one makes an object, and each later one calls a method of it."""
    try:
        faulthandler.enable(all_threads=False)
        host = None
        while True:
            wanted, arguments, cpu_seconds = connection.recv()
            _limit_cpu(cpu_seconds)
            result: Any = None
            try:
                if host is None:
                    host = wanted(*arguments)
                else:
                    result = getattr(host, wanted)(*arguments)
            except ShapcheckError as error:
                result = error
            _limit_cpu(0)
            connection.send(result)
    except EOFError:
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        _serve_alone()
    main(int(sys.argv[1]))
    os._exit(0)
