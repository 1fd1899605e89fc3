"""An explainer in any language: a program that runs as one process and calls back for predictions.

A `Command` is the function of an ordinary `Explainer`. Its signature is what the program says that
it takes, and a call is one exchange of `protocol` messages. The model stays in this process, and
the program is isolated already, so `CommandWorker` stands in for a Python worker. `Isolated` then
gives a command the same time limits and restarts as any other explainer. A command's cost is
measured by the clock, because a launcher would hide its CPU time.
"""

import inspect
import math
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import Unsupported, UsageError, one_line
from shapcheck.contract.explainer import Explainer, Program, explainer
from shapcheck.contract.faults import Fault, Faulted
from shapcheck.runners import worker
from shapcheck.runners.protocol import VERSION, Channel, Message, printable
from shapcheck.runners.worker import Limits

# pytest hides these frames, so that a wrong declaration points at the user's own line.
__tracebackhide__ = True

# Every array crosses the protocol as float64, so these traits would be lost on the way.
PYTHON_ONLY = frozenset(
    {"dataframe", "nullable", "pd_na", "sparse", "strided", "integer", "float32"}
    | {"integer_output", "boolean_output", "pandas_output", "single_row", "native", "column_order"}
)
_MODELS = (*kinds.CALLABLES, kinds.ENSEMBLE)
_ARRAYS = ("X", "background", "background_weights", "hierarchy", "mean", "covariance")
_RESULTS = ("values", "base", "interactions", "terms")
_START_SECONDS = 60
# The limits of a call outside a run, as in a regression test.
_DIRECT = Limits(seconds=600, megabytes=4096)
# Seeds are sent below this prime, so that they fit a 32-bit integer and spaced ones stay distinct.
_SEEDS = 2**31 - 1


def command(
    argv: Sequence[str | os.PathLike[str]],
    *,
    cwd: str | os.PathLike[str] | None = None,
    **declaration: Any,
) -> Explainer:
    """Declare a program in any language as an explainer for shapcheck to check.

    The program speaks the protocol of docs/reference/protocol.md. An R script needs only
    `source(Sys.getenv("SHAPCHECK_R"))` and then `shapcheck_serve(function(model, X, ...) ...)`.
    Declaring it starts nothing. A run starts it once to ask which arguments it takes, then keeps
    one process for all cases, and starts a new one after a crash or a hang.

    A command always has the run's time limit, even without isolation. The memory cap counts only
    its own process. Its children end with it, unless they leave its process group. It needs a
    system with `fork`, such as Linux.

    Args:
        argv: The program and its arguments. No shell reads them.
        cwd: The folder in which it runs. The default is that of the declaring Python file if an
            argument names a file relative to it, and otherwise the current folder.
        declaration: The options of `shapcheck.explainer`. `models` may be "callable",
            "multi_output_callable" or "ensemble". Input that only Python has, such as DataFrames,
            sparse matrices and other dtypes than float64, is left out. The default `name` is that
            of the script or the program.

    Returns:
        An `Explainer`, for `pytest --shapcheck`, `shapcheck run`, `check` or `audit`.

    Raises:
        UsageError: for a wrong option. A program that is missing or does not start raises it later,
            once, when a run first needs the program.

    Example:
        mine = shapcheck.command(["Rscript", "mine.R"], game="interventional", max_features=8)
    """
    is_list = isinstance(argv, list | tuple) and all(isinstance(a, str | os.PathLike) for a in argv)
    if not (is_list and argv):
        raise UsageError(
            'command() takes the program and its arguments as a list, such as ["Rscript", '
            f'"mine.R"], and not {argv!r}. No shell reads them.'
        )
    if "game" not in declaration:
        raise UsageError('command() needs `game`, as in game="interventional".')
    words, caller = tuple(os.fspath(word) for word in argv), sys._getframe(1).f_globals
    folder = _default_folder(words, caller.get("__file__")) if cwd is None else Path(cwd)
    program = Command(words, str(folder.absolute()))
    # A run finds a declared explainer again through the module of its function.
    program.__module__ = caller.get("__name__", "__main__")
    declared = explainer(**declaration)(program)
    if others := [name for name in declared.classes if name not in _MODELS]:
        raise UsageError(
            f'A {others[0]} cannot be sent to a command. For trees, use models="ensemble", and '
            'for any other model, models="callable".'
        )
    if claimed := sorted(declared.supported & PYTHON_ONLY):
        raise UsageError(f"A command gets only float64 matrices, so it cannot support {claimed}.")
    return replace(declared, unsupported=declared.unsupported | PYTHON_ONLY)


