"""Whether the best pattern is good enough to be called a rule.

A fitted model is noisy, so a rule need not explain all of the interaction. What it leaves must
look like noise: no broad shape, no second step and no bend. benchmarks/structure_recovery.py
measures the limits below against true rules and against models that have none.
"""

import math
from dataclasses import replace

from shapcheck.patterns.corners import Corner, fit_corner
from shapcheck.patterns.lines import Line, fit_line
from shapcheck.patterns.rules import Structure
from shapcheck.patterns.surface import EXACT, Surface, squares

_LEAST_QUALITY = 0.4
_LEAST_EVIDENCE = 150  # The F statistic. It is high, since the thresholds were searched for.
_MOST_RIVAL = 0.13  # What a rival shape may gain, as a share of what the rule explains.
_MOST_CORRELATION = 0.95
_MOST_BEND = 0.065
_MOST_BLUR = 0.4
_MOST_LEAK = 0.3  # The effect of a feature that is switched off. It is 0.5 under XOR.


def judge(blank: Structure, surface: Surface, output_spread: float) -> Structure:
    """Fill in the relation. `output_spread` is the standard deviation of the model's output."""
    first, second = surface.features
    total = squares(surface.joint)
    size = math.sqrt(squares(surface.interaction) / surface.rows)
    scale = max(float((first.effect + second.effect).std()), output_spread / 4)
    none = replace(blank, relation="none", quality=1 - (size / max(output_spread, size)) ** 2)
    additive = total <= EXACT * squares(surface.interaction)
    # Uneven covers give an additive tree a small path-dependent interaction, itself additive.
    if additive and size < 0.1 * scale:
        return none
    if additive or abs(surface.correlation) > _MOST_CORRELATION:
        return replace(blank, reason="these rows do not cover enough combinations of the two")
    corner = fit_corner(surface)
    found = replace(blank, reason="no AND, OR or sum threshold fits")
    if best := _convincing(corner):
        rated = replace(blank, quality=1 - squares(best.residual) / total)
        found = _logical(rated, best) if isinstance(best, Corner) else _summed(rated, best)
    return none if found.relation == "unknown" and _negligible(corner, scale) else found


def _convincing(corner: Corner) -> Corner | Line | None:
    """The corner or the best line, if either one passes."""
    surface = corner.surface
    if corner.plain:
        return corner
    # With two levels, a sum threshold cannot be told from a band in the other feature.
    if min(len(feature.levels) for feature in surface.features) == 2:
        return corner if _corner_passes(corner, 1.0) else None
    line = fit_line(surface)
    floor = EXACT * squares(surface.joint)
    ratio = max(squares(corner.residual), floor) / max(squares(line.residual), floor)
    # An exact corner that is not plain is a line which happens to part the rows in the same way.
    if squares(corner.residual) > floor and _corner_passes(corner, ratio):
        return corner
    return line if _line_passes(line, ratio) else None


def _corner_passes(corner: Corner, ratio: float) -> bool:
    """`ratio` is the sum of squares that the corner leaves, over what the line leaves."""
    # Coarse trees round a line off into a soft corner, so only a clear winner may be soft.
    return ratio < 1.1 and _passes(corner, misfit=0.12, sharpness=0.55 if ratio < 0.15 else 0.78)


def _line_passes(line: Line, ratio: float) -> bool:
    # Next to an axis, a line only traces a ragged step in one feature, unless it fits exactly.
    sliver = line.slant < 0.05 and ratio < 100
    if ratio < 0.3 or sliver or line.blur > _MOST_BLUR:
        return False
    # A smooth surface can pass for a blurred step, but then the main effects do not match it.
    if line.own_terms < 0.15:
        passed = _passes(line, misfit=0.2, sharpness=0.15)
    else:
        passed = ratio > 1.1 and _passes(line, misfit=0.06, sharpness=0.35)
    return passed and line.bend() <= _MOST_BEND


def _passes(fit: Corner | Line, *, misfit: float, sharpness: float) -> bool:
    """`misfit` limits the shape left in the residual, as a share of what the rule explains."""
    surface, left = fit.surface, squares(fit.residual)
    gained = squares(surface.joint) - left
    spare = surface.rows - surface.additive.shape[1] - 5
    if gained < _LEAST_QUALITY * (gained + left) or gained * spare < _LEAST_EVIDENCE * left:
        return False
    if fit.fewest < 3 or surface.broad(fit.residual) > misfit * gained:
        return False
    if fit.sharpness() < sharpness:
        return False
    # A rival that takes most of the residual is no noise, even if it is small.
    limit = min(_MOST_RIVAL * gained, max(0.6 * left, 0.02 * gained))
    return left < 0.02 * gained or fit.rival() <= limit


def _logical(rated: Structure, corner: Corner) -> Structure:
    weight, switches, error = corner.switches()
    if error > _MOST_LEAK / 3:
        reason = "two steps interact, but the main effects do not show how"
        return replace(rated, quality=0.0, reason=reason)
    if any(min(abs(switch), abs(switch - 1)) > _MOST_LEAK for switch in switches):
        reason = "two steps interact, but not as AND or OR; XOR is one such case"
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


def _summed(rated: Structure, line: Line) -> Structure:
    return replace(
        rated,
        relation="sum",
        directions=tuple(">" if line.height * weight > 0 else "<" for weight in (1, line.weight)),
        thresholds=(line.threshold,),
        weights=(1.0, line.weight),
    )


def _negligible(corner: Corner, scale: float) -> bool:
    """Whether the interaction is tiny, or else small and shapeless, as a fit's noise is."""
    surface = corner.surface
    total = squares(surface.joint)
    shaped = surface.broad(surface.joint) > 0.6 * total or squares(corner.residual) < 0.2 * total
    return math.sqrt(total / surface.rows) < (0.01 if shaped else 0.25) * scale
