"""shapcheck's side of the protocol in docs/reference/protocol.md: one process, and its messages.

A supervisor starts the process, as it starts any worker. So the process has a memory cap, and it
ends with its whole process group when shapcheck ends, for any reason. Nothing that the process does
can block shapcheck: every read and write has a deadline, and its output is drained meanwhile.
"""

import contextlib
import json
import math
import os
import select
import tempfile
import time
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.faults import Fault, Faulted
from shapcheck.runners.worker import Worker, hang

VERSION = 1
MAX_LINE_BYTES, MAX_NUMBERS, _MAX_AXES = 2**24, 2**26, 4
_CHUNK = 2**16
# A fault shows the last lines of the process's output, from this many bytes.
_TAIL_BYTES, _TAIL_LINES, _TAIL_WIDTH = 2**13, 14, 200

Message = dict[str, Any]


class Channel:
    """A running program, and the pipes to it. After a `Faulted` from any method, close it.

    Attributes:
        waited: The seconds spent waiting for the program since `begin`.
    """

    def __init__(self, argv: Sequence[str], folder: str, megabytes: float) -> None:
        self.waited, self._seconds = 0.0, math.inf
        self._received, self._tail = bytearray(), b""
        resources = contextlib.ExitStack()
        self.close = weakref.finalize(self, resources.close)
        # Named pipes reach a program even through a launcher that closes inherited descriptors.
        pipes = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="shapcheck-")))
        paths = [str(pipes / name) for name in ("in", "out", "log")]
        self._in, self._out, self._log = (_open_pipe(path, resources) for path in paths)
        self._worker = resources.enter_context(contextlib.closing(Worker(megabytes)))
        environment = os.environ | {
            "SHAPCHECK_IN": paths[0],
            "SHAPCHECK_OUT": paths[1],
            "SHAPCHECK_R": str(Path(__file__).with_name("serve.R")),
        }
        self._worker.execute(argv, environment, folder, paths[2])

    def begin(self, seconds: float) -> None:
        """Start an exchange, in which the program may take this many seconds in all."""
        self.waited, self._seconds, self._tail = 0.0, seconds, b""

    def send(self, message: Message, arrays: Mapping[str, Any] | None = None) -> None:
        self._received += _read(self._out)
        if self._received:
            raise self.violation(
                f"it sent {_quoted(self._received)} out of turn, while it should have waited for "
                "a message"
            )
        numbers = {name: np.asarray(each, dtype="<f8") for name, each in (arrays or {}).items()}
        listed = [{"name": name, "shape": each.shape} for name, each in numbers.items()]
        line = json.dumps(message | {"arrays": listed}).encode() + b"\n"
        data = memoryview(b"".join([line, *(each.tobytes() for each in numbers.values())]))
        while data:
            try:
                data = data[os.write(self._in, data) :]
            except BlockingIOError:
                self._wait(self._in, select.POLLOUT)

    def receive(self, *types: str) -> tuple[Message, dict[str, Floats]]:
        """Read a message, which must have one of these types, and its arrays."""
        line = self._line()
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            raise self.violation(f"it sent {_quoted(line)}, which is not JSON") from None
        if message.get("type") not in types:
            expected = " or ".join(map(json.dumps, types))
            raise self.violation(f'it sent {_quoted(line)}, whose "type" must be {expected}')
        # Another version may list its arrays in another way.
        shapes = {} if message["type"] == "hello" else self._shapes(message.get("arrays") or [])
        return message, {name: self._array(shape) for name, shape in shapes.items()}

    def violation(self, problem: str) -> Faulted:
        """Make the error for a broken protocol, after which the program cannot be used."""
        message = f"The explainer broke the protocol: {problem}."
        return self.failure(Fault("crashed", message, name="protocol"))

    def failure(self, fault: Fault) -> Faulted:
        """Make the error for a fault, with the end of what the program has printed."""
        self._drain()
        lines = self._tail.decode(errors="replace").splitlines()
        lines = [printable(line)[:_TAIL_WIDTH] for line in lines if line.strip()][-_TAIL_LINES:]
        detail = [fault.detail, *(["The program's last output:", *lines] if lines else [])]
        error = Faulted(replace(fault, detail="\n".join(filter(None, detail))))
        error.add_note(error.fault.detail)
        return error

    def _line(self) -> bytes:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0 or not self._starts_object():
            if not self._starts_object():
                raise self.violation(f"it sent {_quoted(self._received)} in place of a JSON object")
            if (searched := len(self._received)) > MAX_LINE_BYTES:
                raise self.violation(f"it sent a line of more than {MAX_LINE_BYTES:,} bytes")
            self._read_more()
        return self._take(end + 1)

    def _starts_object(self) -> bool:
        return not self._received or self._received.startswith(b"{")

    def _shapes(self, listed: Any) -> dict[str, list[int]]:
        if not (isinstance(listed, list) and all(map(_is_description, listed))):
            example = '[{"name": "X", "shape": [2, 3]}]'
            raise self.violation(f'"arrays" is {_quoted(listed)}, and must be like {example}')
        shapes = {each["name"]: each["shape"] for each in listed}
        if len(shapes) < len(listed):
            raise self.violation("it sent two arrays with the same name")
        if sum(math.prod(filter(None, each)) for each in shapes.values()) > MAX_NUMBERS:
            raise self.violation(
                f"it announced arrays of the shapes {_quoted(list(shapes.values()))}, and one "
                f"message holds at most {MAX_NUMBERS:,} numbers"
            )
        return shapes

    def _array(self, shape: list[int]) -> Floats:
        size = 8 * math.prod(shape)
        while len(self._received) < size:
            self._read_more()
        numbers = np.frombuffer(self._take(size), dtype="<f8").astype(np.float64)
        # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
        numbers[np.isnan(numbers)] = np.nan
        return numbers.reshape(shape)

    def _take(self, size: int) -> bytes:
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    def _read_more(self) -> None:
        self._wait(self._out, select.POLLIN)
        self._received += _read(self._out)

    def _wait(self, pipe: int, event: int) -> None:
        """Wait until the pipe is ready. Raise Faulted if the program ends or its time is up."""
        poll = select.poll()
        poll.register(pipe, event)
        poll.register(self._log, select.POLLIN)
        poll.register(self._worker.sentinel, select.POLLIN)
        while (left := self._seconds - self.waited) > 0:
            start = time.monotonic()
            ready = dict(poll.poll(1000 * min(left, 60)))
            if self._log in ready:
                self._drain()
            self.waited += time.monotonic() - start
            if pipe in ready:
                return
            if self._worker.sentinel in ready:
                raise self.failure(self._worker.death(self._worker.stop()))
        raise self.failure(hang(self._seconds))

    def _drain(self) -> None:
        self._tail = (self._tail + _read(self._log))[-_TAIL_BYTES:]


def printable(text: object) -> str:
    """Replace the characters with which a program's text could control a terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in str(text))


def _open_pipe(path: str, resources: contextlib.ExitStack) -> int:
    """Make a named pipe, and hold both of its ends, so that neither side waits to open it."""
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    resources.callback(os.close, pipe)
    return pipe


def _read(pipe: int) -> bytes:
    try:
        return os.read(pipe, _CHUNK)
    except BlockingIOError:
        return b""


def _is_description(array: Any) -> bool:
    return (
        isinstance(array, dict)
        and isinstance(array.get("name"), str)
        and isinstance(shape := array.get("shape"), list)
        and len(shape) <= _MAX_AXES
        and all(type(length) is int and length >= 0 for length in shape)
    )


def _quoted(sent: Any) -> str:
    is_raw = isinstance(sent, bytes | bytearray)
    text = repr(bytes(sent[:81]).rstrip(b"\n"))[1:] if is_raw else json.dumps(sent)
    return text if len(text) <= 80 else text[:80] + "…"
