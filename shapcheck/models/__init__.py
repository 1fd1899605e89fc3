"""Each family of models behind one interface, and the exact answer to a problem about one."""

from typing import Any

from shapcheck.models.formula import Formula
from shapcheck.models.function import Function
from shapcheck.models.model import Model, Origin
from shapcheck.models.outputs import with_output
from shapcheck.models.problem import Problem
from shapcheck.models.trees import Trees
from shapcheck.models.truth import Truth

__all__ = [
    "Formula",
    "Function",
    "Model",
    "Origin",
    "Problem",
    "Trees",
    "Truth",
    "read",
    "with_output",
]


def read(model: Any, *, output: int | None = None) -> Model:
    """The model for a user's object, or for only one of its outputs.

    Raises:
        UnreadableModel: for an object that cannot be read exactly.
    """
    whole = Trees.read(model)
    return whole if output is None else with_output(whole, output)
