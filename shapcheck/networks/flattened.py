"""A torch module of images, sequences or several inputs, as a module of flat rows.

This module imports torch, so import it only once a torch module has been seen.
"""

from typing import Any

import numpy as np
import torch

from shapcheck.tables.views import Input, Tensors, takes


class Flattened(torch.nn.Module):  # type: ignore[misc]
    """Cuts each row of a table into the inputs of `original`, which is the user's module.

    Attributes:
        whole: For each input, its dtype if the module gets it as whole numbers, and else None.
        is_spread: Whether the module takes each input as an argument, and not their tuple.
    """

    def __init__(self, original: Any, view: Tensors, looks_up: bool) -> None:
        super().__init__()
        self.original, self.view, self.training = original, view, original.training
        self.whole = [_whole_dtype(each, looks_up) for each in view.inputs]
        self.is_spread = takes(original.forward, len(view.inputs))

    def inputs(self, rows: Any) -> list[Any]:
        """Convert a tensor of flat rows to the module's inputs."""
        parts = zip(self.view.split(rows), self.whole, strict=True)
        return [part.to(dtype or part.dtype).contiguous() for part, dtype in parts]

    def forward(self, rows: Any) -> Any:
        inputs = self.inputs(rows)
        return self.original(*inputs) if self.is_spread else self.original(tuple(inputs))


def _whole_dtype(given: Input, looks_up: bool) -> Any:
    """A tensor keeps its dtype. An array's whole numbers are codes only for an embedding."""
    if given.dtype.kind == "f" or (given.device is None and not looks_up):
        return None
    is_codes = given.device is None and given.dtype.kind in "iu"
    return torch.int64 if is_codes else torch.from_numpy(np.zeros(1, given.dtype)).dtype
