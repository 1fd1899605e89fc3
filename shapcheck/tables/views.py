"""Rows that are not tables: images, sequences and several inputs.

Inside shapcheck a row is always a flat table row, so the truth, the checks and the causes work on
any input. A view, `Tensors`, converts where rows and values come from the user or go to the user's
code. Its cells are those of each input in turn, in C order.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution, from_tensor
from shapcheck.contract.errors import BadOutput, UsageError
from shapcheck.contract.extensions import require
from shapcheck.tables.containers import as_array, is_frame

# The cells of each player, as in `Game.groups`.
Groups = Sequence[Sequence[int]] | None

# From this size on, a whole number would be rounded on its way through a table of float32.
_MAX_WHOLE = 2**24
# A mean over baselines can round the cells of one group differently, by this share of their value.
_REPEATED = 1e-6


@dataclass(frozen=True)
class Input:
    """One input of a model.

    Attributes:
        shape: The shape of one row.
        dtype: A NumPy dtype that holds the cells of both X and the background.
        device: The device of a torch tensor, or None for a NumPy array.
        requires_grad: Whether the user's tensor does.
    """

    shape: tuple[int, ...]
    dtype: Any
    device: str | None = None
    requires_grad: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def like(self, array: Any) -> Any:
        """Wrap an array in this input's container."""
        if self.device is None:
            return array
        tensor = require("torch", "A tensor").from_numpy(array).to(self.device)
        return tensor.requires_grad_(self.requires_grad)


