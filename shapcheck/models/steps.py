"""shapcheck knows which columns the usual steps of a pipeline read, and sees through wrappers.

Each output column of these steps reads one input column:

Library - Steps:
    scikit-learn: Encoders, scalers, selectors, bins, splines, `SimpleImputer` and
        `MissingIndicator`, also inside a `ColumnTransformer` or `FeatureUnion`. A
        `FunctionTransformer` of a NumPy ufunc, such as `np.log1p`.
    category_encoders: All encoders, except for composite columns and a `HashingEncoder` of several
        columns.
    feature-engine: Encoders, imputers, discretisers, outlier handlers, transformations, selectors,
        and cyclical, date and text features. Not `RandomSampleImputer`, or steps that combine
        variables.
    skrub: `TableVectorizer`, `Cleaner`, `SquashingScaler`, `SimilarityEncoder`, the selectors, and
        `ApplyToCols` of a known or single-column step.
    Any library: A step that gets a single column.

Any other step, such as `Normalizer`, `KNNImputer` or a lambda, may read all the columns that it
gets. If those are few, its outputs count as derived columns. Otherwise the pipeline is enumerated.

| Wrapper | What is explained |
|---|---|
| `Pipeline`, also nested or of imbalanced-learn | Its steps, without the samplers |
| `GridSearchCV` and the other searches | `best_estimator_` |
| `FrozenEstimator`, `RANSACRegressor`, `SelfTrainingClassifier` | The inner estimator |
| `FixedThresholdClassifier` | The inner estimator, except with `model_output="response"` |
| `TunedThresholdClassifierCV` | The same |
| `RFE`, `RFECV` | The selection, followed by the inner estimator |
| Any other wrapper that is no sum of models | The wrapper itself, by enumeration |

Implementation:

Nothing here runs a step. All that is known about a step comes from its type and its fitted
attributes, so a subclass that overrides how it computes counts as an unknown step. The source of a
transformed column is the position of the one original column that it reads, `CONSTANT`, or a `Mix`
of the several that it may read. An unknown step may read all the columns that it gets.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapcheck.contract.arrays import Ints
from shapcheck.contract.extensions import require
from shapcheck.models.hybrids import UNKNOWN, Mix, mixed
from shapcheck.models.library import overridden_methods, package_of
from shapcheck.models.model import Labels, ModelOutput
from shapcheck.models.registry import is_tree_model, library_of, trees_if_readable

# Taking a model apart

_TRUSTED = ("sklearn", "imblearn")
# Each wrapper that predicts as an inner estimator does, and the attribute that holds it.
_INNER = {
    "BaseSearchCV": "best_estimator_",
    "FrozenEstimator": "estimator",
    "RANSACRegressor": "estimator_",
    "SelfTrainingClassifier": "estimator_",
}
# These wrappers change only `predict`.
_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def _sklearn_classes(estimator: Any) -> set[str]:
    """Return the names of its scikit-learn classes, or none if a subclass changes the result."""
    if overridden_methods(estimator, _TRUSTED):
        return set()
    classes = type(estimator).__mro__
    return {each.__name__ for each in classes if each.__module__.partition(".")[0] in _TRUSTED}


def steps_of(estimator: Any, model_output: ModelOutput = "raw") -> list[Any]:
    """Return the objects that rows pass through, in order. A plain estimator is one step."""
    kinds = _sklearn_classes(estimator)
    if "Pipeline" in kinds:
        steps = (step for _, step in estimator.steps if not _is_idle(step))
        return [inner for step in steps for inner in steps_of(step, model_output)]
    names = [name for kind, name in _INNER.items() if kind in kinds]
    if model_output != "response" and kinds.intersection(_THRESHOLDS):
        names = ["estimator_", "estimator"]
    inner = (vars(estimator)[name] for name in names if name in vars(estimator))
    return next((steps_of(each, model_output) for each in inner), [estimator])


def parts_of(estimator: Any, model_output: ModelOutput) -> tuple[list[Any], Any]:
    """Return the transformers, and the estimator that takes the transformed rows."""
    *transformers, last = steps_of(estimator, model_output) or [estimator]
    if "RFE" not in _sklearn_classes(last) or not hasattr(last, "estimator_"):
        return transformers, last
    inner, final = parts_of(last.estimator_, model_output)
    return [*transformers, last, *inner], final


def rescaled_by(estimator: Any) -> tuple[str, list[Any]]:
    """Return how a wrapper changes the output of the models inside it, and those models.

    A calibrator has one model for each fold. For any other kind of object the list is empty.
    """
    steps, last = parts_of(estimator, "raw")
    kinds, inner, change = _sklearn_classes(last), [], ""
    if "CalibratedClassifierCV" in kinds:
        inner = [each.estimator for each in getattr(last, "calibrated_classifiers_", ())]
        change = "before calibration"
    elif "TransformedTargetRegressor" in kinds and hasattr(last, "regressor_"):
        by = last.func or last.transformer_
        name = getattr(by, "__name__", type(by).__name__).strip("<>")
        inner, change = [last.regressor_], f"on the scale of the target after `{name}`"
    inner = list({id(each): each for each in inner}.values())
    if steps and inner:
        pipeline = require("sklearn.pipeline", "A pipeline").make_pipeline
        inner = [pipeline(*steps, each) for each in inner]
    return change, inner


def _is_idle(step: Any) -> bool:
    """Return whether prediction skips the step, as it does a sampler of imbalanced-learn."""
    is_sampler = hasattr(step, "fit_resample") and not hasattr(step, "transform")
    return step is None or isinstance(step, str) or is_sampler


# Tracing columns through the steps

_Names = Sequence[Any]
# The source of each column.
_Reads = NDArray[Any]
# Beside the ufuncs, these work cell by cell if their options are single numbers.
_CELLWISE_FUNCTIONS = (np.around, np.array, np.asarray, np.clip, np.nan_to_num, np.round)
_CELLWISE_STEPS = (
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
)
_LINEAR_MAPS = (
    "FactorAnalysis",
    "FastICA",
    "GaussianRandomProjection",
    "IncrementalPCA",
    "LinearDiscriminantAnalysis",
    "PCA",
    "PLSRegression",
    "SparseRandomProjection",
    "TruncatedSVD",
)
_AFFINE_STEPS = (
    *_LINEAR_MAPS,
    "ColumnTransformer",
    "FeatureUnion",
    "MaxAbsScaler",
    "MinMaxScaler",
    "RobustScaler",
    "SelectorMixin",
    "StandardScaler",
)


def trace_sources(
    steps: Sequence[Any],
    sources: Ints,
    width: int | None = None,
    names: Sequence[_Names | None] = (),
) -> Ints | None:
    """Like `trace_reads`, but each column that may read several has the source `UNKNOWN`."""
    found = trace_reads(steps, sources, width, names)
    return None if found is None else single_sources(found)


def single_sources(reads: Iterable[int | Mix]) -> Ints:
    return np.array([UNKNOWN if isinstance(each, Mix) else each for each in reads], dtype=np.int64)


def trace_reads(
    steps: Sequence[Any],
    sources: _Reads,
    width: int | None = None,
    names: Sequence[_Names | None] = (),
) -> _Reads | None:
    """Return the sources of the columns after the steps, given the sources before them.

    Args:
        width: The number of columns after the steps. Without it, the result is None if a step's
            columns cannot even be counted.
        names: The names of the columns that each step gets, for steps that do not keep them.
    """
    sources = sources.astype(object)
    if width is not None and not isinstance(every := mixed(sources), Mix):
        return np.full(width, every, dtype=object)
    found: _Reads | None = sources
    for step, inputs in zip_longest(steps, names):
        try:
            found = None if found is None else _after(step, found, inputs)
            if found is not None and not _keeps_sums(step):
                found = _array(Mix(e.sources) if isinstance(e, Mix) else e for e in found)
        except (AttributeError, LookupError, TypeError, ValueError):
            found = None  # The step is unfitted, or from a version with other attributes.
    if width is not None and (found is None or len(found) != width):
        return np.full(width, every, dtype=object)
    return found


def _after(step: Any, sources: _Reads, inputs: _Names | None) -> _Reads | None:
    """Return the sources of the columns that one step gives, or None for an unknown step."""
    kind = _third_party_class(step) or ""
    if kind in _NAME_RULES:
        inputs = inputs if (own := _input_names(step)) is None else own
        return _by_name(_NAME_RULES[kind](step), inputs, sources)
    kinds = {kind, *_sklearn_classes(step)}
    return next((rule(step, sources) for name, rule in _RULES.items() if name in kinds), None)


def _by_name(wanted: _Names, names: Any, sources: _Reads) -> _Reads:
    known = dict(zip(map(str, names), sources.tolist(), strict=True))
    every = mixed(sources)
    return _array(every if name is None else known[str(name)] for name in wanted)


def kept_columns(step: Any) -> frozenset[int] | None:
    """Return the columns that a step does not drop, or None if it is not known to drop any."""
    if "ColumnTransformer" not in _sklearn_classes(step):
        return None
    kept = (name for name, place in step.output_indices_.items() if place.stop > place.start)
    return frozenset(int(j) for name in kept for j in step._transformer_to_input_indices[name])


def _branches(step: Any, sources: _Reads) -> Iterator[tuple[str, list[Any], _Reads]]:
    """Yield the name, steps and input sources of each branch of a ColumnTransformer."""
    for name, branch, _ in step.transformers_:
        if branch != "drop" and (taken := step._transformer_to_input_indices[name]):
            yield name, [] if isinstance(branch, str) else steps_of(branch), sources[taken]


def _column_transformer(step: Any, sources: _Reads) -> _Reads:
    parts: list[Any] = []
    for name, steps, taken in _branches(step, sources):
        place = step.output_indices_[name]
        if place.stop > place.start:
            parts.append(trace_reads(steps, taken, place.stop - place.start))
    return np.concatenate(parts)


def _union(step: Any, sources: _Reads) -> _Reads | None:
    branches = (branch for _, branch in step.transformer_list if branch != "drop")
    parts = [
        trace_reads([] if isinstance(each, str) else steps_of(each), sources) for each in branches
    ]
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def _imputer(step: Any, sources: _Reads) -> _Reads:
    """Trace a SimpleImputer, which drops a column that was empty in training."""
    is_empty = np.array([value != value for value in step.statistics_], dtype=np.bool_)
    kept = sources if step.keep_empty_features else sources[~is_empty]
    return np.append(kept, sources[step.indicator_.features_]) if step.add_indicator else kept


def _bins(step: Any, sources: _Reads) -> _Reads:
    return sources if step.encode == "ordinal" else np.repeat(sources, step.n_bins_)


def _function(step: Any, sources: _Reads) -> _Reads | None:
    function, options = step.func, (step.kw_args or {}).values()
    is_ufunc = isinstance(function, np.ufunc) and function.nin == 1 and not function.signature
    is_by_cell = is_ufunc or any(function is each for each in _CELLWISE_FUNCTIONS)
    is_plain = all(isinstance(each, Number | type | None) for each in options)
    return sources if function is None or (is_by_cell and is_plain) else None


def _polynomial(step: Any, sources: _Reads) -> _Reads:
    return _array(mixed(sources[powers > 0]) for powers in step.powers_)


def _linear_map(step: Any, sources: _Reads) -> _Reads:
    return np.full(step._n_features_out, mixed(sources, is_linear=True), dtype=object)


def _keeps_sums(step: Any) -> bool:
    """Return whether the step is affine, or leaves that to the steps inside it."""
    kinds = _sklearn_classes(step)
    if "FunctionTransformer" in kinds:
        return step.func is None
    return bool(kinds.intersection(_AFFINE_STEPS)) and not getattr(step, "clip", False)


def _array(sources: Iterable[int | Mix]) -> _Reads:
    return np.fromiter(sources, dtype=object)


def _on_some_columns(step: Any, sources: _Reads) -> _Reads | None:
    """Trace feature-engine's wrapper of a scikit-learn step."""
    names, outputs = step.feature_names_in_, list(step.get_feature_names_out())
    if hasattr(step, "features_to_drop_"):
        return _by_name(outputs, names, sources)
    inner, taken = steps_of(step.transformer_), _by_name(step.variables_, names, sources)
    if type(step.transformer_).__name__ in ("OneHotEncoder", "PolynomialFeatures"):
        kept = _by_name([name for name in names if name not in step.variables_], names, sources)
        return _joined(kept, trace_reads(inner, taken, len(outputs) - len(kept)))
    found, made = sources.copy(), trace_reads(inner, taken, len(taken))
    assert made is not None
    found[[names.index(name) for name in step.variables_]] = made
    return found


