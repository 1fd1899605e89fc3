"""Helpers that a check's regression code may call. A test gets a copy of each one that it uses.

They need only NumPy and the standard library, and each signature must stay on one line.
"""

import faulthandler
import itertools
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np


def unpack(returned: Any, shape: tuple[int, ...]) -> Any:
    """Read the values, base and interactions, and assert that their shapes are right."""
    if hasattr(returned, "base_values"):
        returned = returned.values, returned.base_values
    elif hasattr(returned, "interactions"):
        returned = returned.values, returned.base, returned.interactions
    parts = list(returned) if isinstance(returned, tuple) else [returned, None]
    assert len(parts) in (2, 3), f"got a tuple of length {len(parts)}"
    arrays = list(np.full(3, None))
    for at, part in enumerate(parts):
        if part is not None:
            arrays[at] = np.asarray(part.detach() if hasattr(part, "detach") else part)
    for at, axes in enumerate((2, 1, 3)):  # A single output may have an axis of its own.
        if len(shape) == 2 and np.shape(arrays[at])[axes:] == (1,):
            arrays[at] = np.squeeze(arrays[at], axis=-1)
    values, base, matrix = arrays
    for part in (values, base, matrix):
        assert part is None or part.dtype.kind in "fiu", f"got an array of {part.dtype}"
    rows, features, *outputs = shape
    assert values is not None, "got no values"
    assert values.shape == shape, f"the values have shape {values.shape}"
    assert base is None or base.shape in [(*n, *outputs) for n in ([], [1], [rows])], base.shape
    assert matrix is None or matrix.shape == (rows, features, features, *outputs), matrix.shape
    base = base if base is None else np.broadcast_to(base, (rows, *outputs))
    return SimpleNamespace(values=values, base=base, interactions=matrix)


def with_terms(result: Any, returned: Any, order: int) -> Any:
    """Replace the values with all the terms: of single players, then of pairs, and so on."""
    values, terms = result.values, getattr(returned, "terms", None)
    players = range(values.shape[1])
    sets = [each for k in range(1, order + 1) for each in itertools.combinations(players, k)]
    if terms is None and min(order, len(players)) > 1:
        assert order == 2, "got no terms"
        assert result.interactions is not None, "got no terms"
        terms = {(i, j): 2 * result.interactions[:, i, j] for i, j in sets[len(players) :]}
    terms = {(j,): values[:, j] for j in players} | dict(terms or {})
    assert set(terms) <= set(sets), f"got terms for {set(terms) - set(sets)}"
    result.values = np.stack([terms.get(each, np.zeros_like(values[:, 0])) for each in sets], 1)
    assert np.allclose(result.values[:, players], values, 1e-6, 0, equal_nan=True), "single terms"
    return result


def copies(result: Any) -> list[Any]:
    return [np.array(part, dtype=float) for part in vars(result).values() if part is not None]


def total(numbers: Any, axis: Any) -> Any:
    return numbers.sum(axis=axis, dtype=float)


def base_of(result: Any, true_base: Any) -> Any:
    return true_base if result.base is None else result.base


def diagonal(matrices: Any) -> Any:
    return np.einsum("nii...->ni...", matrices)


def assert_finite(arrays: Any) -> None:
    for numbers in arrays:
        assert np.isfinite(numbers).all(), f"not finite:\n{numbers}"


def assert_within(actual: Any, expected: Any, bound: Any) -> None:
    """Like `assert_allclose`, with one bound for all or one for each row and output."""
    error = np.abs(np.asarray(actual, dtype=float) - expected)
    while 0 < np.ndim(bound) < error.ndim:
        bound = np.expand_dims(bound, 1)
    assert (error <= bound).all(), f"off by {error.max():.3g}; got\n{actual}\nexpected\n{expected}"


def assert_mean_within(runs: Any, bound: Any, standard_errors: float) -> None:
    """Compare the means of (actual, expected) pairs, with room for the noise of sampling."""
    actual, expected = np.swapaxes(np.array(runs, dtype=float), 0, 1)
    noise = np.std(actual - expected, axis=0, ddof=1) / np.sqrt(len(runs))
    bound = np.maximum(bound, standard_errors * noise)
    assert_within(actual.mean(axis=0), expected.mean(axis=0), bound)


def assert_alike(first: Any, second: Any, bound: Any) -> None:
    for old, new in zip(first, second, strict=False):
        if not np.array_equal(old, new, equal_nan=True):
            assert_within(new, old, bound)


def all_outputs(call: Callable[..., Any], *given: Any, **options: Any) -> Any:
    """Ask for interactions too, unless the explainer refuses them for this case."""
    try:
        return call(*given, interactions=True, **options)
    except Exception:
        return call(*given, **options)


def refilled(old: Any, new: Any) -> Any:
    """Put the new rows into the old array if they fit, as a user's loop would."""
    if isinstance(old, np.ndarray) and old.shape == new.shape:
        old[...] = new
        return old
    return new


def contents(rows: Any) -> str:
    """Describe the values and types of rows, so that a change can be seen."""
    if hasattr(rows, "columns"):
        return repr((rows.to_dict("split"), rows.dtypes.tolist()))
    if not hasattr(rows, "dtype"):  # Texts, None, or a library's own container.
        return repr(rows) if isinstance(rows, list) else ""
    stored = rows.nnz if hasattr(rows, "toarray") else None
    return repr((rows.dtype, stored, (rows if stored is None else rows.toarray()).tolist()))


def predict(model: Any, rows: Any) -> Any:
    if isinstance(model, dict):  # A table of nodes cannot predict, so its cells are compared.
        return np.column_stack(list(model.values()))
    if hasattr(model, "state_dict"):  # A torch module.
        return model(next(model.parameters()).new_tensor(rows)).detach().numpy()
    methods = ("inplace_predict", "predict_proba", "decision_function", "predict")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(rows)


def run_in_subprocess(file: str) -> None:
    """Run the check in a process of its own, so that pytest outlives a crash."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, file, "--here"], env=environment, check=True)


def limit_time(seconds: float) -> None:
    faulthandler.dump_traceback_later(seconds, exit=True)


def limit_memory(megabytes: float) -> None:
    import resource

    def watch() -> None:
        unit = 2**20 if sys.platform == "darwin" else 2**10
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss <= megabytes * unit:
            time.sleep(0.005)
        print(f"The call took more than {megabytes} MB of memory.", flush=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
