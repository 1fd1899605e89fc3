"""Some traits have details that matter to an explainer's author.

Trait:
    `float32`: It also covers model functions that return float32.
    `float64`: If it is unsupported, the suite rounds its rows to float32.
    `multi_output`: It includes scikit-learn's tree and forest classifiers.
    `boolean_output`: By default, the function is an AND, in which no feature lowers the output. If
        the trait is listed in `supported`, an XOR is tried too.
    `pandas_output`: By default, the function returns pandas only if it gets a DataFrame. If the
        trait is listed in `supported`, it also does so for an array.
    `linear_parts`: LightGBM's `linear_tree` and XGBoost's `gblinear` are always tried, and gradient
        boosting with a linear `init` only if it is listed. Covers define no game here, so
        path-dependent values need only add up.
    `single_row`: The answer may lack the axis of rows.
    `column_order`: The model takes arrays in the background's order, and the values follow X.
    `certainty`: The answer need only be finite.

Unusual input that is not listed in `supported` joins no mixture of hazards. If it is listed in
`unsupported`, the explainer never gets it.

Implementation:

This module is the declaration of an explainer: a function, and what it claims to compute. The
declaration decides which cases the explainer gets and which truth it is compared with. It is
validated when it is made, so that a typing mistake is reported at the user's decorator and never
becomes a verdict.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, TypeVar, get_args

from shapcheck.contract import kinds
from shapcheck.contract.errors import UsageError, unknown

# pytest hides these frames, so that a wrong declaration points at the user's own line.
__tracebackhide__ = True

GameName = Literal["interventional", "path_dependent", "conditional"]
Precision = Literal["float32", "float64"]
OrderedIndex = Literal["banzhaf", "sii", "k-sii", "stii", "fsii"]
IndexName = Literal["shapley", "owen", "deeplift", "aumann_shapley", OrderedIndex]
Pairs = Literal["sii", "stii", "fsii"]
Probability = Literal["exact", "rescaled"]
Approximation = Literal["saabas", "linearized_link"]
# These methods follow a network's layers or gradients, and cannot explain a plain function.
NETWORK_INDICES = ("deeplift", "aumann_shapley")

# Every explainer gets such input. It may raise any exception on it, unless it lists the trait in
# `supported`, but it must not return wrong values.
REFUSABLE_TRAITS = {
    "pd_na": "DataFrames in which pd.NA marks a missing value",
    "integer_output": "functions that return integers",
    "boolean_output": "functions that return booleans",
    "pandas_output": "functions that return a Series or a DataFrame",
    "linear_parts": "boosters with linear leaves, linear base learners or a linear start",
}
# Only an explainer that lists the trait in `supported` gets such input, because usual right code,
# such as `np.asarray(X, float)`, would misread it without an error.
OPT_IN_TRAITS = {
    "single_row": "one row as a Series or a one-dimensional array",
    "native": "a model library's own container, such as a DMatrix or a Pool",
    "column_order": "DataFrames whose columns are in another order than the background's",
    "certainty": "probabilities of exactly 0 or 1 under a link",
}
TRAITS = {
    "nan": "missing values",
    "inf": "infinite values",
    "categorical": "models with categorical splits",
    "dataframe": "pandas DataFrames",
    "nullable": "DataFrames with nullable dtypes, such as Float64",
    "integer": "integer arrays",
    "float32": "float32 arrays",
    "float64": "rows that float32 cannot hold",
    "strided": "arrays that are not C-contiguous",
    "sparse": "SciPy sparse matrices",
    "multi_output": "models with several outputs",
    "interacting": "models in which features interact",
    **REFUSABLE_TRAITS,
    **OPT_IN_TRAITS,
}
# A function that names one of these arguments gets the scenario that varies it, and None elsewhere.
OPTIONAL_ARGUMENTS = (
    "background_weights",
    "link",
    "model_output",
    "groups",
    "hierarchy",
    "mean",
    "covariance",
    "mask",
)
_ARGUMENTS = ("model", "X", "background", "interactions")
_SAMPLING_ARGUMENTS = ("seed", "budget")
_EXAMPLE = '@shapcheck.explainer(game="interventional", models="callable")'
# The fields of an `Explainer` that are not options of its declaration.
_NOT_OPTIONS = ("function", "name", "way_name", "ways")
F = TypeVar("F", bound=Callable[..., Any])


class Program:
    """The base class of an explainer's function that runs in a process of its own.

    Reading its signature starts that process, so a declaration leaves the signature unchecked.

    Attributes:
        seconds: The time that its process has spent on all calls so far.
    """

    seconds = 0.0


@dataclass(frozen=True, eq=False)
class Explainer:
    """A function under test, with what it claims to do. Calling it calls the function unchanged.

    Make one with `shapcheck.explainer`, whose options are the fields here.

    Attributes:
        ways: The other ways to ask the same question, by name. `way` adds one.
        way_name: The name of the way, if this is one.
    """

    function: Callable[..., Any] = field(repr=False)
    name: str
    game: GameName
    models: tuple[str, ...]
    sampling: bool = False
    max_features: int | None = None
    max_background: int | None = None
    unsupported: frozenset[str] = frozenset()
    precision: Precision = "float32"
    index: IndexName = "shapley"
    requires: tuple[str, ...] = ()
    probability: Probability = "exact"
    min_features: int | None = None
    order: int | None = None
    pairs: Pairs = "sii"
    supported: frozenset[str] = frozenset()
    approximation: Approximation | None = None
    select: tuple[str, ...] = ()
    way_name: str = ""
    ways: dict[str, "Explainer"] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self._check_options()
        self._check_index()
        if not isinstance(self.function, Program):
            self.check_arguments()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def way(self, name: str, **options: Any) -> Callable[[F], F]:
        """Declare another way to ask this explainer's question, such as a second entry point.

        The suite checks each way under the label "explainer+way", with its own items, findings and
        lines in a baseline. An audit judges each way that has no `select` and claims its case.

        Args:
            name: The way's name, of letters, digits and underscores.
            options: Options of `shapcheck.explainer` in which the way differs, such as a limit.

        Returns:
            A decorator that adds a function as the way, and returns the function unchanged.

        Example:
            @mine.way("batch", max_features=10)
            def mine_in_a_batch(model, X):
                return my_library.Explainer(model).explain_all(X)
        """
        if not (isinstance(name, str) and name.isidentifier()):
            raise UsageError(
                f'A way needs a name of letters, digits and underscores, as in .way("batch"), and '
                f"not {name!r}."
            )

        def add(function: F) -> F:
            declared: dict[str, Any] = {**self.options, **options, "name": f"{self.name}+{name}"}
            self.ways[name] = replace(explainer(**declared)(function), way_name=name)
            return function

        return add

    @property
    def options(self) -> dict[str, Any]:
        """The options of `shapcheck.explainer` that declare this explainer, without its name."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _NOT_OPTIONS}

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """Every model class that `models` stands for."""
        return kinds.expand(self.models)

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """The arguments that the function names and shapcheck supplies."""
        named = inspect.signature(self.function).parameters
        offered = _ARGUMENTS + (_SAMPLING_ARGUMENTS if self.sampling else ())
        return tuple(name for name in offered if name in named) + self.settings

    @cached_property
    def settings(self) -> tuple[str, ...]:
        """The optional arguments that the function names, unless it gives them another default."""
        named = inspect.signature(self.function).parameters
        asked = (name for name, p in named.items() if p.default is None or p.default is p.empty)
        offered = {*OPTIONAL_ARGUMENTS} - (set() if kinds.IMAGE in self.classes else {"mask"})
        return tuple(name for name in asked if name in offered)

    def run(self, **offered: Any) -> Any:
        """Call the function with those of the offered arguments that it names."""
        offered = dict.fromkeys(OPTIONAL_ARGUMENTS) | offered
        return self.function(**{name: offered[name] for name in self.arguments})

    def check_arguments(self) -> None:
        """Raise UsageError unless the function's arguments suit the declaration."""
        self._check_signature()
        if "hierarchy" in self.settings and self.index not in ("shapley", "owen"):
            raise UsageError(f'A hierarchy defines Owen values, and not index="{self.index}".')
        self._check_conditional()

    def _check_options(self) -> None:
        for option, choices in (
            ("game", GameName),
            ("precision", Precision),
            ("index", IndexName),
            ("pairs", Pairs),
            ("probability", Probability),
        ):
            if getattr(self, option) not in get_args(choices):
                raise unknown(option, getattr(self, option), get_args(choices))
        if self.approximation not in (None, *get_args(Approximation)):
            raise unknown("approximation", self.approximation, get_args(Approximation))
        if self.approximation == "saabas" and self.game != "path_dependent":
            raise UsageError(
                'Saabas values need the covers of the trees. Use game="path_dependent".'
            )
        for trait in sorted(self.unsupported - TRAITS.keys()):
            raise unknown("trait in `unsupported`", trait, TRAITS)
        for trait in sorted(self.supported - TRAITS.keys()):
            raise unknown("trait in `supported`", trait, [*REFUSABLE_TRAITS, *OPT_IN_TRAITS])
        for option in ("min_features", "max_features", "max_background", "order"):
            limit = getattr(self, option)
            whole = isinstance(limit, Integral) and not isinstance(limit, bool)
            if limit is not None and not (whole and limit >= 1):
                raise UsageError(f"{option} must be a positive integer or None, not {limit!r}.")
        if self.min_features and self.min_features > (self.max_features or self.min_features):
            raise UsageError(
                f"min_features={self.min_features} is above max_features={self.max_features}."
            )
        if not isinstance(self.sampling, bool):
            raise UsageError(f"sampling must be True or False, not {self.sampling!r}.")
        if not self.classes:
            raise UsageError('`models` is empty. Name at least one, such as models="callable".')
        if self.index in NETWORK_INDICES and self.classes != (kinds.TORCH,):
            raise UsageError(f'index="{self.index}" is a method for networks. Use models="torch".')
        if {*self.classes} & {*kinds.VIEWS}:
            self._check_view()
        if self.game == "path_dependent" and not all(map(kinds.is_tree, self.classes)):
            raise UsageError(
                "The path-dependent game needs a tree model's covers. Name tree models, such as "
                'models="xgboost", or use game="interventional".'
            )

    def _check_view(self) -> None:
        if isinstance(self.function, Program):
            raise UsageError("A command gets only tables. Texts and images need a Python function.")
        if self.game != "interventional" or self.index not in ("shapley", "owen"):
            raise UsageError(
                'An explainer of texts or images needs game="interventional", and index="shapley" '
                'or "owen".'
            )

    def _check_index(self) -> None:
        ordered = get_args(OrderedIndex)
        if self.order not in (None, 1) and self.index not in ordered:
            raise UsageError(f"order={self.order} needs one of the indices {', '.join(ordered)}.")
        if self.pairs != "sii" and self.index != "shapley":
            raise UsageError(
                "`pairs` describes the interaction matrix of Shapley values, so it needs "
                'index="shapley".'
            )

    def _check_conditional(self) -> None:
        if self.game != "conditional":
            return
        if not {"mean", "covariance"} <= {*self.settings}:
            raise UsageError(
                f'With game="conditional", {self.name} must take `mean` and `covariance`.'
            )
        if not {*self.classes} <= {*kinds.CALLABLES, *kinds.LINEARS} or self.index == "owen":
            raise UsageError(
                "The conditional game is known exactly for linear and quadratic models, and not "
                f'for Owen values. Use models="callable" or models="{kinds.LINEAR}".'
            )

    def _check_signature(self) -> None:
        for name, parameter in inspect.signature(self.function).parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            by_position = parameter.kind is parameter.POSITIONAL_ONLY
            needed = parameter.default is parameter.empty
            if needed and (by_position or name not in self.arguments):
                raise UsageError(
                    f"shapcheck cannot supply the argument {name!r} of {self.name}. It passes, by "
                    f"keyword, any of {', '.join(_ARGUMENTS + OPTIONAL_ARGUMENTS)}, and with "
                    "sampling=True also seed and budget. Rename the argument or give it a default."
                )
        if not self.arguments:
            raise UsageError(
                f"{self.name} names none of the arguments {', '.join(_ARGUMENTS)}. shapcheck "
                "passes only those that a function names, so *args and **kwargs stay empty."
            )
        if self.sampling and not set(_SAMPLING_ARGUMENTS) <= set(self.arguments):
            raise UsageError(f"With sampling=True, {self.name} must take `seed` and `budget`.")


