"""Calls into a user's model without its logs, and with its errors as ours."""

import contextlib
import io
import threading
import warnings
from collections.abc import Iterator

from shapcheck.contract.errors import UsageError

# The streams and the warning filters belong to the process, so threads take turns to swap them.
_SILENCE = threading.RLock()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """A verbose model logs as it predicts, and scikit-learn warns of rows without names."""
    sink = io.StringIO()
    with (
        _SILENCE,
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(sink),
        contextlib.redirect_stderr(sink),
    ):
        yield


@contextlib.contextmanager
def refusals(model_class: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # LightGBM's and CatBoost's errors derive from Exception alone.
        reason = str(error).partition("Stack trace:")[0].strip()
        raise UsageError(f"This {model_class} cannot take these rows: {reason}") from error