def _default_folder(argv: Sequence[str], declaring_file: str | None) -> Path:
    # A program's bare name is looked up in PATH, and is no file of the folder.
    paths = [word for word in argv[os.sep not in argv[0] :] if not os.path.isabs(word)]
    home = Path(declaring_file or "").parent
    return home if any(os.path.isfile(home / path) for path in paths) else Path()


class Command(Program):
    """Calls a program like a function. The first call starts its process, and `stop` ends it."""

    def __init__(self, argv: tuple[str, ...], cwd: str) -> None:
        self.argv, self.cwd, self._limits = argv, cwd, _DIRECT
        scripts = (word for word in argv[1:] if Path(word).suffix[1:].isalpha() and " " not in word)
        self.__name__ = Path(next(scripts, argv[0])).stem
        self._channel: Channel | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the command without its process."""
        return Command, (self.argv, self.cwd)

    @cached_property
    def __signature__(self) -> inspect.Signature:
        """The arguments that the program takes. It is started once to name them."""
        if not worker.AVAILABLE:
            raise UsageError("A command needs a system with fork and named pipes, such as Linux.")
        if not os.path.isdir(self.cwd):
            raise UsageError(f"The command's folder {self.cwd} does not exist. Correct `cwd`.")
        program = self.argv[0]
        if not shutil.which(os.path.join(self.cwd, program) if os.sep in program else program):
            place = f"from {self.cwd}" if os.sep in program else "in PATH"
            raise UsageError(
                f"The program {program!r} was not found {place}, or is not executable. Install it, "
                "or give its full path as the command's first word."
            )
        try:
            names = self._start()[1]
        except Faulted as failed:
            fault = failed.fault
            problem = f"It sent no hello within {_START_SECONDS} seconds."
            lines = (
                f"The command `{shlex.join(self.argv)}` did not start in {self.cwd}.",
                problem if fault.kind == "hung" else fault.message,
                fault.detail,
                'It must begin with the "hello" of docs/reference/protocol.md, which in R '
                "shapcheck_serve() sends.",
            )
            raise UsageError("\n".join(filter(None, lines))) from None
        finally:
            self.stop()
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in dict.fromkeys(names)])

    def __call__(self, **arguments: Any) -> Attribution:
        """Have the program explain one case.

        Raises:
            Unsupported: if the program refuses the case.
            Faulted: if it reports an error, ends, hangs or breaks the protocol.
        """
        try:
            return self._explain(self._channel or self._start()[0], arguments)
        except BaseException as error:
            has_answered = isinstance(error, Faulted) and not error.fault.is_fatal
            if not (has_answered or isinstance(error, Unsupported)):
                self.stop()
            raise

    def limit(self, seconds: float | None = None, megabytes: float | None = None) -> None:
        """Set the limits of each call until `stop`. The memory cap applies to a new process."""
        self._limits = Limits(seconds, megabytes)

    def stop(self) -> None:
        """End the process and its children."""
        if self._channel is not None:
            self._channel.close()
        self._channel, self._limits = None, _DIRECT

    def _start(self) -> tuple[Channel, list[str]]:
        """Start the process, and return it with the names of the arguments that it takes."""
        channel = self._channel = Channel(self.argv, self.cwd, self._limits.megabytes or math.inf)
        channel.begin(_START_SECONDS)
        hello, _ = channel.receive("hello")
        if (version := hello.get("version")) != VERSION:
            raise channel.violation(
                f"it speaks version {version!r}, and this shapcheck speaks version {VERSION}. "
                "Update the older side"
            )
        names = hello.get("arguments")
        if not (isinstance(names, list) and all(map(_is_name, names))):
            raise channel.violation(f'"arguments" must list names such as "X", and is {names!r}')
        return channel, names

    def _explain(self, channel: Channel, arguments: dict[str, Any]) -> Attribution:
        channel.begin(self._limits.seconds or math.inf)
        try:
            channel.send(*_request(arguments))
            while True:
                message, arrays = channel.receive("predict", "result", "unsupported", "error")
                if message["type"] != "predict":
                    return _outcome(channel, message, arrays)
                if "X" not in arrays:
                    raise channel.violation('it sent a "predict" without the array "X"')
                channel.send(*_prediction(arguments, arrays["X"]))
        finally:
            self.seconds += channel.waited


def _is_name(name: object) -> bool:
    try:
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)  # type: ignore[arg-type]
    except (TypeError, ValueError, IndexError):
        return False
    return True


def _request(arguments: dict[str, Any]) -> tuple[Message, dict[str, Any]]:
    """Make the "explain" message. An argument that is None is left out."""
    message = {name: value for name, value in arguments.items() if value is not None}
    arrays = {name: message.pop(name) for name in _ARRAYS if name in message}
    if isinstance(table := message.get("model"), dict):
        message |= {"model": "table", "columns": list(table)}
        arrays["nodes"] = np.column_stack(list(table.values()))
    elif "model" in message:
        message["model"] = "function"
    if "seed" in message:
        message["seed"] = int(message["seed"]) % _SEEDS
    if "budget" in message:
        message["budget"] = int(message["budget"])
    if "groups" in message:
        message["groups"] = [list(map(int, group)) for group in message["groups"]]
    return {"type": "explain", **message}, arrays


def _prediction(arguments: dict[str, Any], rows: Floats) -> tuple[Message, dict[str, Any]]:
    """Answer a "predict" message. The program gets an error as its own, and may catch it."""
    model, width = arguments.get("model"), np.shape(arguments.get("X", rows))[1:]
    if not callable(model):
        problem = (
            'The program sent "predict", but its `model` is a table of nodes or is not among its '
            "arguments."
        )
    elif rows.ndim != 2 or rows.shape[1:] != width:
        problem = f"The model takes rows of the shape (n, {math.prod(width)}), not {rows.shape}."
    else:
        try:
            return {"type": "prediction"}, {"y": np.asarray(model(rows), dtype=np.float64)}
        except Exception as error:
            problem = f"The model cannot predict on these rows: {one_line(error)}."
    return {"type": "error", "message": problem}, {}


def _outcome(channel: Channel, message: Message, arrays: dict[str, Floats]) -> Attribution:
    """Convert the program's last message of a case. The caller checks the arrays' shapes."""

    def text(field: str, most: int) -> str:
        return printable(str(message.get(field) or "")[:most]).strip()

    if message["type"] == "unsupported":
        raise Unsupported(text("message", 400))
    if message["type"] == "error":
        name, (first, _, rest) = text("name", 60), text("message", 2000).partition("\n")
        summary = f"The explainer raised {name or 'an error'}: {first[:300].rstrip('.')}."
        detail = "\n".join(filter(None, [rest, text("traceback", 4000)]))
        raise channel.failure(Fault("raised", summary, detail, name=name or "error"))
    if "values" not in arrays or arrays.keys() - _RESULTS:
        raise channel.violation(
            f'a "result" has the array "values" and any of {list(_RESULTS[1:])}, and this one has '
            f"{list(arrays)}"
        )
    terms = _terms(channel, message.get("sets"), arrays["terms"]) if "terms" in arrays else None
    return Attribution(
        arrays["values"], arrays.get("base"), arrays.get("interactions"), terms=terms
    )


def _terms(channel: Channel, sets: Any, terms: Floats) -> dict[tuple[int, ...], Floats]:
    if not (
        isinstance(sets, list)
        and all(isinstance(each, list) and {*map(type, each)} == {int} for each in sets)
        and terms.shape[1:2] == (len({tuple(sorted(each)) for each in sets}),) == (len(sets),)
    ):
        raise channel.violation('"sets" must have its own list of players for each of the "terms"')
    return {tuple(sorted(each)): terms[:, at] for at, each in enumerate(sets)}


class CommandWorker:
    """Does for a command what a `Worker` does for a Python explainer, in this process.

    Args:
        host: Makes the object that builds the models and calls the command.
    """

    def __init__(self, command: Command, megabytes: float | None, host: Callable[[], Any]) -> None:
        self._command, self._megabytes, self._new_host = command, megabytes, host
        self._host: Any = None

    @property
    def is_running(self) -> bool:
        return self._host is not None

    def start(self, libraries: Iterable[str], factory: object, *args: object) -> None:
        """Make a new host. The arguments say how another Python would, so they are not needed."""
        self._host = self._new_host()

    def request(self, method: str, *args: object, seconds: float | None) -> Any:
        self._command.limit(seconds, self._megabytes)
        result = getattr(self._host, method)(*args)
        if isinstance(fault := getattr(result, "outcome", None), Fault) and fault.is_fatal:
            self.stop()
            raise Faulted(fault)
        return result

    def request_within(self, cpu_seconds: float, method: str, *args: object) -> Any:
        """Like `request`. Only the clock can limit a command, so it allows for a busy machine."""
        return self.request(method, *args, seconds=worker.CLOCK_ONLY_FACTOR * cpu_seconds)

    def stop(self) -> None:
        self._host = None
        self._command.stop()