@dataclass(frozen=True)
class Tensors:
    """The view of an array or tensor with more than two axes, or of a tuple of inputs.

    Attributes:
        is_tuple: Whether the user passes a tuple, which may also have one input.
    """

    inputs: tuple[Input, ...]
    is_tuple: bool = False

    @property
    def width(self) -> int:
        return sum(each.size for each in self.inputs)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Names such as `x[0, 2, 3]`. With several inputs, they start with `x0`, `x1` and so on."""
        return tuple(
            f"x{number if self.is_tuple else ''}{list(cell) or ''}"
            for number, each in enumerate(self.inputs)
            for cell in np.ndindex(each.shape)
        )

    def flatten(self, rows: Any, name: str = "X") -> Any:
        """Convert the user's rows to a table. `name` names the argument in a UsageError."""
        arrays = self._arrays(rows, name)
        columns = [array.reshape(len(array), -1) for array in arrays]
        if len(columns) == 1:
            return columns[0]
        # Token ids must not turn float32 inputs into a table that claims to be float64.
        dtype = np.result_type(np.float32, *(c.dtype for c in columns if c.dtype.kind == "f"))
        return np.concatenate(columns, axis=1, dtype=dtype, casting="unsafe")

    def arrays(self, table: Any) -> list[Any]:
        """Convert a table to a new NumPy array for each input, with its shape and dtype."""
        parts = zip(self.split(np.asarray(table)), self.inputs, strict=True)
        return [np.array(part, dtype=each.dtype, order="C") for part, each in parts]

    def split(self, table: Any) -> list[Any]:
        """Cut the second axis of an array or a tensor into the inputs. Further axes stay last."""
        ends = np.cumsum([each.size for each in self.inputs]).tolist()
        return [
            table[:, end - each.size : end].reshape(len(table), *each.shape, *table.shape[2:])
            for each, end in zip(self.inputs, ends, strict=True)
        ]

    def restore(self, table: Any) -> Any:
        """Convert a table to new rows in the form in which the user's code takes them."""
        return self._packed([*map(Input.like, self.inputs, self.arrays(table))])

    def call(self, function: Callable[..., Any], table: Any) -> Any:
        """Pass several inputs as separate arguments, unless the function takes only the tuple."""
        rows = self.restore(table)
        return function(*rows) if self.is_tuple and takes(function, len(rows)) else function(rows)

    def shaped(self, values: Any) -> Any:
        """Give `(n, cells)` or `(n, cells, K)` the layout in which the user expects values."""
        return self._packed(self.split(values))

    def flat_values(self, given: Any) -> Floats:
        """Read values of the shape of X, with any outputs on a last axis or in a list."""
        readings = list(self._readings(given))
        if len(readings) == 1:
            return readings[0]
        wanted = ", ".join(_shape_text(("rows", *each.shape)) for each in self.inputs)
        advice = (
            f"Give {'a tuple of arrays' if self.is_tuple else 'one array'} of the shape of X, "
            f"{wanted}, with a last axis if there are several outputs."
        )
        if readings:
            problem = "The values are a list whose items can be read in more than one way."
            raise BadOutput("values shape", problem, advice)
        if not self.is_tuple and _has_moved_channels(_shape_of(given), self.inputs[0].shape):
            advice += " If the channels are on another axis than in X, move them with np.moveaxis."
        elif not self.is_tuple and len(steps := self.inputs[0].shape[:-1]) == 1:
            # The values of an embedding are usually added up for each token.
            sums = f" For sums over the last axis, pass groups=np.arange({steps[0]})[:, None]."
            advice += sums if _shape_of(given)[1:] == steps else ""
        raise BadOutput("values shape", f"The values have shape {_shape_of(given)}.", advice)

    def players(self, masks: Any) -> Ints:
        """Broadcast a feature mask, or one for each input, and return the number of each cell."""
        if not self.is_tuple:
            masks = [masks]
        elif not isinstance(masks, tuple | list) or len(masks) != len(self.inputs):
            raise UsageError(
                f"X is a tuple of {len(self.inputs)}, so groups must be a tuple with one array of "
                "whole numbers for each input."
            )
        return np.concatenate([*map(mask_numbers, masks, (each.shape for each in self.inputs))])

    def _packed(self, parts: list[Any]) -> Any:
        return tuple(parts) if self.is_tuple else parts[0]

    def _arrays(self, rows: Any, name: str) -> list[Any]:
        """Convert each input to an array, and check that it has this view's shape."""
        is_sequence = self.is_tuple and isinstance(rows, tuple | list)
        arrays = [_input_array(each, name) for each in (rows if is_sequence else [rows])]
        shapes = [array.shape for array in arrays]
        found = ", ".join(map(str, shapes))
        if [shape[1:] for shape in shapes] != [each.shape for each in self.inputs]:
            wanted = ", ".join(_shape_text(("rows", *each.shape)) for each in self.inputs)
            raise UsageError(
                f"{name} has the shape {found}. Like X, it must be "
                f"{'a tuple with the shapes' if self.is_tuple else 'of the shape'} {wanted}, also "
                "if it has only one row."
            )
        if len({shape[0] for shape in shapes}) > 1 or not all(array.size for array in arrays):
            raise UsageError(
                f"{name} has the shape {found}. The first axis counts the rows, so it must be the "
                "same for every input, and no axis may be empty."
            )
        whole = (array for array in arrays if array.dtype.kind in "iu")
        if any(max(int(array.max()), -int(array.min())) >= _MAX_WHOLE for array in whole):
            raise UsageError(
                f"{name} has whole numbers of 2**24 or more, which float32 cannot hold exactly. "
                "Pass smaller codes."
            )
        return arrays

    def _readings(self, given: Any) -> Iterator[Floats]:
        """Yield the values as a table, for each layout that fits them."""
        for parts in self._by_input(given):
            shapes = zip(parts, (each.shape for each in self.inputs), strict=True)
            # What is left of each shape is (rows,) or (rows, outputs), if the row's shape fits.
            rests = {
                (len(part), *part.shape[1 + len(shape) :])
                if part.ndim and part.shape[1 : 1 + len(shape)] == shape
                else ()
                for part, shape in shapes
            }
            if len(rests) == 1 and len(rest := rests.pop()) in (1, 2):
                columns = [part.reshape(rest[0], -1, *rest[1:]) for part in parts]
                yield np.concatenate(columns, axis=1, dtype=np.float64)
        if isinstance(given, list) and given and _holds_array(given[0]):
            # Up to 0.44, shap gave a list with the values of each output.
            each = [[r for r in self._readings(item) if r.ndim == 2] for item in given]
            if all(len(found) == 1 and found[0].shape == each[0][0].shape for found in each):
                yield np.stack([found[0] for found in each], axis=-1)

    def _by_input(self, given: Any) -> Iterator[list[Any]]:
        """Yield an array of numbers for each input, if the values have that form."""
        is_sequence = isinstance(given, tuple | list) and len(given) == len(self.inputs)
        items = given if self.is_tuple and is_sequence else [given]
        with suppress(TypeError, ValueError):
            arrays = [np.asarray(_without_tensors(item)) for item in items]
            if len(arrays) == len(self.inputs) and all(a.dtype.kind in "fiu" for a in arrays):
                yield arrays


