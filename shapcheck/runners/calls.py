"""Calls an explainer, and turns whatever it does into a reply."""

import bdb
import pickle
import re
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.checks.trial import Reply
from shapcheck.contract.attribution import Attribution, as_attribution
from shapcheck.contract.errors import BadOutput, Unsupported
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.faults import Fault

_PACKAGE = Path(__file__).parents[1]
_MAX_FRAMES = 12
# XGBoost and Treelite begin their errors with it, which would make each run's report differ.
_TIME_OF_DAY = re.compile(r"\[\d\d:\d\d:\d\d\] ")


class Caller:
    """It remembers one call back, to see whether the next call overwrites that result."""

    def __init__(self, explainer: Explainer) -> None:
        self._explainer = explainer
        self._is_untouched: Callable[[], bool] = lambda: True

    def call(self, shape: tuple[int, ...], **offered: Any) -> Reply:
        """`shape` is that of the values. `offered` are the explainer's possible arguments."""
        inputs = {name: offered[name] for name in ("X", "background")}
        before = {name: _contents(rows) for name, rows in inputs.items()}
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
            outcome = _read(returned, shape)
        seconds = time.process_time() - start
        overwrote = not self._is_untouched()
        self._is_untouched = _watcher(returned)
        changed = tuple(name for name, rows in inputs.items() if _contents(rows) != before[name])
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


def _read(returned: object, shape: tuple[int, ...]) -> Attribution | Fault:
    try:
        return as_attribution(returned, shape)
    except BadOutput as error:
        return Fault("malformed", str(error), name=error.name)


def _watcher(returned: Any) -> Callable[[], bool]:
    parts = returned if isinstance(returned, tuple) else [getattr(returned, "values", returned)]
    kept = [(part, part.tobytes()) for part in parts if isinstance(part, np.ndarray)]
    return lambda: all(part.tobytes() == contents for part, contents in kept)


def _contents(rows: Any) -> object:
    """What a caller relies on. The order of a sparse matrix's entries is no part of it."""
    if isinstance(rows, np.ndarray):
        return rows.shape, rows.dtype, rows.tobytes()
    if hasattr(rows, "tocoo"):
        entries = rows.tocoo(copy=True)
        entries.sum_duplicates()
        return rows.shape, rows.dtype, entries.data.tobytes(), entries.col.tolist(), entries.nnz
    if hasattr(rows, "columns"):
        columns = [
            (name, str(column.dtype), repr(column.tolist())) for name, column in rows.items()
        ]
        return rows.index.tolist(), columns
    return pickle.dumps(rows)
