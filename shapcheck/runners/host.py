"""Builds the model of a case and calls the explainer on it, in the current process.

Whatever the explainer does becomes a `Reply`: its values, a refusal, or a fault. The reply also
says whether the call changed its inputs, the model or the previous call's result. Whatever goes
wrong outside the explainer is an `OracleError`, so an explainer is never blamed for our own bug.
"""

import bdb
import copy
import pickle
import re
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from shapcheck.cases import Case
from shapcheck.cases.containers import CONTAINERS, plain_container, with_row_axis
from shapcheck.cases.players import Players
from shapcheck.cases.views import Segmenter, ViewCase
from shapcheck.checks import explanations
from shapcheck.checks.trial import FIRST_BUDGET, Reply, Request
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import (
    BadOutput,
    OracleError,
    ShapcheckError,
    UnreadableModel,
    UnsuitableCase,
    Unsupported,
    UsageError,
)
from shapcheck.contract.explainer import Explainer, Program
from shapcheck.contract.faults import Fault, Faulted
from shapcheck.games import Index
from shapcheck.models import Model
from shapcheck.runners.targets import Locator
from shapcheck.tables.containers import contents
from shapcheck.truth import Truth

# The cache holds the models of one scenario, because each of its checks visits them all in turn.
_CACHE_SIZE = 128


@dataclass(eq=False)
class _CachedModel:
    """A model object that is kept between calls.

    Attributes:
        source: The library's own object, which the explainer gets.
        model: shapcheck's reading of it. It is None in an audit, which has read the model already.
        state: The pickle of `source` from when it was last known to be unchanged.
        prediction: What a fresh copy of the model predicts for `rows`.
        inputs: X and the background of the last call.
    """

    source: Any
    model: Model | None = None
    state: bytes | None = None
    rows: object = None
    prediction: Floats | None = None
    inputs: list[Any] = field(default_factory=lambda: [None, None])

    def refilled(self, case: Case) -> list[Any]:
        """Return the case's X and background, written into the last call's arrays if they fit.

        Users refill one buffer in a loop, which breaks an explainer that caches by identity.
        """
        for at, (old, new) in enumerate(zip(self.inputs, case.inputs(), strict=True)):
            if _is_plain(old) and _is_plain(new) and old.shape == new.shape:
                old[...] = new
            else:
                self.inputs[at] = new
        return self.inputs

    def take_snapshot(self) -> None:
        """Record the state with which `is_changed` compares."""
        if self.state is None and self.model is not None and self.model.origin is not None:
            self.state = _pickled(self.source)

    def is_changed(self, case: Case) -> bool:
        """Tell whether the last call changed what the model predicts.

        Comparing pickles is quicker than predicting, and settles nearly every call.
        """
        if self.model is None or self.state is None:
            return False
        before, self.state = self.state, _pickled(self.source)
        if before and before == self.state:
            return False
        if self.prediction is None:
            self.rows = case.model.present(case.X[:4], plain_container(case.containers[0]))
            self.prediction = case.model.read(case.build(), case.model_class).predict(self.rows)
        try:
            return not np.allclose(self.model.predict(self.rows), self.prediction, 1e-9, 0)
        except Exception:
            return True


