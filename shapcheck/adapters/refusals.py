"""Tells a library's deliberate refusal from an accident."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from shapcheck.contract.errors import Unsupported

_DELIBERATE = (
    r"not (yet |currently )?(supported|implemented)|(does not|doesn't|don't|do not) support"
    r"|can only handle|supported only|only (\w+ )*supported|only supports|^Unsupported "
    r"|^Model does not have a known objective"  # shap, asked for probabilities.
    r"|^Unknown instance type"  # shap, of sparse arrays. It documents sparse matrices.
    r"|^Expected CatBoost JSON model with an 'oblivious_trees'"  # shapiq, of other trees.
)


@contextmanager
def refusing_if_deliberate(caught: type[Exception] = Exception) -> Iterator[None]:
    """Raise `Unsupported` in place of an error that says that the library does not offer this."""
    try:
        yield
    except caught as error:
        reason = str(error).partition("Stack trace:")[0].strip()
        # Python says "'<' not supported between instances of …" of an accident.
        says_so = re.search(_DELIBERATE, reason) and not re.search(r"between inst|ufunc", reason)
        if says_so or isinstance(error, NotImplementedError):
            # XGBoost begins with the time of day, which would differ from run to run.
            raise Unsupported(re.sub(r"^\[[\d:]+\] \S+ ", "", " ".join(reason.split()))) from error
        raise
