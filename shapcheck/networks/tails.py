"""The part of a torch module from an inner layer onward, as a module of its own.

Values of an inner layer explain that tail, whose rows are the layer's activations. `forward` is
arbitrary code, so the module cannot be cut in two. The tail runs all of it on copies of one row,
and a hook puts the given activations in the place of that row's. This is right only if every path
from the inputs to the output leads through the layer, which `tail_of` tests on the user's rows.

Integrated gradients of an embedding are the exception. A padding mask goes around it, and captum
keeps the explained row's own mask along the whole path. The tail then runs on that row.

This module imports torch, so import it only once a torch module has been seen.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import Unsupported, UsageError

Inputs = tuple[Any, ...]
# The rows that the module gets in one call.
_BATCH = 256
# Outputs count as equal within this share of the largest one.
_ROUNDING = 1e-5


class Tail(nn.Module):
    """Maps the activations of one layer to the module's outputs.

    Attributes:
        original: The whole module.
        path: The layer's name in the module, as in `named_modules`.
        is_input: Whether the activations are the layer's input, and not its output.
        holds_inputs: Whether something goes around the layer, so that the row matters on which the
            module is run. It is the one with those activations, unless `carriers` is set.
        carriers: The inputs to run the module on, with one row for each row of activations.
        follows_inputs: Whether a path from a background row to a row is straight in the inputs, as
            in captum's LayerGradientShap, and not in the activations.
    """

    def __init__(self, module: Any, path: str, is_input: bool, inputs: Inputs) -> None:
        super().__init__()
        self.original, self.path, self.is_input = module, path, is_input
        self.holds_inputs, self.follows_inputs, self.training = False, False, module.training
        self._inputs, self.rows = inputs, self.activations(inputs)
        # Of rows with the same activations, the first one counts.
        self._places = {_key(row): at for at, row in reversed([*enumerate(self.rows)])}
        self.carriers: Inputs | None = None

    @property
    def title(self) -> str:
        return f"the {'input' if self.is_input else 'output'} of the layer {self.path!r}"

    def forward(self, activations: Any, carriers: Inputs | None = None) -> Any:
        """Compute the outputs, on the given carriers or else on the tail's own."""
        if not (carriers := carriers or self.carriers):
            places = [0] * len(activations)
            if self.holds_inputs:
                places = [self._places.get(_key(row), 0) for row in activations.detach()]
            carriers = tuple(each[places] for each in self._inputs)
        # The next operation may work in place.
        return self._run(carriers, lambda own: activations.reshape(own.shape).clone())

    def activations(self, inputs: Inputs) -> Any:
        """Return the layer's activations for these inputs of the whole module."""
        found: list[Any] = []

        def keep(own: Any) -> Any:
            found.append(own.detach().clone())
            return own

        with torch.no_grad():
            for batch in _batches(inputs):
                self._run(batch, keep)
        return torch.cat(found)

    def inputs_of(self, rows: Any) -> Inputs:
        """Return the user's inputs that have these activations."""
        places = [self._places.get(_key(row)) for row in rows]
        if None in places:
            raise Unsupported("no known input gives these activations.")
        return tuple(each[places] for each in self._inputs)

    def held_outputs(self, row: Floats, others: Floats) -> Floats:
        """Return the outputs for other activations, with the rest of the inputs as in this row."""
        with torch.no_grad():
            carriers = self.inputs_of([row] * len(others))
            found = self(torch.tensor(others, dtype=self.rows.dtype), carriers)
        return np.asarray(found.reshape(len(others), -1).double().numpy())

    def between(self, b: Floats, x: Floats, times: Floats) -> Floats:
        """Return the activations at these times on the straight paths between two inputs."""
        if not all(each.is_floating_point() for each in self._inputs):
            raise Unsupported("there is no path between inputs of whole numbers.")
        points = tuple(
            start + torch.tensor(times).reshape(-1, *[1] * (start.ndim - 1)) * (end - start)
            for start, end in zip(self.inputs_of(b), self.inputs_of(x), strict=True)
        )
        return np.asarray(self.activations(points).reshape(len(x), -1).numpy())

    def _run(self, inputs: Inputs, change: Callable[[Any], Any]) -> Any:
        count, uses = len(inputs[0]), 0

        def changed(found: Any) -> Any:
            nonlocal uses
            uses += 1
            own = found[0] if isinstance(found, tuple) and len(found) == 1 else found
            if not (torch.is_tensor(own) and own.is_floating_point() and own.shape[:1] == (count,)):
                raise UsageError(
                    f"{self.title.capitalize()} is not one tensor of floats with the rows on its "
                    "first axis. Choose the layer before or after it."
                )
            return change(own) if own is found else (change(own),)

        # The module may have been converted to float64 since the inputs were stored.
        dtype = next((p.dtype for p in self.parameters() if p.is_floating_point()), None)
        copies = (t.to(dtype, copy=True) if t.is_floating_point() else t.clone() for t in inputs)
        with _hooked(self.original.get_submodule(self.path), self.is_input, changed):
            outputs = self.original(*copies)
        if uses != 1:
            raise UsageError(
                f"The layer {self.path!r} is used {uses} times in one call of the module, so it "
                "has no single set of activations. Choose a layer that is used once."
            )
        return outputs


