"""A model as the float32 torch module that an explainer gets."""

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.models import Model, Origin
from shapcheck.networks.code import Call, definitions, modules
from shapcheck.tables.containers import dense
from shapcheck.tables.schema import Schema


def as_module(function: Any) -> Any:
    """A function of NumPy rows as a module, for explainers that only evaluate their model."""
    return Call("FromNumpy", (function,)).build().eval()


def module_source(callable_source: str) -> str:
    """The text for `as_module`, from the text that defines `make_model()` for the function."""
    inner = callable_source.replace("def make_model(", "def make_function(")
    body = f"{textwrap.indent(inner, '    ')}\n    return FromNumpy(make_function()).eval()\n"
    return f"{definitions(body)}\n\n\ndef make_model():\n{body}"


def with_module(model: Model, module: Any) -> Model:
    """The model as the module sees its rows. Each use of the truth compares the two."""

    def encode(rows: Any) -> Floats:
        return dense(rows).astype(np.float32).astype(np.float64)

    def predict(rows: Any) -> Floats:
        return np.asarray(modules().predict_rows(module, dense(rows)))

    origin = Origin(module, Schema(model.width, None, kinds.TORCH), encode, predict, "output")
    return replace(model, origin=origin, precision="float32")