class Host:
    """A `Runner` in this process. In an audit, the explainer gets a copy of `user_model`."""

    def __init__(self, explainer: Explainer | Locator, user_model: Any = None) -> None:
        self._explainer = explainer if isinstance(explainer, Explainer) else explainer.load()
        self._caller, self._user_model = Caller(self._explainer), user_model
        self._cache: dict[tuple[bytes, str], _CachedModel] = {}
        self._segmenter = Segmenter(self._probe, seeds=range(1 + self._explainer.sampling))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the host without its cache."""
        return Host, (self._explainer, self._user_model)

    def truth(self, case: Case, index: Index) -> Truth:
        """Compute the exact answer for a case, from the model that the explainer will get."""
        with _as_own_error(case):
            model = self._build(case).model
            assert model is not None
            truth = case.solve(model, index)
            # Drop the library's object from the truth, which may have to be sent out of a worker.
            return replace(truth, problem=truth.problem.encoded)

    def call(self, request: Request) -> Reply:
        """Call the explainer on the request's case."""
        case = request.case
        with _as_own_error(case):
            built = self._build(case)
            X, background = built.refilled(case)
            built.take_snapshot()
        received: list[Any] = []
        players: list[Players] = []

        def read(returned: object) -> Attribution:
            if not isinstance(case, ViewCase):
                return _attribution(request, returned)
            answer, players[:] = case.read(returned, request.shape, self._segmenter)
            return answer

        reply = self._caller.call(
            read,
            case.inputs()[0] if request.wants_contents else None,
            model=_recording(built.source, received) if request.wants_received else built.source,
            X=X,
            background=background,
            interactions=request.index.interactions or request.index.order > 1,
            seed=request.seed,
            budget=request.budget,
            **case.settings(),
        )
        if received or players:
            reply = replace(reply, received=tuple(received), players=tuple(players))
        with _as_own_error(case):
            if not built.is_changed(case):
                return reply
        del self._cache[case.model.key, case.model_class]
        return replace(reply, changed=(*reply.changed, "model"))

    def _probe(self, **offered: Any) -> Any:
        """Make a call that is not judged. An error is left to the calls that are."""
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return self._explainer.run(interactions=False, budget=FIRST_BUDGET, **offered)

    def _build(self, case: Case) -> _CachedModel:
        """Return the case's model, from a cache that drops the least recently used one."""
        key = case.model.key, case.model_class
        built = self._cache.pop(key) if key in self._cache else self._new(case)
        self._cache[key] = built
        if len(self._cache) > _CACHE_SIZE:
            del self._cache[next(iter(self._cache))]
        return built

    def _new(self, case: Case) -> _CachedModel:
        if self._user_model is not None:
            return _CachedModel(_private_copy(self._user_model))
        source = case.build()
        return _CachedModel(source, case.model.read(source, case.model_class))


def _attribution(request: Request, returned: object) -> Attribution:
    """Convert what the explainer returned to the layout of the truth."""
    case, (rows, _, *outputs) = request.case, request.shape
    players = case.game.player_count(case.X.shape[1])
    # A worker cannot ask `case.traits`, since an audit's case comes without its model.
    container = CONTAINERS.get(case.containers[0])
    if rows == 1 and container and "single_row" in container.traits:
        returned = with_row_axis(returned, len(request.shape))
    found = case.model.attribution(returned, (rows, players, *outputs))
    return request.index.flatten(found)


def _recording(function: Callable[[Any], Any], received: list[Any]) -> Callable[[Any], Any]:
    def model(inputs: Any) -> Any:
        received.extend(np.array(inputs))
        return function(inputs)

    return model


def _pickled(model: Any) -> bytes:
    """Pickle a model. Return no bytes if the explainer has made that impossible."""
    try:
        return pickle.dumps(model)
    except Exception:
        return b""


def _private_copy(model: Any) -> Any:
    """Copy a model, by pickling if possible, since `deepcopy` loses LightGBM's best iteration."""
    try:
        return pickle.loads(pickle.dumps(model))
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError):
        return copy.deepcopy(model)


def _is_plain(rows: object) -> TypeGuard[Floats]:
    return isinstance(rows, np.ndarray) and rows.dtype == np.float64 and rows.flags.carray


