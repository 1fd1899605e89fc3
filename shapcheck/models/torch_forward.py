"""Calls a user's torch module on rows. torch is imported only once a module has been seen."""

import copy
from typing import Any

import numpy as np

from shapcheck.contract.errors import UnreadableModel
from shapcheck.contract.extras import require
from shapcheck.tables.containers import dense


def is_module(model: Any) -> bool:
    return any(each.__module__ == "torch.nn.modules.module" for each in type(model).__mro__)


def for_evaluation(module: Any) -> Any:
    """A copy on the processor, in which dropout is off and batch statistics stay as they are."""
    try:
        own = copy.deepcopy(module).cpu()
    except Exception as error:
        raise UnreadableModel(
            f"This torch module cannot be copied, and shapcheck never runs the original: {error}"
        ) from error
    own.eval()
    return own


def dtype_of(module: Any) -> Any:
    torch = require("torch", "A torch module")
    numbers = (t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point())
    return next((tensor.dtype for tensor in numbers), torch.get_default_dtype())


def forward(module: Any, rows: Any) -> Any:
    """The rows take the module's own type, but for the integers that an embedding needs."""
    torch = require("torch", "A torch module")
    looks_up = any(isinstance(each, torch.nn.Embedding) for each in module.modules())
    are_codes = looks_up and np.asarray(rows).dtype.kind in "iu"
    tensor = torch.tensor(np.ascontiguousarray(dense(rows)))
    with torch.no_grad():
        outputs = module(tensor.to(torch.int64 if are_codes else dtype_of(module)))
    if not isinstance(outputs, torch.Tensor):
        raise UnreadableModel(
            f"This torch module returns a {type(outputs).__name__}. Wrap it in a module that "
            "returns one tensor, of the shape (rows,) or (rows, outputs)."
        )
    return outputs.detach().numpy()
