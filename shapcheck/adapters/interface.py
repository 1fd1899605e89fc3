"""What a library's module provides, and the helpers that those modules share.

A module provides up to three things:

- An adapter is a function that calls one of the library's explainers on any model, with any option.
- Its snippet is the same call as source text, for regression tests. A snippet has only the lines
  that one case needs, so that a maintainer can read it. It reads `model`, `X`, `background` and the
  adapter's other arguments as variables. It sets `values`, and also `base_value` and
  `interaction_values` if the library returns them.
- A reader turns an explainer object that the user built into a `BuiltExplainer`, for an audit.

A snippet must compute what its adapter computes. tests/adapters/test_snippets.py runs each pair.
`written_out` makes both from one function, which suits a short call.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from io import StringIO
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import OPTIONAL_ARGUMENTS, Explainer, IndexName, explainer
from shapcheck.games.hierarchies import Merges
from shapcheck.models.model import ModelOutput

# Built-in explainers

Lines = Iterator[str]


@dataclass(frozen=True)
class Usage:
    """The facts about one call that decide which lines its snippet needs.

    Attributes:
        model_class: The class of the model, such as "xgboost.Booster".
        given: The names of the optional arguments that are not None, such as "background".
        outputs: The length of the axis of outputs, or 0 if the values have no such axis.
        interactions: Whether the call must also compute interaction values.
        is_sparse: Whether X is a sparse matrix.
    """

    model_class: str
    given: frozenset[str]
    outputs: int
    interactions: bool
    is_sparse: bool


Snippet = Callable[[Usage], Lines]


@dataclass(frozen=True)
class BuiltIn:
    """A declared adapter, with the function that writes its call as text."""

    explainer: Explainer
    snippet: Snippet


def built_in(
    name: str, adapter: Callable[..., Any], snippet: Snippet, **declaration: Any
) -> BuiltIn:
    """Declare an adapter. `declaration` has the options of `shapcheck.explainer`."""
    return BuiltIn(explainer(name=name, **declaration)(adapter), snippet)


def way_of(whole: BuiltIn, name: str, adapter: Any, snippet: Snippet, **options: Any) -> BuiltIn:
    """Declare an adapter as another way of a built-in. See `Explainer.way`."""
    whole.explainer.way(name, **options)(adapter)
    return BuiltIn(whole.explainer.ways[name], snippet)


def written_out(function: Callable[..., Any], module: str) -> tuple[Callable[..., Any], Snippet]:
    """Make an adapter of a function whose first argument is a library, and a snippet of its body.

    The adapter imports the library as `module`, seeds NumPy, hides progress bars and translates
    refusals. The function returns an Explanation, or its values with or without the other parts.
    """
    adapter: Any = partial(_call_with_library, function, module)
    adapter.__doc__ = function.__doc__
    signature = inspect.signature(function)
    adapter.__signature__ = signature.replace(parameters=[*signature.parameters.values()][1:])
    return adapter, partial(_body_of, function)


def _call_with_library(function: Callable[..., Any], module: str, /, **arguments: Any) -> Any:
    library = import_module(module)
    seed, hidden = arguments.get("seed", 0), StringIO()
    with seeded(seed), redirect_stdout(hidden), redirect_stderr(hidden), translate_refusals():
        return function(library, **arguments)


def _body_of(function: Callable[..., Any], usage: Usage) -> Lines:
    """Write a function's statements for one usage, after the helpers that they call."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    statements: list[ast.stmt] = []
    for each in definition.body[1 if function.__doc__ else 0 :]:
        if isinstance(each, ast.If) and ast.unparse(each.test) == "interactions":
            statements += each.body if usage.interactions else []
        elif "raise Unsupported(" not in ast.unparse(each):
            statements.append(each)
    end, returned = next((at, s.value) for at, s in enumerate(statements) if type(s) is ast.Return)
    assert returned is not None
    body = [*map(_without_annotations, statements[:end])]
    if isinstance(returned, ast.Tuple):
        names = ("values", "base_value", "interaction_values")
        parts = zip(names, map(ast.unparse, returned.elts), strict=False)
        body += [f"{name} = {part}" for name, part in parts if name != part]
    elif (result := ast.unparse(returned)) != "values":
        body += [] if result == "explanation" else [f"explanation = {result}"]
        body.append("values, base_value = explanation.values, explanation.base_values")
    used = set(re.findall(r"\w+", " ".join(body)))
    for name in sorted({*re.findall(r"(?<![\w.])(\w+)\(", " ".join(body))}):
        if inspect.isfunction(helper := function.__globals__.get(name)):
            yield _without_annotations(ast.parse(inspect.getsource(helper)))
    arguments = inspect.signature(function).parameters
    absent = (name for name in OPTIONAL_ARGUMENTS if name in arguments and name not in usage.given)
    yield from (f"{name} = None" for name in absent if name in used)
    yield SEED_NUMPY if "seed" in arguments else "np.random.seed(0)"
    yield from body


