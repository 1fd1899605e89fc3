"""One input for an explainer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from shapcheck.cases.containers import CONTAINERS
from shapcheck.cases.spec import Dimension, ModelSpec
from shapcheck.cases.truth import Truth
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError, unknown


@stored_as("Case")
@dataclass(frozen=True, eq=False)
class Case:
    """A model, rows to explain, and a background, or None for the path-dependent game.

    Attributes:
        model_class: What the model is built as: "callable", or a class such as "xgboost.Booster".
        containers: The forms in which X and the background are passed.
    """

    model: ModelSpec
    X: Floats
    background: Floats | None
    model_class: str = kinds.CALLABLE
    containers: tuple[str, str] = ("array", "array")

    def __post_init__(self) -> None:
        if self.model_class not in kinds.KIND_OF:
            raise unknown("model class", self.model_class, kinds.KIND_OF)
        for container in set(self.containers) - CONTAINERS.keys():
            raise unknown("container", container, CONTAINERS)
        if self.background is None and not kinds.is_tree(self.model_class):
            raise UsageError("Only a tree model can do without a background.")
        for rows in self._matrices:
            if rows.ndim != 2 or rows.shape[1] != self.n_features or not rows.size:
                raise UsageError(f"Rows of shape {rows.shape} must be (n, {self.n_features}).")

    @property
    def n_features(self) -> int:
        return self.model.n_features

    @property
    def traits(self) -> frozenset[str]:
        """The names by which an explainer can decline this case."""
        passed = self.containers[: len(self._matrices)]
        found = {CONTAINERS[container].trait for container in passed}
        found |= {"nan" for rows in self._matrices if np.isnan(rows).any()}
        found |= {"inf" for rows in self._matrices if np.isinf(rows).any()}
        return self.model.traits | {trait for trait in found if trait}

    @cached_property
    def key(self) -> tuple[object, ...]:
        contents = (rows.tobytes() for rows in self._matrices)
        return self.model.key, self.model_class, self.containers, *contents

    def inputs(self) -> tuple[Any, Any]:
        """Fresh copies of X and the background, in their containers."""
        X = self.model.present(self.X, self.containers[0])
        if self.background is None:
            return X, None
        return X, self.model.present(self.background, self.containers[1])

    def build(self) -> Any:
        """The model object that an explainer gets."""
        return self.model.build(self.model_class).model

    def truth(self, *, interactions: bool = True) -> Truth:
        return self.model.build(self.model_class).truth(*self.inputs(), interactions=interactions)

    def with_rows(self, keep: Sequence[int]) -> "Case":
        return replace(self, X=self.X[list(keep)])

    def with_background(self, keep: Sequence[int]) -> "Case":
        assert self.background is not None
        return replace(self, background=self.background[list(keep)])

    def with_features(self, keep: Sequence[int]) -> "Case | None":
        model = self.model.restricted(keep)
        if model is None:
            return None
        background = None if self.background is None else self.background[:, list(keep)]
        return replace(self, model=model, X=self.X[:, list(keep)], background=background)

    def dimensions(self) -> Iterator[Dimension["Case"]]:
        yield Dimension("explained rows", len(self.X), self.with_rows)
        if self.background is not None:
            yield Dimension("background rows", len(self.background), self.with_background)
        # With one feature there is nothing to share out, which hides what went wrong.
        yield Dimension("features", self.n_features, self.with_features, least=2)
        for own in self.model.dimensions():
            yield Dimension(own.unit, own.size, partial(self._with_less, own), own.least, own.aside)

    def simpler(self) -> Iterator["Case"]:
        return (replace(self, model=model) for model in self.model.simpler(self.model_class))

    def _with_less(self, dimension: Dimension[ModelSpec], keep: Sequence[int]) -> "Case | None":
        model = dimension.keep(keep)
        return None if model is None else replace(self, model=model)

    @property
    def _matrices(self) -> list[Floats]:
        return [self.X] if self.background is None else [self.X, self.background]
