"""Reads AND, OR and sum rules from Shapley values and interaction values.

`structure` takes one pair of features, fits a corner and a line to their interaction (see
`fitting`), and reports the better one if it is good enough to be called a rule.

A fitted model is noisy, so a rule need not explain all of the interaction. But the residual must
look like noise, with no smooth trend, no second step and no bend. benchmarks/structure_recovery.py
measures the limits used here on true rules and on models that have none.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import number
from shapcheck.patterns.fitting import (
    EXACT,
    Corner,
    Feature,
    Line,
    Surface,
    fit_corner,
    fit_line,
    sum_of_squares,
)
from shapcheck.patterns.inputs import Explained, explained

# The result

Relation = Literal["and", "or", "sum", "none", "unknown"]


@stored_as("Structure")
@dataclass(frozen=True)
class Structure:
    """The relation between two features. A rule says where the model's output is higher.

    Attributes:
        relation: The kind of rule. It is "none" if the features do not interact, and "unknown" if
            no rule fits.
        pair: The two columns.
        names: The names of the two features.
        strength: The root mean square of the pair's whole interaction, in the output's units.
        directions: For each feature, ">" if the rule holds at its high values, or else "<".
        thresholds: One for each feature under "and" and "or", and one in all under "sum".
        weights: Under "sum", the rule is `weights · x directions[0] thresholds[0]`. The first is 1.
        quality: From 0 to 1, the share of the interaction's variance that the rule explains. Under
            "none", the share of the values' variance that is not this interaction.
        reason: Why there is no rule.
    """

    relation: Relation
    pair: tuple[int, int]
    names: tuple[str, str]
    strength: float
    directions: tuple[str, ...] = ()
    thresholds: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()
    quality: float = 0.0
    reason: str = ""

    def __str__(self) -> str:
        first, second = self.names
        if self.relation == "none":
            beyond = " that stands out from noise" if self.quality < 1 - 1e-6 else ""
            return f"{first} and {second}: no interaction{beyond}"
        if self.relation == "unknown":
            return f"{first} and {second}: unknown ({self.reason})"
        if self.relation == "sum":
            weight = self.weights[1]
            term = second if abs(weight) == 1 else f"{number(abs(weight))} * {second}"
            sign = "+" if weight > 0 else "-"
            return f"{first} {sign} {term} {self.directions[0]} {number(self.thresholds[0])}"
        tests = zip(self.names, self.directions, map(number, self.thresholds), strict=True)
        return f" {self.relation.upper()} ".join(" ".join(test) for test in tests)


# Reading a pair of features

MIN_ROWS = 20
MAX_ROWS = 5000
# An interaction below this share of the values is what float32 rounding leaves behind.
_ROUNDING = 1e-6


def structure(
    X: Any,
    values: Any,
    interactions: Any,
    pair: Iterable[int | str] = (0, 1),
    *,
    feature_names: Iterable[object] | None = None,
) -> Structure:
    """Read how two features combine, from the output of any explainer in either game.

    A few hundred rows are best, and at most 5,000 are read. Those with NaN or infinity in the
    pair's features or attributions are left out. The output's scale and offset do not matter, and
    the model may have other terms. A third feature that changes the interaction lowers `quality`.

    Relation:
        "and", "or": Two inequalities. A negative weight on `a > 1 AND b > 2` reads as
            `a < 1 OR b < 2`. A threshold lies between two rows, so for whole numbers it ends in .5.
        "sum": `a + w * b > t`, or with `<`, in the features' own units. `w` is the roundest number
            that fits. This needs three values in each feature, and three rows on each side.
        "none": The interaction is rounding error, or the trace that uneven covers leave in an
            additive tree. If no rule fits, this also covers an interaction below 1% of the pair's
            main effects, or below 25% if it looks like noise. Main effects count as at least a
            quarter of the output's spread.
        "unknown": Any other shape, such as XOR, a product, a minimum or a band. Also fewer than 20
            rows, a constant feature, a rank correlation above 0.95, an interacting column that is
            not numeric, or interactions that are all zero although the values interact.

    Some models are misread:

    - Trees with few leaves draw a sum as corners. With leaves of 5% of the training rows, a sum is
      often unknown, and can read as AND or OR.
    - A gently curved border, or a noisy slope that starts in one corner, can read as a sum.
    - A second step at the same threshold hides the rule. That happens if two rules share a
      condition, or if a feature with few levels has its own effect beside the rule.

    Args:
        X: The explained rows, `(n, M)`.
        values: Their Shapley values, `(n, M)`.
        interactions: Their interaction values, `(n, M, M)`, with half of a pair in each entry.
        pair: Two features, by index or by name.
        feature_names: Names for the rule. The default is a DataFrame's columns.

    Returns:
        A `Structure`, which prints as its rule, such as "age > 52.5 AND dose < 0.4". Its `relation`
        is "and", "or", "sum", "none" or "unknown". A rule says where the output is higher.

    Raises:
        UsageError: for shapes that do not match, no interactions, or several outputs.
    """
    data = explained(X, values, interactions, feature_names)
    return _read(data, data.pair(pair))


def strongest_pairs(
    X: Any,
    values: Any,
    interactions: Any,
    *,
    top: int = 5,
    feature_names: Iterable[object] | None = None,
) -> list[Structure]:
    """Read the structure of the `top` pairs with the largest interactions, strongest first."""
    if not isinstance(top, Integral) or top < 1:
        raise UsageError(f"top must be a positive integer, not {top!r}.")
    data = explained(X, values, interactions, feature_names)
    width = len(data.names)
    pairs = [(i, j) for i in range(width) for j in range(i + 1, width)]
    pairs.sort(key=lambda pair: -_rms(_pair_interaction(data, pair)))
    return [_read(data, pair) for pair in pairs[:top]]


def _read(data: Explained, pair: tuple[int, int]) -> Structure:
    """Read one pair. The relation is "unknown", with a reason, if the rows cannot show it."""
    whole = _pair_interaction(data, pair)
    unread = Structure("unknown", pair, (data.names[pair[0]], data.names[pair[1]]), _rms(whole))
    features = [column for index in pair if (column := data.column(index)) is not None]
    if len(features) < 2:
        if unread.strength <= _ROUNDING * _rms(data.values) and data.interactions.any():
            return replace(unread, relation="none", quality=1.0)
        return replace(unread, reason="only numeric features have thresholds")
    rows, X = data.interactions[:, pair], np.column_stack(features)
    with np.errstate(invalid="ignore"):
        effects = data.values[:, pair] - (rows.sum(axis=2) - rows[:, (0, 1), pair])
    usable = np.flatnonzero(np.isfinite(np.column_stack([X, effects, whole])).all(axis=1))
    if len(usable) < MIN_ROWS:
        return replace(unread, reason=f"only {len(usable)} finite rows; {MIN_ROWS} are needed")
    # The order must not matter, and a fixed stride could fall in step with a grid.
    kept = np.random.default_rng(0).permutation(usable)[:MAX_ROWS]
    for name, column in zip(unread.names, X[kept].T, strict=True):
        if not np.ptp(column):
            return replace(unread, reason=f"{name} is constant in these rows")
    values = np.nan_to_num(data.values[kept], posinf=0, neginf=0)
    # In these units no sum of squares overflows or vanishes.
    unit = max(np.abs(values).max(), np.abs(whole[kept]).max()) or 1.0
    first, second = (Feature(X[kept, j], effects[kept, j] / unit) for j in range(2))
    if _rms(whole[kept]) > _ROUNDING * _rms(values):
        surface = Surface(first, second, whole[kept] / unit)
        return _classify(unread, surface, float((values / unit).sum(axis=1).std()))
    alone = np.count_nonzero(rows[kept]) == np.count_nonzero(rows[kept][:, (0, 1), pair])
    if alone and (_zigzags(first) or _zigzags(second)):
        return replace(
            unread,
            reason="the interaction values are all zero, but the SHAP values interact",
        )
    return replace(unread, relation="none", quality=1.0)


def _pair_interaction(data: Explained, pair: tuple[int, int]) -> Floats:
    i, j = pair
    with np.errstate(invalid="ignore"):
        return data.interactions[:, i, j] + data.interactions[:, j, i]


def _rms(array: Floats) -> float:
    """The root mean square of the finite entries."""
    finite = array[np.isfinite(array)]
    largest = np.abs(finite).max(initial=0)
    return float(largest * np.sqrt(np.mean((finite / largest) ** 2))) if largest else 0.0


def _zigzags(feature: Feature) -> bool:
    """Whether the main effect jumps up and down too often to be a function of its feature."""
    steps = np.diff(feature.effect[np.argsort(feature.x, kind="stable")])
    signs = np.sign(steps[np.abs(steps) > 0.02 * np.ptp(feature.effect) + _ROUNDING])
    return int(np.count_nonzero(np.diff(signs))) > max(len(steps) / 10, 5)


# Whether the best fit is a rule

_MIN_QUALITY = 0.4
_MIN_EVIDENCE = 150  # The F statistic. It is high, since the thresholds were searched for.
_MAX_RIVAL = 0.13  # What a rival shape may gain, as a share of what the rule explains.
_MAX_CORRELATION = 0.95
_MAX_BEND = 0.065
_MAX_BLUR = 0.4
_MAX_LEAK = 0.3  # The effect of a feature that is switched off. It is 0.5 under XOR.


def _classify(unread: Structure, surface: Surface, output_spread: float) -> Structure:
    """Fill in the relation. `output_spread` is the standard deviation of the model's output."""
    first, second = surface.features
    total = sum_of_squares(surface.nonadditive)
    size = math.sqrt(sum_of_squares(surface.interaction) / surface.rows)
    scale = max(float((first.effect + second.effect).std()), output_spread / 4)
    none = replace(unread, relation="none", quality=1 - (size / max(output_spread, size)) ** 2)
    additive = total <= EXACT * sum_of_squares(surface.interaction)
    # Uneven covers give an additive tree a small path-dependent interaction, itself additive.
    if additive and size < 0.1 * scale:
        return none
    if additive or abs(surface.correlation) > _MAX_CORRELATION:
        return replace(unread, reason="these rows do not cover enough combinations of the two")
    corner = fit_corner(surface)
    found = replace(unread, reason="no AND, OR or sum threshold fits")
    if best := _accepted_fit(corner):
        rated = replace(unread, quality=1 - sum_of_squares(best.residual) / total)
        found = _corner_rule(rated, best) if isinstance(best, Corner) else _line_rule(rated, best)
    return none if found.relation == "unknown" and _is_negligible(corner, scale) else found


