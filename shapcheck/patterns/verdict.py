"""Whether the best pattern is good enough to be called a rule.

A fitted model is noisy, so a rule need not explain all of the interaction. What it leaves must
look like noise: no broad shape, no second step and no bend. benchmarks/structure_recovery.py
measures the limits below against true rules and against models that have none.
"""

from dataclasses import replace

import numpy as np

from shapcheck.patterns.corners import Corner, fit_corner
from shapcheck.patterns.lines import Line, fit_line
from shapcheck.patterns.rules import Structure
from shapcheck.patterns.surface import EXACT, Surface, squares

_LEAST_QUALITY = 0.4
_LEAST_EVIDENCE = 150  # The F statistic. It is high, since thresholds were searched for.
_MOST_MISFIT = 0.12  # Shape in the residual, as a share of what the rule explains.
_LEAST_SHARPNESS = {Corner: 0.78, Line: 0.55}
_MOST_BLUR = 0.4
_MOST_LEAK = 0.3  # The effect of a feature that is switched off. It is 0.5 under XOR.


def judge(blank: Structure, surface: Surface, output_spread: float) -> Structure:
    """Fill in the relation. `output_spread` is the standard deviation of the model's output."""
    total = squares(surface.joint)
    if total <= EXACT * squares(surface.interaction):
        return replace(blank, reason="in these rows, one feature alone tells the interaction")
    corner = fit_corner(surface)
    best: Corner | Line = corner
    # With two levels, a sum threshold cannot be told from a band in the other feature.
    if not corner.plain and min(len(feature.levels) for feature in surface.features) > 2:
        line = fit_line(surface)
        if squares(line.residual) <= squares(corner.residual) + EXACT * total:
            best = line
    found = replace(blank, reason="no AND, OR or sum threshold fits")
    if corner.plain or _fits(best, total):
        rated = replace(blank, quality=1 - squares(best.residual) / total)
        found = _logical(rated, best) if isinstance(best, Corner) else _summed(rated, best)
    if found.relation == "unknown" and _negligible(best, output_spread):
        share = surface.interaction.var() / max(output_spread**2, surface.interaction.var())
        return replace(blank, relation="none", quality=float(1 - share))
    return found


def _fits(fit: Corner | Line, total: float) -> bool:
    surface, left = fit.surface, squares(fit.residual)
    gained = total - left
    spare = surface.rows - surface.additive.shape[1] - 5
    if gained < _LEAST_QUALITY * total or gained * spare < _LEAST_EVIDENCE * left:
        return False
    if fit.fewest < 3 or fit.blur > _MOST_BLUR:
        return False
    rival = fit.rival()
    # Without noise, even a small second shape is real.
    plain_rival = rival > 0.7 * left and rival > 0.02 * gained
    misfit = max(surface.broad(fit.residual), rival) > _MOST_MISFIT * gained
    return not (plain_rival or misfit) and fit.sharpness() >= _LEAST_SHARPNESS[type(fit)]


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


def _negligible(fit: Corner | Line, output_spread: float) -> bool:
    """Whether the interaction is tiny, or else small and shapeless, as a fit's noise is."""
    surface = fit.surface
    first, second = surface.features
    total = squares(surface.joint)
    size = np.sqrt(total / surface.rows)
    scale = max((first.effect + second.effect).std(), output_spread / 4)
    shapeless = surface.broad(surface.joint) < 0.6 * total and squares(fit.residual) > 0.2 * total
    return bool(size < (0.25 if shapeless else 0.01) * scale)
