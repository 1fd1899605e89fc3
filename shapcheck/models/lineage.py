"""The original column that each transformed column comes from, by what each transformer does."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Ints
from shapcheck.models.wrappers import kinds_of, steps_of

UNKNOWN = -2

_CELL_BY_CELL = (
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
)


def traced(steps: Sequence[Any], sources: Ints, width: int | None = None) -> Ints | None:
    """The sources of the columns after the steps, from those before. Some can be `UNKNOWN`.

    Args:
        width: The number of columns after the steps. Without it, the result is None if a step's
            columns cannot even be counted.
    """
    if width is not None and len(set(sources.tolist())) == 1:
        return np.full(width, sources[0])
    found: Ints | None = sources
    for step in steps:
        rule = next((_RULES[kind] for kind in _RULES if kind in kinds_of(step)), None)
        try:
            found = None if rule is None or found is None else rule(step, found)
        except (AttributeError, IndexError, ValueError):  # Another version, or an unfitted step.
            found = None
    if width is not None and (found is None or len(found) != width):
        return np.full(width, UNKNOWN)
    return found


def taken_by(step: Any) -> frozenset[int] | None:
    """The columns that a step does not drop, if it can drop any."""
    if "ColumnTransformer" not in kinds_of(step):
        return None
    kept = (name for name, place in step.output_indices_.items() if place.stop > place.start)
    return frozenset(int(j) for name in kept for j in step._transformer_to_input_indices[name])


def _column_transformer(step: Any, sources: Ints) -> Ints:
    def parts() -> Iterator[Ints]:
        for name, branch, _ in step.transformers_:
            place = step.output_indices_[name]
            if place.stop > place.start:
                taken = sources[step._transformer_to_input_indices[name]]
                steps = [] if isinstance(branch, str) else steps_of(branch)
                found = traced(steps, taken, place.stop - place.start)
                assert found is not None
                yield found

    return np.concatenate(list(parts()))


def _union(step: Any, sources: Ints) -> Ints | None:
    branches = (branch for _, branch in step.transformer_list if branch != "drop")
    parts = [traced([] if isinstance(each, str) else steps_of(each), sources) for each in branches]
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def _imputer(step: Any, sources: Ints) -> Ints:
    """A column that was empty in training is dropped."""
    is_empty = np.array([value != value for value in step.statistics_], dtype=np.bool_)
    kept = sources if step.keep_empty_features else sources[~is_empty]
    return np.append(kept, sources[step.indicator_.features_]) if step.add_indicator else kept


def _bins(step: Any, sources: Ints) -> Ints:
    return sources if step.encode == "ordinal" else np.repeat(sources, step.n_bins_)


def _function(step: Any, sources: Ints) -> Ints | None:
    is_by_cell = isinstance(step.func, np.ufunc) and step.func.nin == 1 and not step.kw_args
    return sources if step.func is None or is_by_cell else None


def _target(step: Any, sources: Ints) -> Ints:
    return np.repeat(sources, len(step.encodings_) // len(sources))


_RULES: dict[str, Callable[[Any, Ints], Ints | None]] = {
    **dict.fromkeys(_CELL_BY_CELL, lambda step, sources: sources),
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _union,
    "FunctionTransformer": _function,
    "KBinsDiscretizer": _bins,
    "MissingIndicator": lambda step, sources: sources[step.features_],
    "OneHotEncoder": lambda step, sources: np.repeat(sources, step._n_features_outs),
    "SelectorMixin": lambda step, sources: sources[step.get_support()],
    "SimpleImputer": _imputer,
    "SplineTransformer": lambda step, each: np.repeat(each, step.n_features_out_ // len(each)),
    "TargetEncoder": _target,
}