def _on_sub_frame(step: Any, sources: _Reads) -> _Reads | None:
    """Trace skrub's wrapper. The columns that its step makes stand after the others."""
    if not step.used_inputs_:
        return sources
    names, made = step.all_inputs_, len(step.created_outputs_)
    kept = _by_name(step.all_outputs_[: len(step.all_outputs_) - made], names, sources)
    taken = _by_name(step.used_inputs_, names, sources)
    return _joined(kept, trace_reads(steps_of(step.transformer_), taken, made))


def _joined(first: _Reads, second: _Reads | None) -> _Reads | None:
    return None if second is None else np.concatenate([first, second])


def _held_in(attribute: str) -> Callable[[Any, _Reads], _Reads | None]:
    """Return the rule for a step that hands its rows to the step in this attribute."""
    return lambda step, sources: trace_reads(steps_of(getattr(step, attribute)), sources)


def _target(step: Any, sources: _Reads) -> _Reads:
    return np.repeat(sources, len(step.encodings_) // len(sources))


_RULES: dict[str, Callable[[Any, _Reads], _Reads | None]] = {
    **dict.fromkeys(_CELLWISE_STEPS, lambda step, sources: sources),
    **dict.fromkeys(_LINEAR_MAPS, _linear_map),
    "AdditiveChi2Sampler": lambda step, sources: np.tile(sources, 2 * step.sample_steps - 1),
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _union,
    "FunctionTransformer": _function,
    "KBinsDiscretizer": _bins,
    "MissingIndicator": lambda step, sources: sources[step.features_],
    "OneHotEncoder": lambda step, sources: np.repeat(sources, step._n_features_outs),
    "PolynomialFeatures": _polynomial,
    "SelectorMixin": lambda step, sources: sources[step.get_support()],
    "SimpleImputer": _imputer,
    "SplineTransformer": lambda step, each: np.repeat(each, step.n_features_out_ // len(each)),
    "TargetEncoder": _target,
    "category_encoders.NestedCVWrapper": _held_in("feature_encoder"),
    "feature_engine.SklearnTransformerWrapper": _on_some_columns,
    "skrub.ApplyToCols": _held_in("_wrapped_transformer"),
    "skrub.ApplyToSubFrame": _on_sub_frame,
    "skrub.CheckInputDataFrame": lambda step, sources: sources,
    "skrub.Cleaner": _held_in("_pipeline"),
    "skrub.SimilarityEncoder": lambda step, each: np.repeat(each, [*map(len, step.categories_)]),
    "skrub.SquashingScaler": lambda step, sources: sources,
    "skrub.TableVectorizer": _held_in("_pipeline"),
}

# Steps that work on named columns. For each column that such a step returns, its rule gives the
# name of the one column that it reads, or None if it may read several.

_NameRule = Callable[[Any], _Names]
_STEP_LIBRARIES = ("category_encoders", "feature_engine", "skrub")


def _third_party_class(step: Any) -> str | None:
    """Return the step's class, such as "skrub.Cleaner", unless a subclass changes the result."""
    for each in type(step).__mro__:
        if (library := package_of(each)) in _STEP_LIBRARIES:
            return (
                None
                if overridden_methods(step, (library, "sklearn"))
                else f"{library}.{each.__name__}"
            )
    return None


def _outputs(step: Any) -> list[str]:
    names = list(map(str, step.get_feature_names_out()))
    if len(set(names)) < len(names):
        raise ValueError("A new column has the name of another one.")
    return names


def _encoded(step: Any) -> _Names:
    """Trace an encoder of category_encoders, which has a table for each column it expands."""
    mapping = getattr(step, "mapping", None) or {}
    if isinstance(mapping, dict):
        mapping = [{"col": old, "mapping": table} for old, table in mapping.items()]
    made = {
        str(new): each["col"]
        for each in mapping
        for new in each.get("columns") or getattr(each["mapping"], "columns", ())
    }
    combined = set(map(str, getattr(step, "composite_members_", None) or ()))
    read = (made.get(name, name) for name in _outputs(step))
    return [None if str(name) in combined else name for name in read]


def _hashed(step: Any) -> _Names:
    """Trace a hashing encoder, which counts all encoded columns in the same new columns."""
    source = step.cols[0] if len(step.cols) == 1 else None
    made = {f"col_{i}" for i in range(step.n_components)}
    return [source if name in made else name for name in _outputs(step)]


def _summarised(step: Any) -> _Names:
    made = {step._get_col_name(old, share): old for old in step.cols for share in step.quantiles}
    return [made.get(name, name) for name in _outputs(step)]


def _by_class(step: Any) -> _Names:
    """Trace a wrapper with one encoder for each class. Its encoded columns come last."""
    encoders = list(step.feature_encoders.values())
    read = dict(
        zip(
            _outputs(encoders[-1]),
            _NAME_RULES[_third_party_class(encoders[-1]) or ""](encoders[-1]),
            strict=True,
        )
    )
    encoded = list(map(str, encoders[-1].cols))
    return [
        read[name] for name in (*(n for n in read if n not in encoded), *encoded * len(encoders))
    ]


def _appended(step: Any) -> _Names:
    """Trace a step of feature-engine that adds new columns for each variable in turn."""
    inputs = set(map(str, step.feature_names_in_))
    kept = [name for name in _outputs(step) if name in inputs]
    count, rest = divmod(len(_outputs(step)) - len(kept), len(step.variables_) or 1)
    if hasattr(step, "encoder_dict_"):
        return [*kept, *(name for name in step.variables_ for _ in step.encoder_dict_[name])]
    return [*kept, *(None if rest else name for name in step.variables_ for _ in range(count))]


def _each_column(step: Any) -> _Names:
    return [step.output_to_input_.get(name, name) for name in step.all_outputs_]


def _input_names(step: Any) -> _Names | None:
    """Return the names of the columns that a step was fitted on, if it keeps them."""
    inner = next(iter(getattr(step, "feature_encoders", {}).values()), step)
    return getattr(inner, "feature_names_in_", None)


def _each(library: str, names: str, rule: _NameRule) -> dict[str, _NameRule]:
    return {f"{library}.{name}": rule for name in names.split()}


_NAME_RULES: dict[str, _NameRule] = {
    **_each(
        "category_encoders",
        """BackwardDifferenceEncoder BaseNEncoder BinaryEncoder CatBoostEncoder CountEncoder
        CountTargetEncoder GLMMEncoder GrayEncoder HelmertEncoder JamesSteinEncoder
        LeaveOneOutEncoder MEstimateEncoder MultiHotEncoder OneHotEncoder OrdinalEncoder
        PolynomialEncoder QuantileEncoder RankHotEncoder SumEncoder TargetEncoder WOEEncoder""",
        _encoded,
    ),
    "category_encoders.HashingEncoder": _hashed,
    "category_encoders.PolynomialWrapper": _by_class,
    "category_encoders.SummaryEncoder": _summarised,
    # These change or drop columns, and keep their names.
    **_each(
        "feature_engine",
        """ArbitraryNumberImputer CategoricalImputer DropMissingData EndTailImputer
        MeanMedianImputer CountFrequencyEncoder DecisionTreeEncoder MeanEncoder OrdinalEncoder
        RareLabelEncoder WoEEncoder ArbitraryDiscretiser DecisionTreeDiscretiser
        EqualFrequencyDiscretiser EqualWidthDiscretiser GeometricWidthDiscretiser
        ArbitraryOutlierCapper OutlierTrimmer ArcSinhTransformer ArcsinTransformer BoxCoxTransformer
        LogCpTransformer LogTransformer PowerTransformer ReciprocalTransformer YeoJohnsonTransformer
        MeanNormalizationScaler MatchCategories MatchVariables DropConstantFeatures
        DropCorrelatedFeatures DropDuplicateFeatures DropFeatures DropHighPSIFeatures MRMR
        ProbeFeatureSelection RecursiveFeatureAddition RecursiveFeatureElimination
        SelectByInformationValue SelectByShuffling SelectBySingleFeaturePerformance
        SelectByTargetMeanPerformance SmartCorrelatedSelection""",
        _outputs,
    ),
    **_each(
        "feature_engine",
        """AddMissingIndicator CyclicalFeatures DatetimeFeatures DatetimeOrdinal OneHotEncoder
        StringSimilarityEncoder TextFeatures Winsorizer""",
        _appended,
    ),
    "skrub.ApplyToEachCol": _each_column,
    "skrub.DropCols": lambda step: step.kept_cols_,
    "skrub.DropSimilar": lambda step: step.all_outputs_,
    "skrub.SelectCols": lambda step: step.columns_,
}

# Finding the labels that the original columns take

# The attributes in which an estimator keeps others that get its own columns.
_MEMBERS = ("calibrated_classifiers_", "estimators_", "regressor_", "estimator_", "estimator")


def labels_through(
    steps: Sequence[Any], width: int, missing_texts: Collection[str]
) -> dict[int, Labels]:
    """Return what the steps know about the cells of each original column.

    Args:
        missing_texts: The texts, such as "NA", that stand for a missing cell in a file.
    """
    search = _LabelSearch(missing_texts)
    search.through(steps, np.arange(width))
    return search.labels


class _LabelSearch:
    """Follows the columns through a model's steps, up to the first step that encodes each."""

    def __init__(self, missing_texts: Collection[str]) -> None:
        self._missing_texts = missing_texts
        self.labels: dict[int, Labels] = {}
        self._encoded: set[int] = set()
        self._imputed: set[int] = set()

    def through(self, steps: Sequence[Any], sources: Ints) -> None:
        for step in steps:
            self._at(step, sources)
            if (following := trace_sources([step], sources)) is None:
                return
            sources = following

    def _at(self, step: Any, sources: Ints) -> None:
        kinds = _sklearn_classes(step)
        if "ColumnTransformer" in kinds:
            for _, steps, taken in _branches(step, sources):
                self.through(steps, taken)
        elif "FeatureUnion" in kinds:
            for _, branch in step.transformer_list:
                self.through(steps_of(branch), sources)
        elif labels := _encoder_labels(step):
            self._note(sources, {j: Labels(v, _missing_among(v)) for j, v in labels.items()})
        elif hasattr(step, "missing_values"):
            self._at_imputer(step.missing_values, sources)
        elif is_tree_model(step):
            self._note(sources, library_of(step).labels(step, trees_if_readable(step)))
        else:
            self._at_inner(step, sources)

    def _at_imputer(self, marker: Any, sources: Ints) -> None:
        """Record an imputer that looks for None or a text such as "NA", and not for NaN."""
        for j in {j for j in sources.tolist() if j >= 0} - self._encoded - self._imputed:
            self._imputed.add(j)
            if marker is None or (isinstance(marker, str) and marker in self._missing_texts):
                self.labels[j] = Labels(missing=(marker,))

    def _at_inner(self, model: Any, sources: Ints) -> None:
        inner = next(
            (vars(model)[n] for n in _MEMBERS if n in getattr(model, "__dict__", ())), None
        )
        for each in inner if isinstance(inner, list) else [] if inner is None else [inner]:
            # The members of a bagged model each get other columns.
            if not hasattr(model, "estimators_features_"):
                self.through(steps_of(each), sources)

    def _note(self, sources: Ints, labels: Mapping[int, Labels]) -> None:
        """Keep the labels of the columns that no earlier step encoded."""
        for at, known in labels.items():
            if at < len(sources) and (j := int(sources[at])) >= 0 and j not in self._encoded:
                self._encoded.add(j)
                usual = (np.nan,) if known.hashed and j in self._imputed else ()
                earlier = self.labels[j].missing if j in self.labels else usual
                self.labels[j] = replace(known, missing=known.missing or earlier)


def _encoder_labels(step: Any) -> dict[int, Any]:
    """Return the labels of each column of an encoder, of scikit-learn or a library like it."""
    if hasattr(step, "categories_"):
        return dict(enumerate(step.categories_))
    library, by_name = type(step).__module__.partition(".")[0], {}
    if library == "feature_engine":
        by_name = {name: list(own) for name, own in getattr(step, "encoder_dict_", {}).items()}
    elif library == "category_encoders":
        mapping = getattr(getattr(step, "ordinal_encoder", step), "mapping", None)
        columns = mapping if isinstance(mapping, list) else []
        # It lists NaN as a label whether or not it saw one.
        by_name = {c["col"]: [k for k, _ in c["mapping"].items() if k == k] for c in columns}
    names = getattr(step, "feature_names_in_", ()) if by_name else ()
    return {at: by_name[name] for at, name in enumerate(names) if name in by_name}


def _missing_among(labels: Any) -> tuple[Any, ...]:
    """Return the labels that mean missing. An encoder tells None and NaN apart."""
    is_missing = require("pandas", "Reading a table").isna
    return tuple(label for label in labels if is_missing(label) is True)
