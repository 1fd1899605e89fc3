"""shapcheck checks every exact answer against the library's own prediction.

1. The model, as shapcheck read it, must predict the same for every row of X and of the background.
2. The base and the values must add up to the prediction for every row of X. After an enumeration,
   the base must also equal the mean prediction for the background.

If either check fails, the call raises `OracleError` and returns nothing. That is shapcheck's own
fault, and never the explainer's.

The project's tests also compare values and interactions with an enumeration of all coalitions. On a
path with 100 distinct features, both games are within 1e-10 of rational arithmetic.

Implementation:

The rounding bound of a prediction is a relative bound, from the precision and the number of terms,
times the size of the terms that its game adds up. So each row is judged by its own size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, coarser, relative_bound, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.explainer import Precision
from shapcheck.games import Work, batch_size
from shapcheck.games.indices import ShapleyTaylor
from shapcheck.models import Model
from shapcheck.networks.methods import Accuracy, Solution
from shapcheck.tables.containers import take
from shapcheck.trees.shapley.resources import check_room
from shapcheck.truth.problem import Problem

# A pass allows at most this share of a row's largest true value, whatever rounding could explain.
PASSING_SHARE = 1e-3
# The steps of the grids on which `path_variation` is measured. A grid can miss a narrow peak.
COARSE_GRID, FINE_GRID = 64, 1024
# Above this many players, no explainer adds up every coalition.
_ENUMERABLE = 24
# The most cells that are made dense and passed to the model's library at one time.
_CELLS = 2**22
# Up to this many rows, `reach` is computed for all rows at once and cached.
_FEW_ROWS = 64
_UNLESS = ", unless its output for a row is random or depends on the other rows of its batch"


@dataclass(frozen=True, eq=False)
class Truth:
    """The checked answer to a problem.

    Arrays have an explainer's layout, with an axis of outputs only if there are several. The arrays
    from `prediction` to `proof` have one entry for each prediction, that is, each row and output.

    Attributes:
        prediction: What the model object itself predicts, after the game's link.
        size: The summed size of the terms that make up the prediction.
        seen: The largest term that the enumeration met, if there was an enumeration.
        margin: If some values were sampled, how far they are likely to be off at most. It is zero
            for exact values, and infinite for values that are not known.
        proof: Like `margin`, but a proven bound. Only an error beyond it may be called wrong.
        terms: For an index of sets of players, the term of each set.
        accuracy: For DeepLIFT and Aumann-Shapley values, how far right ones may be off.
        unknown: Why such a method has no true values on this module, if it has none.
    """

    problem: Problem
    values: Floats
    base: Floats
    interactions: Floats | None
    prediction: Floats
    size: Floats
    seen: Floats | None = field(default=None, kw_only=True)
    margin: Floats | None = field(default=None, kw_only=True)
    proof: Floats | None = field(default=None, kw_only=True)
    terms: Mapping[tuple[int, ...], Floats] | None = field(default=None, kw_only=True)
    accuracy: Accuracy | None = field(default=None, kw_only=True)
    unknown: str | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, problem: Problem, work: Work | None = None) -> "Truth":
        """Solve the problem, and check the answer against the model's own predictions.

        Raises:
            OracleError: if the model as it was read, or the sum of the values, disagrees with them.
        """
        model = problem.model
        check_room(
            problem.X.shape[0], problem.n_players, model.n_outputs, problem.index.interactions
        )
        problem.check_cost(work or Work())
        total, size = predictions_of(problem)
        outputs: Any = 0 if model.n_outputs == 1 else slice(None)
        solved, seen = problem.solve_with_size(work)
        exact, seen = solved.indexed(..., outputs), None if seen is None else seen[:, outputs]
        assert exact.base is not None
        _check_link(problem, exact.values, exact.base)
        truth = cls(
            problem,
            exact.values,
            exact.base,
            exact.interactions,
            total,
            size,
            seen=seen,
            terms=exact.terms,
        )
        if isinstance(solved, Solution):
            # `networks.methods` has checked the sums, and measured the module's own rounding.
            if solved.accuracy:
                return replace(truth, accuracy=solved.accuracy[..., outputs])
            unbounded = np.full(total.shape, np.inf)
            return replace(truth, margin=unbounded, proof=unbounded, unknown=solved.unknown)
        if not problem.index.is_efficient:
            # These terms need not add up, so the computation is checked with an index that must.
            cls.of(
                replace(problem, index=ShapleyTaylor(order=1)),
                work and replace(work, progress=None),
            )
        else:
            gain = sum(exact.terms.values()) if exact.terms else exact.values.sum(axis=1)
            truth.confirm("the model's prediction", total, exact.base + gain)
        if seen is not None and problem.offset is None:
            truth.confirm(
                "the mean prediction for the background", truth._background_mean(), truth.base
            )
        return truth

    def __len__(self) -> int:
        return len(self.prediction)

    def __getitem__(self, rows: slice | Ints) -> "Truth":
        problem = self.problem.with_rows(rows)
        exact = self.attribution.indexed(rows)
        bounds = self.seen, self.margin, self.proof
        seen, margin, proof = (None if each is None else each[rows] for each in bounds)
        arrays = (
            exact.values,
            self.base[rows],
            exact.interactions,
            self.prediction[rows],
            self.size[rows],
        )
        part = Truth(problem, *arrays, seen=seen, margin=margin, proof=proof, terms=exact.terms)
        return replace(part, accuracy=self.accuracy and self.accuracy[rows], unknown=self.unknown)

    def updated(self, parts: Sequence[tuple[Ints, "Truth"]]) -> "Truth":
        """Return a copy in which the rows of each part have that part's truth."""
        arrays: dict[str, Any] = {}
        for name in ("values", "base", "interactions", "seen", "margin", "proof"):
            if (own := getattr(self, name)) is not None:
                arrays[name] = own.copy()
                for rows, part in parts:
                    arrays[name][rows] = 0 if (new := getattr(part, name)) is None else new
        if self.terms is not None:
            arrays["terms"] = {players: own.copy() for players, own in self.terms.items()}
            for rows, part in parts:
                for players, new in (part.terms or {}).items():
                    arrays["terms"][players][rows] = new
        return replace(self, **arrays)

    @property
    def known_rows(self) -> Ints:
        """The rows whose values were computed or estimated. The others have only true totals."""
        margin = np.zeros(len(self)) if self.margin is None else self.margin
        return np.flatnonzero(np.isfinite(margin).reshape(len(self), -1).any(axis=1))

    @property
    def attribution(self) -> Attribution:
        return Attribution(self.values, self.base, self.interactions, terms=self.terms)

    @cached_property
    def largest(self) -> Floats:
        """For each prediction, the size of its largest true value."""
        return np.asarray(np.maximum(self.values.max(axis=1), -self.values.min(axis=1)))

    @cached_property
    def scale(self) -> Floats:
        """For each prediction, an upper bound on the terms of any coalition."""
        encoded = self.problem.encoded
        return self._at_least(encoded.model.extent(encoded.X, encoded.game))

    @cached_property
    def reach(self) -> Floats:
        """For each prediction, the size of the terms that enter its own game. See `Model.reach`."""
        encoded = self.problem.encoded
        return self._at_least(encoded.model.reach(encoded.X, encoded.game))

    @cached_property
    def _least_reach(self) -> Floats:
        return self._at_least(self.size)

    @cached_property
    def path_variation(self) -> Floats:
        """`variation_on` the coarse grid."""
        return self.variation_on(COARSE_GRID)

    def variation_on(self, steps: int) -> Floats:
        """For each prediction, measure the V that bounds the error of an integral along a path."""
        problem = self.problem.encoded
        model, background = problem.model, problem.game.background_rows
        are_values_judged = model.is_multilinear or not model.is_interacting
        found = path_variation(
            model, problem.X, background, by_feature=are_values_judged, steps=steps
        )
        # A check of the sum allows this bound twice, once for each of its two sides.
        found[:, 0] /= 2
        return np.asarray(found.max(axis=1).reshape(self.size.shape))

    def bound(self, precision: Precision, error: Floats | None = None) -> Floats:
        """For each prediction, return the rounding error allowed in any number that explains it.

        Args:
            error: The error that will be compared with the bound. `reach` is costly, so a quick
                lower estimate of the bound is returned for the rows where that covers the error.
        """
        unit = self._relative_bound(precision)
        if error is None:
            return unit * self.reach
        bound = unit * self._least_reach
        if (rows := np.flatnonzero(~(error <= bound).reshape(len(self), -1).all(axis=1))).size:
            bound[rows] = unit * (self.reach[rows] if len(self) <= _FEW_ROWS else self[rows].reach)
        return bound

    def spread(self, per_prediction: Floats, like: Floats) -> Floats:
        """Broadcast one number for each prediction along the feature axes that `like` has."""
        return np.broadcast_to(np.expand_dims(per_prediction, self._feature_axes(like)), like.shape)

    def gathered(self, errors: Floats) -> Floats:
        """For each prediction, return the largest of its errors over all features."""
        return np.asarray(errors.max(axis=self._feature_axes(errors)))

    def confirm(self, source: str, theirs: Floats, ours: Floats) -> None:
        """Raise OracleError unless a second source agrees with this truth."""
        error = self.gathered(np.abs(theirs - ours))
        for row, *_ in np.argwhere(~(error <= self.bound("float64", error))):
            raise OracleError(
                f"shapcheck's exact values for row {row} differ from {source} by "
                f"{error[row].max():.3g}. No explainer is at fault. Please report this with the "
                f"model and its library's version{'' if self.seen is None else _UNLESS}."
            )

    def _background_mean(self) -> Floats:
        """Compute v(∅) for each row from the model object's own predictions."""
        model, game = self.problem.model, self.problem.game
        predictions = _checked_predictions(model, "background", game.background)[0]
        mean = game.total(np.average(predictions, axis=0, weights=game.weights))
        return np.tile(mean, (len(self), 1)).reshape(self.base.shape)

    def _feature_axes(self, array: Floats) -> tuple[int, ...]:
        return tuple(range(1, 1 + array.ndim - self.prediction.ndim))

    def _at_least(self, size: Floats) -> Floats:
        """Raise a size to that of the numbers in the answer itself, where those are larger."""
        parts = [size.reshape(self.size.shape), self.size, np.abs(self.base), self.largest]
        return np.asarray(np.max(parts if self.seen is None else [*parts, self.seen], axis=0))

    def _relative_bound(self, precision: Precision) -> float:
        model, players = self.problem.model, self.problem.n_players
        chain, scattered = model.term_counts
        # A term of s players is a mean of differences between 2^s coalitions.
        return (1 << min(self.problem.index.order, players) - 1) * relative_bound(
            coarser(precision, model.precision),
            chain=chain + players + self.problem.game.background_size,
            scattered=scattered + (2 ** min(players, 20) if players <= _ENUMERABLE else players**2),
        )