def view_of(X: Any, background: Any = None) -> Tensors | None:
    """Return the view of X, or None if X is a table. A tuple of flat rows is a table."""
    if isinstance(X, Mapping) and any(map(_is_batch, X.values())):
        raise UsageError("Pass several inputs as a tuple, in the order of the model's arguments.")
    is_tuple = isinstance(X, tuple | list) and any(map(_is_batch, X))
    if is_tuple and isinstance(X, list) and len({np.shape(each) for each in X}) == 1:
        raise UsageError(
            "X is a list of arrays of one shape, which can be rows or inputs. Stack rows into one "
            "array, and pass several inputs as a tuple."
        )
    if not is_tuple and len(getattr(X, "shape", ())) < 3 and _depth(X) < 3:
        return None
    inputs = []
    for each in X if is_tuple else [X]:
        array, is_tensor = _input_array(each, "X"), hasattr(each, "new_tensor")
        traits = (str(each.device), each.requires_grad) if is_tensor else ()
        inputs.append(Input(array.shape[1:], array.dtype, *traits))
    view = Tensors(tuple(inputs), is_tuple)
    if background is None:
        return view
    others = view._arrays(background, "background")
    return replace(view, inputs=tuple(map(_widened, inputs, others)))


def flat_result(returned: Any, view: Tensors | None, groups: Groups) -> Any:
    """Convert the values in what an explainer returned, or in stored ones, to `(n, players[, K])`.

    The values may stand alone, in a tuple before the base, or in an Explanation or `Attribution`.

    Raises:
        BadOutput: if there is a view, and the values have none of its layouts.
    """
    if view is None and groups is None:
        return returned
    if isinstance(returned, Attribution):
        values = _by_player(returned.values, view, groups)
        if values is returned.values:
            return returned
        names = returned.feature_names if groups is None else None
        data = _flat_data(returned.data, view) if groups is None else None
        return replace(returned, values=values, data=data, feature_names=names)
    each = returned if isinstance(returned, tuple) and returned else (returned,)
    if all(hasattr(item, "base_values") for item in each):
        own, data = (tuple(getattr(e, name, None) for e in each) for name in ("values", "data"))
        if (values := _by_player(own if each[1:] else own[0], view, groups)) is own[0]:
            return returned
        return SimpleNamespace(
            values=values,
            base_values=each[0].base_values,
            data=_flat_data(data if each[1:] else data[0], view) if groups is None else None,
            output_names=getattr(each[0], "output_names", None),
        )
    has_base = isinstance(returned, tuple) and len(returned) in (2, 3)
    if not has_base or view is not None:
        try:
            return _by_player(returned, view, groups)
        except BadOutput:
            if not has_base or len(getattr(returned[1], "shape", ())) > 2:
                raise
    return _by_player(returned[0], view, groups), *returned[1:]


def explained_through(
    view: Tensors, groups: Groups, explain: Callable[[Any], Any], table: Any
) -> Any:
    """Call an explainer on the rows in the user's form, and return its result for the table."""
    rows = view.restore(table)
    before = np.array(view.flatten(rows))
    returned = explain(rows)
    # An explainer that changes its rows must not go unseen because it got a copy.
    if (after := np.array(view.flatten(rows))).tobytes() != before.tobytes():
        table[...] = after
    return flat_result(returned, view, groups)


def _by_player(given: Any, view: Tensors | None, groups: Groups) -> Any:
    """Read values that have the shape of X. Those that have one for each group stay as they are."""
    if groups is None:
        return given if view is None else view.flat_values(given)
    shape = tuple(getattr(given, "shape", ()))
    first = getattr(given[0], "shape", ()) if isinstance(given, list) and given else ()
    is_by_group = (len(shape) < 4 and shape[1:2] == (len(groups),)) or first[1:] == (len(groups),)
    if view is None:
        is_array = isinstance(cells := from_tensor(given), np.ndarray) and cells.dtype.kind == "f"
        if is_by_group or not is_array or shape[1:2] != (sum(map(len, groups)),):
            return given
        return given if (found := _once_each(cells, groups)) is None else found
    try:
        found = _once_each(view.flat_values(given), groups)
    except BadOutput as error:
        if is_by_group:
            return given
        advice = f"{error.advice} Or give one value for each group: (rows, {len(groups)})."
        raise BadOutput(error.name, error.problem, advice) from None
    if found is None and not is_by_group:
        raise BadOutput(
            "values shape",
            "The cells of a group have different values.",
            "Each cell must repeat its group's value, as in captum. If each cell has a value of "
            "its own, leave out groups, or add up each group's cells to (rows, groups).",
        )
    return given if found is None else found