def _without_annotations(node: ast.AST) -> str:
    for each in ast.walk(node):
        if isinstance(each, ast.arg):
            each.annotation = None
        elif isinstance(each, ast.FunctionDef):
            each.returns = None
    return ast.unparse(node)


# Explainer objects

# call(X, interactions, seed, coalitions) explains the rows X. `coalitions` is a sampler's budget
# for each row, or None to run the object as it was built.
Call = Callable[[Any, bool, int, int | None], Any]


@dataclass(frozen=True)
class EarlyStop:
    """A setting with which an object stops before it reaches its Owen values.

    Attributes:
        setting: As a user would write it, such as "max_evals=500".
        needed: The evaluations for each row that exact values take.
        fix: The arguments that give exact values, as a user would write them.
        call: The call with those arguments, if there is an object to call.
    """

    setting: str
    needed: int
    fix: str
    call: Call | None


@dataclass(frozen=True, eq=False, kw_only=True)
class BuiltExplainer:
    """The settings of an explainer object, and the ways to call a copy of it.

    Attributes:
        name: The object's class, such as "shap.TreeExplainer".
        calls: Each entry point, under the text that a user would write. An audit judges all of
            them on the user's rows, and the first one also on generated rows.
        background: The rows that the object holds, or None for the path-dependent game.
        columns: The object's names for the columns of the background, if it has any.
        weights: The weight of each background row, if they differ.
        is_cut: Whether the background has the most rows that the library keeps by default, in
            which case the library may have dropped others.
        function: The function that the object explains, if it treats the model as a black box.
        model_output: The output that the object explains, if it reads the model itself.
        output: The one class that the object explains, for a model that has several.
        is_first_class: Whether it explains the first class of a binary model with one margin.
        link: "logit" if the object explains log-odds of the function's output.
        index: What the object computes.
        hierarchy: The clusters of its columns, which make Owen values of Shapley values.
        early_stop: The setting with which it only approximates those, if it has one.
        coalitions: For a sampler, the number of coalitions that it evaluates for each row.
        takes_groups: Whether its calls give one value for each of the audit's groups.
        remark: A sentence for the report, about a setting that the user may not expect.
    """

    name: str
    calls: Mapping[str, Call]
    background: Any = None
    columns: tuple[str, ...] | None = None
    weights: Floats | None = None
    is_cut: bool = False
    function: Callable[[Any], Any] | None = None
    model_output: ModelOutput = "raw"
    output: int | None = None
    is_first_class: bool = False
    link: str | None = None
    index: IndexName = "shapley"
    hierarchy: Merges | None = None
    early_stop: EarlyStop | None = None
    coalitions: int | None = None
    takes_groups: bool = False
    remark: str = ""


# Refusals

_REFUSAL = re.compile(
    r"not (yet |currently )?(supported|implemented)|(does not|doesn't|don't|do not) support"
    r"|can only handle|supported only|only (\w+ )*supported|only supports|^Unsupported "
    r"|^Model does not have a known objective"  # shap, when asked for probabilities.
    r"|^Unknown instance type"  # shap, on sparse arrays. It documents only sparse matrices.
    r"|^Expected CatBoost JSON model with an 'oblivious_trees'"  # shapiq, on asymmetric trees.
)
# Python and NumPy also say "not supported" of plain bugs, such as comparing a number with a string.
_BUG = re.compile(r"between inst|ufunc")