def _accepted_fit(corner: Corner) -> Corner | Line | None:
    """Return the corner or the best line, if either one is good enough to be a rule."""
    surface = corner.surface
    if corner.is_exact:
        return corner
    # With two levels, a sum threshold cannot be told from a band in the other feature.
    if min(len(feature.levels) for feature in surface.features) == 2:
        return corner if _corner_passes(corner, 1.0) else None
    line = fit_line(surface)
    floor = EXACT * sum_of_squares(surface.nonadditive)
    ratio = max(sum_of_squares(corner.residual), floor) / max(sum_of_squares(line.residual), floor)
    # An exact corner with uneven quadrants is really a line that splits the rows the same way.
    if sum_of_squares(corner.residual) > floor and _corner_passes(corner, ratio):
        return corner
    return line if _line_passes(line, ratio) else None


def _corner_passes(corner: Corner, ratio: float) -> bool:
    """Whether to accept the corner. `ratio` is its residual sum of squares over the line's."""
    # Coarse trees round a line off into a soft corner, so only a clear winner may be soft.
    return ratio < 1.1 and _passes(corner, misfit=0.12, sharpness=0.55 if ratio < 0.15 else 0.78)


def _line_passes(line: Line, ratio: float) -> bool:
    # Next to an axis, a line only traces a ragged step in one feature, unless it fits exactly.
    sliver = line.slant < 0.05 and ratio < 100
    if ratio < 0.3 or sliver or line.blur > _MAX_BLUR:
        return False
    # A smooth surface can pass for a blurred step, but then the main effects do not match it.
    if line.unexplained_effects < 0.15:
        passed = _passes(line, misfit=0.2, sharpness=0.15)
    else:
        passed = ratio > 1.1 and _passes(line, misfit=0.06, sharpness=0.35)
    return passed and line.bend() <= _MAX_BEND


