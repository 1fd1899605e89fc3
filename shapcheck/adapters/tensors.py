"""What the adapters for torch modules share."""

from collections.abc import Callable
from typing import Any

import numpy as np


def tensors(model: Any, *tables: Any) -> list[Any]:
    """Copies of the rows, in the type and on the device of the module's parameters."""
    import torch

    like = next((each for each in model.parameters() if each.is_floating_point()), torch.zeros(1))
    return [torch.tensor(np.array(rows, dtype=np.float64)).to(like) for rows in tables]


def by_output(model: Any, rows: Any, explain: Callable[[int | None], Any]) -> Any:
    """The values for each `target` of the module, in shapcheck's layout."""
    import torch

    with torch.no_grad():
        shape = model(rows[:1].clone()).shape
    targets = range(shape[1]) if len(shape) > 1 else [None]
    return squeezed(np.stack([explain(k).detach().cpu().numpy() for k in targets], axis=-1))


def squeezed(values: Any) -> Any:
    """A module with one output gets no axis of outputs."""
    return values[..., 0] if values.ndim == 3 and values.shape[-1] == 1 else values


def over_pairs(X: Any, background: Any, explain: Callable[[Any, Any], Any]) -> Any:
    """For a method with one baseline for each row: its mean over the background rows."""
    import torch

    count, found = len(background), []
    for rows in X.split(max(1, 2048 // count)):
        values = explain(rows.repeat_interleave(count, dim=0), background.repeat(len(rows), 1))
        found.append(values.reshape(len(rows), count, -1).mean(dim=1))
    return torch.cat(found)
