"""Calls an explainer, and turns whatever it does into a reply."""

import bdb
import re
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.checks.trial import Reply
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import BadOutput, Unsupported
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.faults import Fault
from shapcheck.tables.containers import contents

_PACKAGE = Path(__file__).parents[1]
_MAX_FRAMES = 12
# XGBoost and Treelite begin their errors with it, which would make each run's report differ.
_TIME_OF_DAY = re.compile(r"\[\d\d:\d\d:\d\d\] ")


class Caller:
    """It remembers one call back, to see whether the next call overwrites that result."""

    def __init__(self, explainer: Explainer) -> None:
        self._explainer = explainer
        self._is_untouched: Callable[[], bool] = lambda: True

    def call(self, read: Callable[[object], Attribution], **offered: Any) -> Reply:
        """`read` takes what the explainer returns. `offered` are its possible arguments."""
        inputs = {name: offered.get(name) for name in ("X", "background", "background_weights")}
        before = {name: contents(rows) for name, rows in inputs.items()}
        outcome: Attribution | Fault | str
        returned, start = None, time.process_time()
        try:
            # Whether warnings are errors is the user's choice for their tests, and no verdict.
            with warnings.catch_warnings(action="ignore"):
                returned = self._explainer.run(**offered)
        except Unsupported as refusal:
            outcome = str(refusal) or "no reason given"
        except (KeyboardInterrupt, bdb.BdbQuit):
            raise
        except BaseException as error:
            outcome = raised(error)
        else:
            outcome = _outcome(read, returned)
        seconds = time.process_time() - start
        overwrote = not self._is_untouched()
        self._is_untouched = _watcher(returned)
        changed = tuple(name for name, rows in inputs.items() if contents(rows) != before[name])
        return Reply(outcome, changed, overwrote, seconds)


def raised(error: BaseException) -> Fault:
    """The fault for an explainer's exception, with its traceback and without our frames."""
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
    return file.is_relative_to(_PACKAGE) and "adapters" not in file.parts


def _outcome(read: Callable[[object], Attribution], returned: object) -> Attribution | Fault | str:
    try:
        return read(returned)
    except Unsupported as refusal:
        return str(refusal)
    except BadOutput as error:
        return Fault("malformed", str(error), name=error.name)


def _watcher(returned: Any) -> Callable[[], bool]:
    parts = returned if isinstance(returned, tuple) else [getattr(returned, "values", returned)]
    kept = [(part, part.tobytes()) for part in parts if isinstance(part, np.ndarray)]
    return lambda: all(part.tobytes() == contents for part, contents in kept)