def _passes(fit: Corner | Line, *, misfit: float, sharpness: float) -> bool:
    """Whether a fit explains enough, and leaves only noise.

    `misfit` limits the smooth part of the residual, as a share of what the rule explains.
    """
    surface, left = fit.surface, sum_of_squares(fit.residual)
    gained = sum_of_squares(surface.nonadditive) - left
    spare = surface.rows - surface.additive.shape[1] - 5
    if gained < _MIN_QUALITY * (gained + left) or gained * spare < _MIN_EVIDENCE * left:
        return False
    if fit.min_rows < 3 or surface.smooth_part(fit.residual) > misfit * gained:
        return False
    if fit.sharpness() < sharpness:
        return False
    # A rival that takes most of the residual is no noise, even if it is small.
    limit = min(_MAX_RIVAL * gained, max(0.6 * left, 0.02 * gained))
    return left < 0.02 * gained or fit.rival_gain() <= limit


def _corner_rule(rated: Structure, corner: Corner) -> Structure:
    """Decide whether the corner is an AND or an OR, and in which directions."""
    weight, switches, error = corner.switches()
    if error > _MAX_LEAK / 3:
        reason = "two thresholds interact, but the main effects do not show how"
        return replace(rated, quality=0.0, reason=reason)
    if any(min(abs(switch), abs(switch - 1)) > _MAX_LEAK for switch in switches):
        reason = "two thresholds interact, but not as AND or OR; XOR is one such case"
        return replace(rated, quality=0.0, reason=reason)
    # One quadrant differs from the other three. It is the highest under AND, the lowest under OR.
    above = [switch < 0.5 for switch in switches]
    highest = (weight > 0) == (above[0] == above[1])
    return replace(
        rated,
        relation="and" if highest else "or",
        directions=tuple(">" if side == highest else "<" for side in above),
        thresholds=corner.thresholds,
    )


def _line_rule(rated: Structure, line: Line) -> Structure:
    return replace(
        rated,
        relation="sum",
        directions=tuple(">" if line.height * weight > 0 else "<" for weight in (1, line.weight)),
        thresholds=(line.threshold,),
        weights=(1.0, line.weight),
    )


def _is_negligible(corner: Corner, scale: float) -> bool:
    """Whether the interaction is tiny, or else small and shapeless, as a fit's noise is."""
    surface = corner.surface
    total = sum_of_squares(surface.nonadditive)
    shaped = (
        surface.smooth_part(surface.nonadditive) > 0.6 * total
        or sum_of_squares(corner.residual) < 0.2 * total
    )
    return math.sqrt(total / surface.rows) < (0.01 if shaped else 0.25) * scale