def _once_each(cells: Floats, groups: Sequence[Sequence[int]]) -> Floats | None:
    """Return each group's value if all of its cells repeat it, and else None."""
    low, high = (
        np.stack([end(cells[:, list(own)], axis=1) for own in groups], axis=1)
        for end in (np.min, np.max)
    )
    with np.errstate(invalid="ignore"):
        return None if (high - low > _REPEATED * np.abs(high)).any() else high


def _flat_data(data: Any, view: Tensors | None) -> Any:
    """The rows that a result holds, as a table, or None if they are not like X."""
    with suppress(UsageError):
        return None if data is None or view is None else view.flatten(data)
    return None


def mask_numbers(mask: Any, shape: tuple[int, ...]) -> Ints:
    """Broadcast a feature mask to one row of this shape, and return it flat."""
    with suppress(TypeError, ValueError):
        numbers = np.asarray(_without_tensors(mask))
        if numbers.dtype.kind in "biuf" and (numbers == numbers.astype(np.int64)).all():
            return np.broadcast_to(numbers.astype(np.int64), (1, *shape)).ravel()
    raise UsageError(
        f"groups must be an array of whole numbers that broadcasts to one row, of the shape "
        f"{shape}, and this one has the shape {_shape_of(mask)}. If each row has its own mask, "
        "pass one row at a time."
    )


def takes(function: Callable[..., Any], count: int) -> bool:
    """Whether a function can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A built-in function may not show its signature.
        pass
    return True


def _widened(own: Input, background: Any) -> Input:
    """Keep the dtype of X, unless it is of whole numbers and cannot hold the background."""
    with np.errstate(invalid="ignore"):
        if own.dtype.kind == "f" or (background.astype(own.dtype) == background).all():
            return own
    return replace(own, dtype=np.result_type(own.dtype, background.dtype))


def _input_array(rows: Any, name: str) -> Any:
    if is_frame(rows):
        raise UsageError(
            f"X has more than two axes or several inputs, so {name} cannot hold a DataFrame. Pass "
            "arrays or tensors, with rows of the shape that the model takes."
        )
    try:
        array = as_array(_without_tensors(rows) if isinstance(rows, list | tuple) else rows)
    except (TypeError, ValueError) as error:
        raise UsageError(f"Cannot read {name} as a NumPy array ({error}).") from None
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise UsageError(
            f"Each input in {name} must be an array or tensor of numbers with an axis of rows, "
            f"such as torch.zeros_like(X[:1]). One has dtype {array.dtype} and shape {array.shape}."
        )
    return array


def _is_batch(item: Any) -> bool:
    """Whether this is an array with an axis of rows and another one, so no row of a table."""
    return len(getattr(item, "shape", ())) > 1


def _depth(rows: Any) -> int:
    """Count the axes of nested lists by their first items."""
    if isinstance(rows, list | tuple):
        return 1 + _depth(rows[0]) if rows else 1
    return 0


def _holds_array(item: Any) -> bool:
    """Whether this is an array with an axis, or a list that starts with one."""
    first = item[0] if isinstance(item, list | tuple) and item else item
    return bool(getattr(first, "shape", ()))


def _without_tensors(given: Any) -> Any:
    if isinstance(given, list | tuple) and _holds_array(given):
        return [from_tensor(each) for each in given]
    return from_tensor(given)


def _shape_of(given: Any) -> Any:
    """The shape of an array, or the shapes of a few arrays in a list, for a message."""
    if isinstance(given, list | tuple) and _holds_array(given):
        return [_shape_of(each) for each in given[:4]]
    with suppress(TypeError, ValueError):
        return np.shape(from_tensor(given))
    return "unknown"


def _shape_text(shape: Sequence[Any]) -> str:
    return f"({', '.join(map(str, shape))})"


def _has_moved_channels(found: Any, shape: tuple[int, ...]) -> bool:
    moved = (*shape[1:], shape[0]), (shape[-1], *shape[:-1])
    return isinstance(found, tuple) and found[1 : 1 + len(shape)] in moved
