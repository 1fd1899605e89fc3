"""The right answer for a case, and how far rounding can take an explainer from it."""

from dataclasses import dataclass

import numpy as np

from shapcheck.cases.subject import Subject
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError
from shapcheck.contract.explainer import Precision
from shapcheck.contract.tolerance import coarser, relative_bound
from shapcheck.trees.ensemble import Ensemble

# Above this width, no explainer adds up every coalition.
_ENUMERABLE = 24


@dataclass(frozen=True, eq=False)
class Truth:
    """Arrays are in the explainer's layout, with an axis of outputs only if there are several.

    Attributes:
        prediction: What the model object itself predicts for the rows.
        scale: For each prediction, the size of the terms that its coalitions add up.
        precision: The precision in which the model predicts.
    """

    subject: Subject
    values: Floats
    base: Floats
    interactions: Floats | None
    prediction: Floats
    scale: Floats
    precision: Precision

    @classmethod
    def of(
        cls,
        subject: Subject,
        exact: Attribution,
        prediction: Floats,
        scale: Floats,
        precision: Precision,
    ) -> "Truth":
        """From arrays that all have an axis of outputs. The values must add up."""
        assert exact.base is not None
        matrix = None if exact.interactions is None else squeezed(exact.interactions)
        scale = np.broadcast_to(scale, prediction.shape)
        values, base, prediction = map(squeezed, (exact.values, exact.base, prediction))
        truth = cls(subject, values, base, matrix, prediction, squeezed(scale), precision)
        truth.confirm("the model's prediction", prediction, base + values.sum(axis=1))
        return truth

    @property
    def attribution(self) -> Attribution:
        return Attribution(self.values, self.base, self.interactions)

    def bound(self, precision: Precision) -> Floats:
        """The rounding error allowed in any number that explains each prediction."""
        model, background = self.subject.model, self.subject.background
        features = self.subject.n_features
        chain = features + (0 if background is None else len(background))
        scattered = 2 ** min(features, 20) if features <= _ENUMERABLE else features**2
        if isinstance(model, Ensemble):
            chain += len(model.trees) // model.n_outputs
            scattered += model.n_leaves
        coarsest = coarser(precision, self.precision)
        return self.scale * relative_bound(coarsest, chain=chain, scattered=scattered)

    def spread(self, per_prediction: Floats, like: Floats) -> Floats:
        """Repeat an array such as the bound along the feature axes that `like` has."""
        extra = tuple(range(1, 1 + like.ndim - per_prediction.ndim))
        return np.broadcast_to(np.expand_dims(per_prediction, extra), like.shape)

    def confirm(self, source: str, theirs: Floats, ours: Floats) -> None:
        """Raise OracleError unless a second source agrees with this truth."""
        error = np.abs(theirs - ours)
        if not (error <= self.spread(self.bound("float64"), ours)).all():
            raise OracleError(
                f"shapcheck's exact values differ from {source} by {error.max():.3g}. "
                "No explainer is at fault. Please report this."
            )


def squeezed(array: Floats) -> Floats:
    """Drop a trailing axis of one output."""
    return array[..., 0] if array.shape[-1] == 1 else array