def predictions_of(problem: Problem) -> tuple[Floats, Floats]:
    """Return a truth's `prediction` and `size`, after checking the model against its object."""
    model, game = problem.model, problem.game
    prediction, size = _checked_predictions(model, "X", problem.X)
    for background in game.backgrounds:
        _checked_predictions(model, "background", background)
    if problem.offset is not None:
        for part in slices(len(prediction), _CELLS // model.width):
            rows = model.encode(take(problem.X, part))
            shifted = model.evaluate_shifted(rows, problem.offset[part])
            prediction[part], size[part] = shifted, size[part] + np.abs(shifted - prediction[part])
    total = game.total(prediction)
    _check_link(problem, total)
    outputs: Any = 0 if model.n_outputs == 1 else slice(None)
    return total[:, outputs], game.amplified(size, total)[:, outputs]


def _check_link(problem: Problem, *arrays: Floats) -> None:
    if problem.game.link and not all(np.isfinite(a).all() for a in arrays):
        raise UsageError(
            'link="logit" needs outputs above 0 and below 1, and this model gives others. If it '
            'gives raw scores, add model_output="probability". If it gives probabilities of '
            "exactly 0 or 1, their log-odds are infinite: leave out the link."
        )


def _checked_predictions(model: Model, name: str, rows: Any) -> Floats:
    """Return the checked predictions and their sizes, as `(2, n, K)`. `name` names the rows."""
    found = np.empty((2, rows.shape[0], model.n_outputs))
    for part in slices(rows.shape[0], _CELLS // model.width):
        try:
            found[:, part] = model.checked_prediction(take(rows, part))
        except OracleError as error:
            raise OracleError(f"{error} (Rows count from row {part.start} of {name}.)") from None
    return found


def path_variation(
    model: Model, X: Floats, background: Floats, *, by_feature: bool, steps: int = COARSE_GRID
) -> Floats:
    """Measure how much the slope of f varies on the straight path from a background row to a row.

    By Koksma's inequality, a Riemann sum or a Gauss rule with n steps is off by at most V / n,
    where V is the total variation of the integrand. V is zero for a linear model.

    Returns:
        The mean of V over the background, as `(n, integrands, K)`. The first integrand is the slope
        of f along the path. With `by_feature`, each feature's part of that slope follows.
    """
    width = X.shape[1]
    moved = np.vstack([np.ones(width), np.eye(width)])[: 1 + width * by_feature]
    # The grid goes one step beyond each end, because a rule may take the slope at an end.
    times = np.arange(-1, steps + 1)[:, None] / steps
    pairs = np.arange(len(X) * len(background))
    found = []
    for part in np.array_split(
        pairs, min(len(pairs), 1 + len(pairs) * len(times) // batch_size(width))
    ):
        start = background[part % len(background), None]
        way = X[part // len(background), None] - start
        points = (start + times * way).reshape(-1, width)
        step, here = np.repeat(way[:, 0] / steps, len(times), axis=0), model.evaluate(points)
        gains = np.stack([model.evaluate(points + each * step) - here for each in moved], axis=1)
        slopes = steps * gains.reshape(len(part), len(times), len(moved), -1)
        found.append(np.abs(np.diff(slopes, axis=1)).sum(axis=1))
    each_pair = np.concatenate(found)
    return np.asarray(each_pair.reshape(len(X), len(background), len(moved), -1).mean(axis=1))
