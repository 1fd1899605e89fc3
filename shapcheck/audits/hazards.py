"""The values at which explainers misread a model. Each hazard is searched and reported alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck.audits.columns import UserColumn
from shapcheck.tables.domains import Domain
from shapcheck.trees.ensemble import Tree

_UNSEEN_LABEL = "unseen"


@dataclass(frozen=True)
class SplitPlace:
    """A split's threshold, its column, and the categories that the model knows in that column."""

    threshold: float
    column: UserColumn
    known: tuple[Any, ...]


@dataclass(frozen=True)
class ValueHazard:
    """`cells` gives the values to try at a split, as the column can hold them.

    Attributes:
        trait: The name by which an explainer or a model declines it.
        is_by_rule: Whether, in this tree, its way depends on a split's rule for missing values.
    """

    name: str
    cells: Callable[[SplitPlace], list[Any]]
    trait: str | None = None
    is_by_rule: Callable[[Tree], bool] = lambda tree: False


def _near(numbers: Callable[[float, Domain], Any]) -> Callable[[SplitPlace], list[Any]]:
    def cells(place: SplitPlace) -> list[Any]:
        if place.column.is_categorical or not abs(place.threshold) < np.finfo(np.float32).max / 2:
            return []
        return place.column.domain.held(numbers(place.threshold, place.column.domain))

    return cells


def _float32_steps(threshold: float, *shares: float) -> list[float]:
    middle = np.float32(threshold)
    sides = np.nextafter(middle, np.array([-np.inf, np.inf], dtype=np.float32)).tolist()
    return [float(middle) + share * (side - float(middle)) for side in sides for share in shares]


def _on(threshold: float, domain: Domain) -> list[float]:
    """The column's nearest number, if float32 cannot tell it from the threshold."""
    nearest = float(domain.nearest(threshold))
    return [nearest] if np.float32(nearest) == np.float32(threshold) else []


def _least_steps(threshold: float, domain: Domain) -> Any:
    if domain.decimals is None:
        return np.nextafter(threshold, [-np.inf, np.inf])
    on_it = _on(threshold, domain)
    return domain.neighbours(on_it[0], 1) if on_it else domain.neighbours(threshold)


def _special(*numbers: float) -> Callable[[SplitPlace], list[Any]]:
    return lambda place: [] if place.column.is_categorical else place.column.domain.held(numbers)


def _rare(place: SplitPlace) -> list[Any]:
    """The rarest in the user's rows, one that they lack, and the lowest and highest codes."""
    column = place.column
    if not column.is_categorical:
        return []
    rarest = [cell for cell in column.seen if cell in column.ordinary][:1]
    ends = [column.ordinary[at] for at in (-1, column.codes.argmin(), column.codes.argmax())]
    return list(dict.fromkeys(rarest + ends))


def _unseen(place: SplitPlace) -> list[Any]:
    column = place.column
    known = {*place.known, *column.ordinary}
    if column.dtype.name == "category":
        return [label for label in column.dtype.categories if label not in known][:2]
    if not column.is_categorical or any(isinstance(label, str) for label in known):
        return [_UNSEEN_LABEL] if column.is_categorical and column.dtype.kind == "O" else []
    gap = min(set(range(len(known) + 1)) - known)
    return _codes(column, gap, max(known) + 1, max(known) + 300)


def _negative(place: SplitPlace) -> list[Any]:
    column = place.column
    has_codes = column.dtype.name != "category" and not isinstance(column.ordinary[0], str)
    return _codes(column, -1, -2) if column.is_categorical and has_codes else []


def _codes(column: UserColumn, *codes: int) -> list[Any]:
    return list(codes) if column.dtype == object else column.domain.held(codes)


HAZARDS = (
    ValueHazard("on a threshold", _near(_on)),
    ValueHazard("one float64 step from a threshold", _near(_least_steps)),
    ValueHazard("one float32 step from a threshold", _near(lambda t, _: _float32_steps(t, 1))),
    ValueHazard(
        "part of a float32 step from a threshold", _near(lambda t, _: _float32_steps(t, 0.25, 0.75))
    ),
    ValueHazard(
        "missing values", lambda place: place.column.domain.held([np.nan]), "nan", lambda tree: True
    ),
    ValueHazard("infinite values", _special(np.inf, -np.inf), "inf"),
    ValueHazard("zeros", _special(0.0), is_by_rule=lambda tree: tree.zero_missing is not None),
    ValueHazard("rare categories", _rare),
    ValueHazard("unseen categories", _unseen),
    ValueHazard("negative categories", _negative),
)