def explainer(
    *misplaced: object,
    game: GameName | None = None,
    models: str | Iterable[str] = "callable",
    sampling: bool = False,
    min_features: int | None = None,
    max_features: int | None = None,
    max_background: int | None = None,
    unsupported: str | Iterable[str] = (),
    supported: str | Iterable[str] = (),
    precision: Precision = "float32",
    index: IndexName = "shapley",
    order: int | None = None,
    pairs: Pairs = "sii",
    requires: str | Iterable[str] = (),
    probability: Probability = "exact",
    approximation: Approximation | None = None,
    select: str | Iterable[str] = (),
    name: str | None = None,
    **unknown_options: object,
) -> Callable[[Callable[..., Any]], Explainer]:
    """Declare a function as an explainer for shapcheck to check.

    The function gets `model`, `X`, `background` and `interactions` by keyword, and may leave out
    any that it does not need. `interactions` says whether the interaction matrix is wanted. The
    function returns `values`, `(values, base)`, `(values, base, interactions)`, an `Attribution` or
    a `shap.Explanation`. It raises `Unsupported` to refuse a case. Any other exception is a
    failure.

    Args:
        game: What it means that a feature is unknown. With "interventional", its value comes from
            each background row in turn. With "path_dependent", a tree weighs both branches by their
            training rows (covers), and `background` is None. With "conditional", the features are
            Gaussian, and the function takes their `mean` and `covariance`.
        models: The models that the explainer takes, as one name or a list: "callable",
            "multi_output_callable", "torch", "text", "image", a tree library such as "xgboost", or
            a class such as "sklearn.RandomForestRegressor". With "ensemble", it gets trees as a
            dict of arrays, the table of nodes in docs/reference/protocol.md.
        sampling: True if the explainer estimates the values by sampling. The function must then
            take `seed` and `budget`. One unit of budget is one permutation of the M features, or M
            coalitions.
        min_features: The fewest features that the explainer handles.
        max_features: The most features that the explainer handles. In an audit, a group counts
            as one.
        max_background: The most background rows that the explainer handles.
        unsupported: The input traits that the explainer does not handle, such as "nan" or "sparse".
            It gets no such case. docs/reference/models.md#input-traits lists them.
        supported: The unusual input traits that the explainer handles, such as "single_row" or
            "pd_na". The same page lists them.
        precision: The precision of the explainer's arithmetic, "float32" or "float64", which sets
            the tolerance. Neither allows it to round an input across a threshold.
        index: What the values are, if not Shapley values: "banzhaf", or one of the interaction
            indices "sii", "k-sii", "stii" and "fsii". Or "owen", "deeplift" or "aumann_shapley"
            (integrated gradients), which equal Shapley values only on some models.
        order: For an interaction index, the most features in one term, as in `shapcheck.exact`.
        pairs: The index of the interaction matrix that the explainer returns beside Shapley values:
            "sii", "stii" or "fsii".
        requires: Modules that the explainer needs. They are imported once, before the first call,
            and a missing one is a usage error.
        probability: What the explainer returns for `model_output="probability"`. "exact" means the
            Shapley values of the probability. "rescaled" is the rule of shap's `TreeExplainer`,
            given below.
        approximation: A documented approximation, "saabas" or "linearized_link". The values are
            then held to its rule, given below.
        select: Patterns for the only model kinds, scenarios and checks that the explainer gets.
        name: The explainer's name in reports. The default is the function's name.

    The function can also take any of these arguments, without a default or with the default None.
    It then gets the scenarios that vary the argument, and None in all others.

    Optional argument:
        `background_weights`: One weight for each background row. Weights can be zero, and need not
            add up to 1.
        `link`: With "logit", v(S) is the log-odds of the mean output over the background.
        `model_output`: With "probability", explain a tree classifier's probabilities against a
            background. A binary booster has one output.
        `groups`: Lists of column positions that hold every column once, such as `[[2, 0], [1]]`.
            Each list is one player, and the values have one column for each, in that order.
        `hierarchy`: A SciPy linkage matrix, whose Owen values are wanted. Row i merges the clusters
            in its first two columns into cluster M + i, where 0 to M − 1 are the features. shap's
            `Partition` masker takes it as `clustering`.

    With models="torch", the model is a float32 module in evaluation mode. It takes a tensor of any
    floating-point type, and returns `(n, K)`, also for one output. X and the background are NumPy
    arrays of finite numbers, and the values may be a tensor. A "shapley" explainer mostly gets
    oracles as modules, which have no gradient. Without `sampling`, Aumann-Shapley values may be off
    by V / 50, where V is the total variation of the integrand, which bounds the error of a rule
    with 50 steps. With `sampling`, take `budget` steps or samples, and the error must vanish.

    With models="text", X is a list of strings, and the model takes such a list. The function
    returns `Attribution(values, base, data=tokens)` or a `shap.Explanation`, with a list of values
    and a list of tokens for each text. A token is a part of its text, or "" for a special token.
    The tokens are the players, and may be subwords or phrases. `max_features` counts words.

    With models="image", X and the model's input have the shape `(n, height, width, channels)`. The
    values have that shape or one value for each pixel. `background` is the one image that replaces
    masked cells. Cells that are always masked together are one player, which one further call for
    each image finds out. Their values must add up to that player's value, and are refused if each
    repeats it. A function that names `groups` always gets the players there, as whole numbers of
    the shape `(height, width, 1)`. One that names `mask` also gets "blur(3, 3)", "inpaint_telea" or
    "inpaint_ns" there, with no background. `max_features` counts cells.

    Owen values of texts and images are held to the `clustering` of a returned Explanation. Without
    one, they must be those of some hierarchy.

    These are the rules of `probability` and `approximation`. An audit compares with Shapley values,
    and so refuses an explainer where an approximation applies.

    Rule:
        "rescaled": For each background row b, the margin's values are multiplied by (p(x) − p(b)) /
            (margin(x) − margin(b)), or by the slope of p where the margins are equal. With several
            classes, only the base and the sum are judged.
        "saabas": Each split on the row's own path credits its feature with the change in the node's
            mean. It needs the path-dependent game.
        "linearized_link": Under a link, v(S) is a weighted mean of the hybrid rows' log-odds. A
            background row with the probability p has the weight (p − p̄) / (logit p − logit p̄),
            where p̄ is the mean. This is shap's default.

    Returns:
        A decorator that makes an `Explainer`, for `pytest --shapcheck`, `check` or `audit`.

    Raises:
        UsageError: for an unknown option, or an argument that shapcheck cannot supply.

    Example:
        @shapcheck.explainer(game="path_dependent", models="lightgbm")
        def mine(model, X):
            return my_library.shap_values(model, X)
    """
    for option in unknown_options:
        known = inspect.signature(explainer).parameters.values()
        raise unknown("option", option, [p.name for p in known if p.kind is p.KEYWORD_ONLY])
    if misplaced or game is None:
        raise UsageError(f"explainer() needs `game`, and takes options by keyword: {_EXAMPLE}")

    def declare(function: Callable[..., Any]) -> Explainer:
        if not callable(function):
            raise UsageError(f"explainer(...) wraps a function, not {type(function).__name__}.")
        own_name = getattr(function, "__name__", type(function).__name__)
        if isinstance(function, Explainer):
            own_name, function = function.name, function.function
        return Explainer(
            function,
            name=name or own_name.strip("<>"),
            game=game,
            models=_names("models", models),
            sampling=sampling,
            min_features=min_features,
            max_features=max_features,
            max_background=max_background,
            unsupported=frozenset(_names("unsupported", unsupported)),
            supported=frozenset(_names("supported", supported)),
            precision=precision,
            index=index,
            order=order,
            pairs=pairs,
            requires=_names("requires", requires),
            probability=probability,
            approximation=approximation,
            select=_names("select", select),
        )

    return declare


def _names(option: str, value: object) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"`{option}` takes a name or a list of names, not {value!r}.")
    return tuple(map(str, names))