@contextmanager
def _as_own_error(case: Case) -> Iterator[None]:
    """Turn any exception into an `OracleError`, for work in which the explainer has no part."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except OracleError:
        raise
    except Exception as error:
        text = str(error) if isinstance(error, ShapcheckError) else traceback.format_exc()
        # A reader raises UsageError when the model's library refuses the rows.
        is_unsuitable = isinstance(error, UsageError) and not isinstance(error, UnreadableModel)
        raise (UnsuitableCase if is_unsuitable else OracleError)(
            f"shapcheck could not set up a {case.model_class} case. "
            f"No explainer is at fault.\n{text}"
        ) from None


# One call of the explainer

_PACKAGE = Path(__file__).parents[1]
_MAX_FRAMES = 12
# XGBoost and Treelite begin their errors with the time, which would make each run's report differ.
_TIME_OF_DAY = re.compile(r"\[\d\d:\d\d:\d\d\] ")


class Caller:
    """Calls an explainer, and watches whether a call overwrites the result of the one before."""

    def __init__(self, explainer: Explainer) -> None:
        self._explainer = explainer
        self._is_untouched: Callable[[], bool] = lambda: True

    def call(
        self, read: Callable[[object], Attribution], rows: Any = None, **offered: Any
    ) -> Reply:
        """Call the explainer with those of the `offered` arguments that it names.

        `read` converts what it returns, and raises `BadOutput` if that has a wrong type or shape.
        `rows` is a copy of X, to which the contents of a returned Explanation are compared.
        """
        inputs = {name: offered.get(name) for name in ("X", "background", "background_weights")}
        before = {name: contents(each) for name, each in inputs.items()}
        outcome: Attribution | Fault | str
        returned, start = None, self._clock()
        try:
            # The user's pytest settings may turn warnings into errors, which must not fail a check.
            with warnings.catch_warnings(action="ignore"):
                returned = self._explainer.run(**offered)
        except Unsupported as refusal:
            outcome = str(refusal) or "no reason given"
        except Faulted as reported:
            outcome = reported.fault
        except BadOutput as error:  # An audit converts values of tensors within the call.
            outcome = Fault("malformed", str(error), name=error.name)
        except (KeyboardInterrupt, bdb.BdbQuit):
            raise
        except BaseException as error:
            outcome = raised(error)
        else:
            outcome = _outcome(read, returned)
        seconds = self._clock() - start
        overwrote = not self._is_untouched()
        self._is_untouched = _watcher(returned)
        changed = tuple(name for name, each in inputs.items() if contents(each) != before[name])
        is_explanation = isinstance(outcome, Attribution) and explanations.is_explanation(returned)
        held = explanations.inspect(returned, rows) if is_explanation and rows is not None else None
        return Reply(outcome, changed, overwrote, seconds, is_explanation, held)

    def _clock(self) -> float:
        """Return the CPU time so far, with the time of a command's own process."""
        function = self._explainer.function
        return time.process_time() + (function.seconds if isinstance(function, Program) else 0)


def raised(error: BaseException) -> Fault:
    """Describe an explainer's exception as a fault. The traceback has none of our own frames."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not _is_ours(Path(frame.filename))]
    report.stack[:] = frames[-_MAX_FRAMES:]
    text = _TIME_OF_DAY.sub("", str(error)).strip().partition("\n")[0][:200].rstrip(".")
    message = f"The explainer raised {type(error).__name__}{': ' if text else ''}{text}."
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    # NumPy's error for an array that is too large is a subclass.
    name = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
    return Fault("raised", message, "".join(report.format()).rstrip(), name=name, place=place)


def _is_ours(file: Path) -> bool:
    """Tell whether a frame is shapcheck's. An adapter's frame counts as the explainer's."""
    return file.is_relative_to(_PACKAGE) and "adapters" not in file.parts


def _outcome(read: Callable[[object], Attribution], returned: object) -> Attribution | Fault | str:
    try:
        return read(returned)
    except Unsupported as refusal:
        return str(refusal)
    except BadOutput as error:
        return Fault("malformed", str(error), name=error.name)


def _watcher(returned: Any) -> Callable[[], bool]:
    """Return a function that tells whether the returned arrays still hold the same bytes."""
    parts = returned if isinstance(returned, tuple) else [getattr(returned, "values", returned)]
    kept = [(part, part.tobytes()) for part in parts if isinstance(part, np.ndarray)]
    return lambda: all(part.tobytes() == contents for part, contents in kept)
