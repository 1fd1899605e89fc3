"""Each family of models behind one interface, and the exact answer to a problem about one."""

from shapcheck.models.formula import Formula
from shapcheck.models.function import Function
from shapcheck.models.model import Model
from shapcheck.models.origin import Origin
from shapcheck.models.outputs import with_output
from shapcheck.models.problem import Problem
from shapcheck.models.reading import read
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