@contextmanager
def translate_refusals(caught: type[Exception] = Exception) -> Iterator[None]:
    """Raise `Unsupported` in place of an error in which the library refuses a case on purpose."""
    try:
        yield
    except caught as error:
        reason = str(error).partition("Stack trace:")[0].strip()
        is_refusal = _REFUSAL.search(reason) and not _BUG.search(reason)
        if is_refusal or isinstance(error, NotImplementedError):
            # XGBoost begins with the time of day, which would differ from run to run.
            raise Unsupported(re.sub(r"^\[[\d:]+\] \S+ ", "", " ".join(reason.split()))) from error
        raise


# Seeds

SEED_NUMPY = "np.random.seed(seed)"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator, from which libraries draw, and restore it afterwards."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


@contextmanager
def seeded_with_torch(seed: int) -> Iterator[None]:
    """Seed the global generators of both torch and NumPy, and restore them afterwards."""
    import torch

    with torch.random.fork_rng(devices=[]), seeded(seed):
        torch.default_generator.manual_seed(seed)
        yield


# Torch modules


def tensors(model: Any, *tables: Any) -> list[Any]:
    """Copy each table into a tensor with the dtype and device of the module's parameters."""
    import torch

    like = next((each for each in model.parameters() if each.is_floating_point()), torch.zeros(1))
    return [torch.tensor(np.array(rows, dtype=np.float64)).to(like) for rows in tables]


def tensors_snippet() -> Lines:
    """Write the lines that turn X and the background into `inputs` and `baselines`."""
    yield "import torch"
    yield "inputs = torch.tensor(np.array(X, dtype=float), dtype=torch.float32)"
    yield "baselines = torch.tensor(np.array(background, dtype=float), dtype=torch.float32)"


# A way through an inner layer gets only these. The others would repeat the faults of the first way.
LAYER_SCENARIOS = "linear-layers", "activation-relu", "network-outputs", "fully-connected"


def behind_a_layer(model: Any, inputs: Any, baselines: Any) -> tuple[Any, Any, Any]:
    """Put a layer before the model, and return inputs for which its outputs are the given rows.

    The layer reverses the columns, so values of the inputs cannot pass for those of the layer.
    """
    import torch

    first = torch.nn.utils.skip_init(torch.nn.Linear, *[inputs.shape[1]] * 2, bias=False)
    first.weight.data = 2 * torch.eye(inputs.shape[1]).flip(1)
    whole = torch.nn.Sequential(first, torch.nn.Identity(), model).eval()
    return whole, inputs.flip(1) / 2, baselines.flip(1) / 2


def layer_snippet() -> Lines:
    """Write `tensors_snippet` and then `behind_a_layer`, whose module is called `whole`."""
    yield from tensors_snippet()
    yield "# The outputs of this first layer are X and the background."
    yield "first = torch.nn.Linear(X.shape[1], X.shape[1], bias=False)"
    yield "first.weight.data = 2 * torch.eye(X.shape[1]).flip(1)"
    yield "whole = torch.nn.Sequential(first, torch.nn.Identity(), model).eval()"
    yield "inputs, baselines = inputs.flip(1) / 2, baselines.flip(1) / 2"


def drop_single_output(values: Any) -> Any:
    """Remove the axis of outputs if the module has only one."""
    return values[..., 0] if values.ndim == 3 and values.shape[-1] == 1 else values


# XGBoost, LightGBM and CatBoost return the base value as a last column, and put outputs first.


def bias_column_snippet(usage: Usage) -> Lines:
    """Write the line that splits `contributions` into values and base."""
    values = "contributions[..., :-1]" + (".swapaxes(1, 2)" if usage.outputs else "")
    yield f"values, base_value = {values}, contributions[..., -1]"


def from_bias_matrix(matrix: Any) -> Any:
    """Drop the base value's row and column from interaction values, and put the outputs last."""
    return np.moveaxis(matrix[..., :-1, :-1], (-2, -1), (1, 2))


def bias_matrix_snippet(usage: Usage, call: str) -> Lines:
    """Write `from_bias_matrix(call)`, if the case needs interaction values."""
    if usage.interactions:
        yield f"interaction_values = {call}[..., :-1, :-1]"
        if usage.outputs:
            yield "interaction_values = np.moveaxis(interaction_values, 1, -1)"
