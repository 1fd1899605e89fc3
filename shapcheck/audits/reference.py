"""The exact answer for some rows, and how far from it an answer may lie."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.cases import Truth
from shapcheck.cases.subject import Subject
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Precision
from shapcheck.contract.tolerance import coarser, relative_bound
from shapcheck.tables.containers import take
from shapcheck.trees.ensemble import LEAF
from shapcheck.trees.model import TreeModel

# An error above this share of the largest exact value never passes.
MATERIAL = 0.01
# What is left of the smallest bound for a few roundings of the largest term.
_FEW_ROUNDINGS = 1 / 16


@dataclass(frozen=True, eq=False)
class Reference:
    """Rows in the user's container and the model's column order. Arrays have an axis of outputs.

    Attributes:
        prediction: What the model object itself predicts.
    """

    read: TreeModel
    X: Any
    background: Any
    exact: Attribution
    prediction: Floats

    @classmethod
    def of(cls, read: TreeModel, X: Any, background: Any, *, interactions: bool) -> "Reference":
        """For a few rows. The model as it was read must agree with the library on all of them."""
        rows, prediction = read.verified(X)
        others = None if background is None else read.verified(background)[0]
        exact = Subject(read.ensemble, rows, others).explain(interactions=interactions)
        return cls(read, X, background, exact, prediction)

    def __len__(self) -> int:
        return len(self.prediction)

    def __getitem__(self, rows: slice | Ints) -> "Reference":
        X, exact = take(self.X, rows), rows_of(self.exact, rows)
        return replace(self, X=X, exact=exact, prediction=self.prediction[rows])

    @property
    def base(self) -> Floats:
        assert self.exact.base is not None
        return self.exact.base

    @cached_property
    def subject(self) -> Subject:
        others = None if self.background is None else self.read.encode(self.background)
        return Subject(self.read.ensemble, self.read.encode(self.X), others)


@dataclass(frozen=True, eq=False)
class Tolerance:
    """Each array has one number for each output.

    The rounding bound of the test suite grows with the trees and the intercept. On a large real
    model it can exceed the values, so here it is capped.

    Attributes:
        bound: A larger error is wrong.
        material: A larger error in a value does not pass, even if it can be rounding.
        summing: How far the model's own prediction can be from the exact sum of its trees.
    """

    bound: Floats
    material: Floats
    summing: Floats

    @classmethod
    def of(cls, truth: Reference, precision: Precision) -> "Tolerance":
        read, values, scale = truth.read, truth.exact.values, truth.read.ensemble.scale
        rounding = Truth(
            truth[:1].subject, values, truth.base, None, truth.prediction, scale, read.precision
        ).bound(precision)
        size = np.max([values.max(axis=(0, 1)), -values.min(axis=(0, 1)), _reach(read)], axis=0)
        noise = np.abs(values.sum(axis=1) + truth.base - truth.prediction).max(axis=0)
        least = relative_bound(coarser(precision, read.precision), chain=0, scattered=0)
        blur = _FEW_ROUNDINGS * least * scale + 4 * noise
        material = MATERIAL * size + relative_bound("float64", chain=0, scattered=0) * scale
        visible = np.maximum(material, blur)
        bound = np.minimum(rounding, visible)
        summing = scale * relative_bound(
            read.precision, chain=len(read.ensemble.trees), scattered=0
        )
        return cls(bound, material, summing)


def _reach(read: TreeModel) -> Floats:
    """A size for the values where those at hand are all small: half the range of one tree."""
    reach = np.zeros(read.ensemble.n_outputs)
    for tree in read.ensemble.trees:
        half = np.ptp(tree.value[tree.feature == LEAF], axis=0) / 2
        own = reach[tree.output : tree.output + len(half)]
        np.maximum(own, half, out=own)
    return reach


def rows_of(found: Attribution, rows: slice | Ints) -> Attribution:
    return _each(found, (rows,))


def with_outputs(found: Attribution, output: int | None = None) -> Attribution:
    """With an axis of outputs, even for one output. With `output`, only that one is left."""
    if found.values.ndim == 2:
        return _each(found, (..., None))
    return found if output is None else _each(found, (..., slice(output, output + 1)))


def with_columns(found: Attribution, columns: Ints) -> Attribution:
    if (np.diff(columns) > 0).all():
        return found
    matrix = found.interactions
    matrix = None if matrix is None else matrix[:, columns[:, None], columns]
    return replace(found, values=found.values[:, columns], interactions=matrix)


def _each(found: Attribution, index: tuple[Any, ...]) -> Attribution:
    base, matrix = (None if a is None else a[index] for a in (found.base, found.interactions))
    return Attribution(found.values[index], base, matrix)


def one_output(read: TreeModel, output: Any) -> TreeModel:
    """The model that gives only one of its outputs."""
    whole = read.ensemble
    if isinstance(output, bool) or not hasattr(output, "__index__") or output < 0:
        raise UsageError(f"output is the place of a class or target, from 0, and not {output!r}.")
    if output >= whole.n_outputs:
        raise UsageError(
            f"This {read.model_class} has {whole.n_outputs} output(s), counted from 0, so there is "
            f"no output {output}. A binary booster has one output, and needs no choice."
        )
    trees = tuple(
        replace(tree, value=tree.value[:, [output - tree.output]], output=0)
        for tree in whole.trees
        if 0 <= output - tree.output < tree.value.shape[1]
    )
    return replace(
        read,
        ensemble=replace(whole, trees=trees, base=whole.base[[output]]),
        native=lambda rows: read.native(rows)[:, [output]],
        output=f"{read.output}, output {output}" if whole.n_outputs > 1 else read.output,
    )
