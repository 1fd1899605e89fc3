"""Names the layer or operation of a user's torch module that makes an explainer's values wrong.

`networks.repairs` does the search, and needs a way to call the explainer on a changed module. A
declared explainer takes any module, and an object is called through a copy. Stored values and a
function of the rows take none. But if they equal what shap's or captum's DeepLIFT gives on this
module, that explainer takes their place.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np

from shapcheck.adapters import torch_objects
from shapcheck.adapters.torch_objects import Question
from shapcheck.audits.case import UserCase
from shapcheck.audits.networks import ModuleCall
from shapcheck.audits.options import AuditOptions
from shapcheck.causes import Cause, behaviour
from shapcheck.checks import Check, Trial
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import ShapcheckError, quietly
from shapcheck.contract.words import listed
from shapcheck.games import Work
from shapcheck.games.indices import AumannShapley, NetworkMethod
from shapcheck.models.libraries.torch import (
    TorchModule,
    as_inputs,
    for_evaluation,
    is_module,
    users_module,
)
from shapcheck.runners.host import Host
from shapcheck.truth import Truth

_ROWS = 4
# Values add up if they miss by less than this share of their size. An integral needs the second.
_ROUNDING, _COARSE = 1e-4, 0.02
_WORK = Work(seconds=10.0)


def layer_at_fault(options: AuditOptions, check: Check, trial: Trial) -> Cause | None:
    """Find the parts of the module without whose repair the explainer fails on its worst rows."""
    is_module_problem = isinstance(trial.truth.problem.model, TorchModule)
    if not is_module_problem or trial.explainer.sampling or trial.case.background is None:
        return None
    if check.name not in ("runs", "values", "efficiency"):
        return None
    rows = _worst_rows(trial)
    few = trial.with_case(trial.case.with_rows(rows.tolist())).with_truth(trial.truth[rows])
    with quietly():
        for search in _searches(options, few, trial, rows):
            if found := search.repairs():
                return _cause(found, search)
    return None


def _worst_rows(trial: Trial) -> Ints:
    truth, errors = trial.truth, np.zeros(len(trial.truth))
    if isinstance(found := trial.reply().outcome, Attribution):
        gaps = np.abs(found.values.sum(axis=1) + truth.base - truth.prediction)
        errors = np.nan_to_num(gaps.reshape(len(truth), -1).max(axis=1), nan=np.inf)
    return np.sort(np.argsort(-errors, kind="stable")[:_ROWS])


@dataclass(frozen=True, eq=False)
class _Search:
    """One explainer that can be called on changed copies of a module.

    Attributes:
        trial: A few rows that failed. `inputs` and `baselines` are its tables as the module's.
        explain: Returns the flat values of those rows on a module. It may raise anything.
        layer: The name of the layer whose values it gives, if it is told one.
        origin: For stored values, the explainer that was found to give them.
    """

    trial: Trial
    module: Any
    inputs: tuple[Any, ...]
    baselines: tuple[Any, ...]
    explain: Callable[[Any], Any]
    layer: str | None = None
    origin: str = ""

    def repairs(self) -> list[Any]:
        search = import_module("shapcheck.networks.repairs").needed_repairs
        return list(search(self.module, self.inputs, self._is_right, self.layer))

    def values(self, module: Any) -> Floats | None:
        """Return the values of the audited outputs, or None if the explainer fails."""
        try:
            return self._audited(np.asarray(self.explain(module), dtype=np.float64), axes=2)
        except Exception:
            return None

    def _is_right(self, module: Any, predicts_the_same: bool) -> bool:
        changes, level = self._changes(module)
        size = np.abs(changes).max()
        # Any explainer is right on a module whose outputs have become constant.
        if size <= 1e-3 * level or (values := self.values(module)) is None:
            return False
        if values.shape[::2] != changes.shape:
            return False
        share = _COARSE if self.trial.tolerance.steps else _ROUNDING
        slack = share * max(size, np.abs(values).max()) + _ROUNDING / 10 * level
        if not (np.abs(values.sum(axis=1) - changes) <= slack).all():
            return False
        if not predicts_the_same:
            return True
        truth = self.trial.truth
        if np.abs(changes - self._true_changes).max() > slack:
            return False
        if truth.unknown or not isinstance(truth.problem.index, NetworkMethod):
            return True
        compared = self.trial.compare("", truth.values, values.reshape(truth.values.shape), ())
        return not compared.wrong.any()

    @cached_property
    def _true_changes(self) -> Floats:
        return self._changes(self.module)[0]

    def _changes(self, module: Any) -> tuple[Floats, float]:
        """Return what the values of each row must add up to, and the size of the outputs."""
        import torch

        with torch.no_grad():
            found = [module(*(t.clone() for t in each)) for each in (self.inputs, self.baselines)]
        rows, others = (self._audited(each.double().numpy(), axes=1) for each in found)
        mean = np.average(others, axis=0, weights=self.trial.case.game.weights)
        return rows - mean, float(max(np.abs(rows).max(), np.abs(others).max()))

    def _audited(self, array: Floats, axes: int) -> Floats:
        """Give the array an axis of outputs after its first `axes`, with only the audited ones."""
        assert isinstance(self.trial.case, UserCase)
        array, output = array.reshape(*array.shape[:axes], -1), self.trial.case.model.output
        return array if output is None or array.shape[-1] == 1 else array[..., [output]]


def _searches(options: AuditOptions, few: Trial, whole: Trial, rows: Ints) -> Iterator[_Search]:
    """Yield the search for the audited explainer, or for each one that gives the same values."""
    case, explainer, view = few.case, few.explainer, few.truth.problem.model.schema.view
    X, background = (view.restore(each) if view else each for each in case.tables)
    if call := options.module_call:
        if is_module(call.explainer.module):
            yield _search_of(call, few, X)
    elif "model" in explainer.arguments:
        if explainer.classes == (kinds.TORCH,):
            module = for_evaluation(case.build())
            inputs, baselines = as_inputs(module, *case.tables)
            yield _Search(few, module, inputs, baselines, partial(_answer, few))
    elif isinstance(given := whole.reply().outcome, Attribution):
        stated = given.values[rows]
        rounding = 0 if options.decimals is None else 10.0**-options.decimals
        slack = _ROUNDING * np.abs(stated).max() + rounding
        for call in _deeplift_calls(options, few, background):
            search = replace(_search_of(call, few, X), origin=call.explainer.name)
            values = search.values(search.module)
            if values is None or values.size != stated.size:
                continue
            if np.abs(values.reshape(stated.shape) - stated).max() <= slack:
                yield search


def _answer(trial: Trial, module: Any) -> Floats:
    return Host(trial.explainer, module).call(trial.request()).attribution().values


def _search_of(call: ModuleCall, trial: Trial, X: Any) -> _Search:
    module, inputs = for_evaluation(call.explainer.module), call.inputs(X)

    def explain(changed: Any) -> Any:
        return call.explain(for_evaluation(changed), inputs)[0]

    return _Search(trial, module, inputs, call.question.baselines, explain, call.path)


def _deeplift_calls(options: AuditOptions, trial: Trial, background: Any) -> Iterator[ModuleCall]:
    """Yield the DeepLIFT explainers of shap and captum, as far as they can be built."""
    tail = None if options.layer is None else options.model
    module = for_evaluation(tail.original if tail else options.model)
    baselines = as_inputs(module, tail.inputs_of(background) if tail else background)[0]
    on = (module, module.get_submodule(tail.path)) if tail else (module,)
    name = "LayerDeepLiftShap" if tail else "DeepLiftShap"
    makers: list[Callable[[], Any]] = [
        lambda: import_module("shap").DeepExplainer(on if tail else module, list(baselines)),
        lambda: getattr(import_module("captum.attr"), name)(*on),
    ]
    for make in makers:
        try:
            found = torch_objects.read(make())
        except Exception:  # The library is not installed, or does not take this module.
            continue
        assert found is not None
        question = Question(
            module=module,
            layer=found.layer,
            is_input=options.layer_input,
            inputs=(),
            baselines=baselines,
            groups=trial.case.game.groups,
        )
        yield ModuleCall(found, question, tail.path if tail else None, tail)


# The words of a cause


def _cause(repairs: list[Any], search: _Search) -> Cause:
    groups: dict[tuple[str, str, str], list[Any]] = {}
    for kind, site in repairs:
        groups.setdefault(_words(kind, site), []).append(site)
    faults = [f"These are the values that {search.origin} gives."] if search.origin else []
    faults += [text.format(at=_places(at, search.module)) for (_, text, _), at in groups.items()]
    steps = [step for _, _, step in groups if step]
    replaced = [site.function or site.owner for kind, site in repairs if kind == "stand-in"]
    if not replaced:
        steps.append("With that, the module predicted the same and the explainer was right.")
    else:
        faults.append("With nn.Tanh in place of what has no rule, the values add up.")
        is_softmax = all("softmax" in name.lower() for name in replaced)
        logits = [*steps, "If the softmax is last, explain the logits.", "Or else use"]
        steps = [*(logits if is_softmax else ["Use"]), _other_method(search.trial)]
    key = " + ".join(dict.fromkeys(key for key, _, _ in groups))
    return replace(
        behaviour.LAYER,
        key=f"{behaviour.LAYER.key}:{key}",
        sentence=" ".join(faults),
        workaround=" ".join(steps),
    )


def _words(kind: str, site: Any) -> tuple[str, str, str]:
    """Return the key of a repair, the fault with a field for its places, and what to do."""
    name = f"`{site.function}`" if site.function else f"nn.{site.owner}"
    what = f"{'The operation' if site.function else 'The layer'} {name} {{at}}"
    is_product = site.function in ("mul", "rmul", "imul", "multiply", "matmul", "bmm", "einsum")
    key = "product" if is_product else name.strip("`")
    own = f"your call of {name}" if site.function else f"the forward of your {name}"
    words = {
        "stand-in": (key, f"{what} has no right rule in the explainer.", ""),
        "rule": (
            key,
            f"{what} has no right rule in the explainer.",
            f"Replace each {name} by its own layer = nn.ReLU(), and set layer.forward to {own}, "
            "which gives it the explainer's rule for activations.",
        ),
        "clone": (
            "shared input",
            f"{what} is explained wrongly unless its input is a tensor of its own.",
            f"Pass {name} a copy of its input, x.clone().",
        ),
        "own layer": (
            "shared",
            f"{what} is used more than once, and the explainer keeps only one use.",
            f"Give each use its own {name}.",
        ),
        "not in place": (
            "in place",
            f"{what} works in place, which breaks the explainer's hooks.",
            f"Let {name} give a new tensor, as x = x + y does for x += y."
            if site.function
            else f"Build {name} with inplace=False.",
        ),
        "wrapped": (
            "explained layer",
            f"{what} loses its rule when it is the layer that is explained.",
            "Wrap that layer in an nn.Sequential, and explain the wrapper.",
        ),
    }
    if kind == "own layer" and site.function:
        fault = f"{what} is called as a function, and the explainer sees only layers."
        return "functional", fault, f"Give each call of {name} its own nn.{site.layer} layer."
    return words[kind]


def _places(sites: list[Any], module: Any) -> str:
    """Say where the sites are in the user's own module, which shapcheck may have wrapped."""
    if sites[0].path == "*":
        return "in some of its many places"
    own, lines = users_module(module), dict[str, list[str]]()
    outer = next(path for path, each in module.named_modules() if each is own)
    paths = [site.path.removeprefix(outer).lstrip(".") for site in sites]
    if not sites[0].function:
        return f"at {listed(map(repr, paths), 6)}"
    for site, path in zip(sites, paths, strict=True):
        place = f"{site.owner}.forward{f' at {path!r}' if path else ''}"
        lines.setdefault(place, []).append(site.line)
    return f"in {listed((f'{place} ({listed(at, 6)})' for place, at in lines.items()), 4)}"


def _other_method(trial: Trial) -> str:
    """Name a method to use instead: integrated gradients, if they exist on these rows."""
    with suppress(ShapcheckError):
        problem = replace(trial.truth.problem, index=AumannShapley())
        if trial.index != problem.index and not Truth.of(problem, _WORK).unknown:
            return "integrated gradients, which need no such rule and add up on these rows."
    return "an explainer that only evaluates the module, such as captum's ShapleyValueSampling."
