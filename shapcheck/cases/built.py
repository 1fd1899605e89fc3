"""A model object, ready for an explainer, that knows its own truth."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.cases.subject import Neutral, Subject
from shapcheck.cases.truth import Truth
from shapcheck.contract.arrays import Floats
from shapcheck.oracles import Oracle
from shapcheck.trees import formats
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.model import TreeModel


@dataclass(frozen=True, eq=False)
class Built(ABC):
    """`model` is what the explainer gets. Rows come in the containers that the explainer gets."""

    model: Any

    @abstractmethod
    def predict(self, rows: Any) -> Floats:
        """The object's own output, as `(n, K)`."""

    @abstractmethod
    def truth(self, X: Any, background: Any, *, interactions: bool) -> Truth: ...


@dataclass(frozen=True, eq=False)
class BuiltFunction(Built):
    """A callable, or an object with `predict`, that computes the neutral model."""

    neutral: Neutral

    def predict(self, rows: Any) -> Floats:
        function = self.model if callable(self.model) else self.model.predict
        return np.asarray(function(dense(rows)), dtype=np.float64)[:, None]

    def truth(self, X: Any, background: Any, *, interactions: bool) -> Truth:
        rows, reference = dense(X), dense(background)
        subject = Subject(self.neutral, rows, reference)
        if isinstance(self.neutral, Oracle):
            scale = self.neutral.scale(rows, reference)[:, None]
        elif isinstance(self.neutral, Ensemble):
            scale = self.neutral.scale
        else:
            scale = np.maximum(
                np.abs(subject.table).max(axis=-1), np.abs(subject.predict(reference)).max()
            )
        exact = subject.explain(interactions=interactions)
        return Truth.of(subject, exact, self.predict(X), scale, "float64")


@dataclass(frozen=True, eq=False)
class BuiltTrees(Built):
    """A library's tree model. If it stands for an oracle, the two must agree on every use."""

    oracle: Oracle | None = None

    @cached_property
    def read(self) -> TreeModel:
        return formats.read(self.model)

    def predict(self, rows: Any) -> Floats:
        return self.read.native(rows)

    def truth(self, X: Any, background: Any, *, interactions: bool) -> Truth:
        rows, prediction = self.read.verified(X)
        reference = None if background is None else self.read.verified(background)[0]
        subject = Subject(self.read.ensemble, rows, reference)
        exact = subject.explain(interactions=interactions)
        truth = Truth.of(subject, exact, prediction, self.read.ensemble.scale, self.read.precision)
        if self.oracle is not None:
            truth.confirm("the closed form", self.oracle.values(rows, reference), truth.values)
            if truth.interactions is not None:
                matrix = self.oracle.interactions(rows, reference)
                truth.confirm("the closed form", matrix, truth.interactions)
        return truth


def dense(rows: Any) -> Floats:
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype=np.float64)