def tail_of(
    module: Any, path: str, is_input: bool, X: Inputs, background: Inputs, *, may_hold: bool
) -> Tail:
    """Return the tail, whose `rows` are the activations of X and then those of the background.

    Args:
        module: A copy of the user's module in evaluation mode, which the tail keeps.
        may_hold: Whether the method keeps the explained row's values in whatever goes around the
            layer. That is accepted only for a module of token ids or other whole numbers.

    Raises:
        UsageError: if the output also depends on the inputs by a way around the layer.
    """
    inputs = tuple(map(torch.cat, zip(X, background, strict=True)))
    has_codes = not all(each.is_floating_point() for each in inputs)
    if _is_only_way(tail := Tail(module, path, is_input, inputs), inputs):
        return tail
    tail.holds_inputs = may_hold and has_codes
    if tail.holds_inputs and _agree(tail, tail.rows[: len(X[0])], X):
        return tail
    advice = "Choose a layer that every path leads through, or explain the inputs."
    while path := path.rpartition(".")[0]:
        with suppress(UsageError):
            if _is_only_way(Tail(module, path, is_input, inputs), inputs):
                advice = f"Every path leads through the layer {path!r}, so choose that one."
                break
    if has_codes and not may_hold:
        advice += ' For values of LayerIntegratedGradients, pass index="aumann_shapley".'
    raise UsageError(
        f"The module's output does not depend on {tail.title} alone: a skip connection, a mask or "
        "another input goes around it. So the layer's values cannot add up to the prediction. "
        f"{advice}"
    )


def _is_only_way(tail: Tail, inputs: Inputs) -> bool:
    """Whether the outputs stay the same whichever of its rows carries the activations."""
    return all(_agree(tail, rows, inputs) for rows in (tail.rows, tail.rows.flip(0)))


def _agree(tail: Tail, rows: Any, carriers: Inputs) -> bool:
    """Whether the tail gives the same outputs on these carriers as on those that it chooses."""
    with torch.no_grad():
        for some, *own in _batches((rows, *carriers)):
            usual, found = tail(some), tail(some, tuple(own))
            if not torch.is_tensor(found):
                return True  # Reading the module refuses it, with the reason.
            # A NaN on one side, as an empty mask can give, is a difference too.
            slack = _ROUNDING * float(usual.nan_to_num(0, 0, 0).abs().max())
            if not torch.allclose(usual, found, rtol=0, atol=slack, equal_nan=True):
                return False
    return True


@contextmanager
def _hooked(layer: Any, is_input: bool, change: Callable[[Any], Any]) -> Iterator[None]:
    if is_input:
        handle = layer.register_forward_pre_hook(lambda _, inputs: change(inputs), prepend=True)
    else:
        handle = layer.register_forward_hook(lambda _, inputs, output: change(output))
    with handle:
        yield


def _batches(inputs: Sequence[Any]) -> Iterator[Inputs]:
    return zip(*(each.split(_BATCH) for each in inputs), strict=True)


def _key(row: Any) -> bytes:
    return np.asarray(row, dtype=np.float64).tobytes()
