"""An audit holds DeepLIFT and integrated gradients to their own definitions, at any width.

shapcheck computes both on a copy of your module, in float64 and in evaluation mode.

DeepLIFT is the rescale rule, applied to torch's operations, so an activation may be a function,
work in place or be used twice. The rule covers elementwise activations, linear layers,
convolutions, average pooling, batch normalisation, sums and changes of shape.

Integrated gradients are compared with an adaptive integral. A sum over finitely many steps misses
that integral, so the verdict depends on the size of the error. Below, V is the total variation of
the integrand along the path. captum's `LayerGradientShap` is held to its own paths, which are
straight in the inputs.

Error - Verdict:
    Usual for 50 steps: PASSED, if it is also at most a quarter of the row's largest value.
    Larger, or shared by 30 rows as a wrong factor is: COULD NOT JUDGE. Take more steps, or pass
        `tolerance`.
    Above V / 50, which no rule with 50 steps explains: FAILED.

Where a method has no single answer, only the base and the sum of each row are judged. Values that
do not add up fail, and the others get COULD NOT JUDGE. Use an explainer of Shapley values there.

Method - Has no single answer for:
    DeepLIFT: Max pooling, softmax, layer normalisation, recurrent layers, a product of two tensors
        that depend on the rows, TorchScript, and any other operation that the rule does not cover.
    Integrated gradients: An output that jumps, as with rounding or a comparison, or a `detach`.

Implementation:

This module has what is particular to a torch module: its explainer objects, and inner layers.

Values of an inner layer are audited as those of the module's tail (`networks.tails`), whose rows
are the layer's activations. The user's explainer still gets the inputs that gave those activations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.adapters import torch_objects
from shapcheck.adapters.interface import BuiltExplainer
from shapcheck.adapters.torch_objects import ModuleExplainer, Question
from shapcheck.audits.options import AuditOptions
from shapcheck.contract.errors import UsageError, refusals
from shapcheck.contract.explainer import Explainer
from shapcheck.models.libraries.torch import (
    as_inputs,
    at_layer,
    copy_of,
    for_evaluation,
    is_module,
    is_training,
    layer_path,
)
from shapcheck.tables.views import view_of

# ShapleyValues walks through every order of the players.
_MOST_PLAYERS = 7
_HELD = (
    "Something goes around the layer, such as a padding mask. As in captum, it keeps the explained "
    "row's values, so the base is not the module's output for the background."
)
_BENT = (
    "LayerGradientShap follows straight paths in the inputs and not in the layer, and is held to "
    "that rule. Its values need not add up to the prediction. Those of LayerIntegratedGradients do."
)


@dataclass(frozen=True, eq=False)
class ModuleCall:
    """An explainer object with all that its call needs, apart from the rows.

    Attributes:
        path: The name of its layer in its module, if it has both.
        tail: If the rows are a layer's activations, the tail that knows their inputs.
    """

    explainer: ModuleExplainer
    question: Question
    path: str | None = None
    tail: Any = None

    def inputs(self, rows: Any) -> tuple[Any, ...]:
        """Convert rows in the user's form to the inputs of the whole module."""
        rows = rows if self.tail is None else self.tail.inputs_of(rows)
        pairs = zip(as_inputs(None, rows)[0], self.question.baselines, strict=True)
        return tuple(each.to(like) for each, like in pairs)

    def explain(self, module: Any, inputs: tuple[Any, ...], **changes: Any) -> tuple[Any, Any]:
        """Return the flat values and the base that the object gives on this module."""
        layer = self.explainer.layer if self.path is None else module.get_submodule(self.path)
        asked = replace(self.question, module=module, layer=layer, inputs=inputs, **changes)
        return self.explainer.explain(asked)


def opened(given: AuditOptions) -> AuditOptions:
    """Return the options with the tail for a layer, and with the calls of a module's explainer."""
    if found := torch_objects.read(given.explainer):
        return _with_object(found, given)
    if given.layer is None and not given.layer_input:
        return given
    explainer = given.explainer
    is_function = callable(explainer) and not isinstance(explainer, Explainer)
    # A declared explainer gets the tail itself, and so cannot hold the inputs of a row.
    index = given.index if is_function or given.values is not None else None
    options = _on_tail(given, given.background, index)
    if not is_function:
        return options
    tail, is_tuple = options.model, isinstance(given.X, tuple)

    def of_activations(rows: Any) -> Any:
        pairs = zip(tail.inputs_of(rows), given.X if is_tuple else [given.X], strict=True)
        parts = [t.to(x.device) if hasattr(x, "new_tensor") else t.numpy() for t, x in pairs]
        return explainer(tuple(parts) if is_tuple else parts[0])

    of_activations.__name__ = getattr(explainer, "__name__", type(explainer).__name__)
    return replace(options, explainer=of_activations)


def _on_tail(given: AuditOptions, background: Any, index: str | None) -> AuditOptions:
    tail, X, background = at_layer(
        given.model, given.layer, given.layer_input, given.X, background, index
    )
    options = replace(given, model=tail, X=X, background=background, explained=tail.title)
    return options.with_notes(_HELD if tail.holds_inputs else "")


def _with_object(found: ModuleExplainer, given: AuditOptions) -> AuditOptions:
    view = view_of(given.X)

    def like_X(parts: Sequence[Any]) -> Any:
        return tuple(parts) if len(parts) > 1 or (view and view.is_tuple) else parts[0]

    background = given.background if found.baselines is None else like_X(found.baselines)
    if background is None:
        raise UsageError(
            f"{found.name} holds no baselines. Pass those that you call it with as the background, "
            "such as torch.zeros_like(X[:1]), which is captum's default."
        )
    inputs, baselines = as_inputs(found.module, given.X, background)
    is_input, path, options = found.is_input or given.layer_input, None, given
    if found.layer is not None:
        path = layer_path(found.layer, found.module) if is_module(found.module) else None
        options = replace(given, layer_input=is_input)
        options = _on_layer_of(found, path, options, inputs, background)
    elif given.layer is not None or given.layer_input:
        raise UsageError(f"This {found.name} explains the module's inputs. Leave out the layer.")
    tail = options.model if found.layer is not None else None
    if tail is None:
        held = like_X([each.cpu().numpy() for each in baselines])
    else:
        held = tail.rows[len(inputs[0]) :].numpy()
    problem = replace(options, background=held).problem()
    if found.name == "captum.ShapleyValues" and problem.n_players > _MOST_PLAYERS:
        raise UsageError(
            f"{found.name} visits every order of the players, which takes too long for more than "
            f"{_MOST_PLAYERS}, and there are {problem.n_players:,}. Pass groups, or use "
            "ShapleyValueSampling."
        )
    question = Question(
        module=found.module,
        layer=found.layer,
        is_input=is_input,
        inputs=inputs,
        baselines=baselines,
        groups=problem.game.groups,
        output=given.output,
    )
    call = ModuleCall(found, question, path, tail)
    built = _as_built(call, held, view_of(options.X), problem.X.shape[1])
    samples = found.options(problem.n_players).get("n_samples")
    called = f"captum takes n_samples in each call, and the audit passed {samples}."
    is_bent = tail is not None and tail.follows_inputs
    options = options.with_notes(called if samples else "", _BENT if is_bent else "")
    return replace(options, explainer=built, module_call=call)


def _on_layer_of(
    found: ModuleExplainer,
    path: str | None,
    given: AuditOptions,
    inputs: tuple[Any, ...],
    background: Any,
) -> AuditOptions:
    """Return the options for the tail from the object's layer, which must be the model's too."""
    if not is_module(given.model):
        raise UsageError(f"This {found.name} explains a layer. Pass its torch module as the model.")
    with refusals(found.name):
        theirs, ours = (_outputs(each, inputs) for each in (found.module, given.model))
    if theirs.shape != ours.shape or np.abs(theirs - ours).max() > 1e-5 * np.abs(ours).max():
        raise UsageError(
            f"This {found.name} explains a function that is not this model. If it was built for "
            "another model, build it again. If it was built on a function of this one, pass a "
            "module that computes that function."
        )
    is_own = any(each is found.layer for each in given.model.modules())
    own = layer_path(found.layer if is_own or path is None else path, given.model)
    if given.layer is not None and layer_path(given.layer, given.model) != own:
        raise UsageError(f"This {found.name} explains the layer {own!r}. Leave out layer.")
    options = _on_tail(replace(given, layer=own), background, None if found.budget else found.index)
    tail = options.model
    tail.follows_inputs = found.name == "captum.LayerGradientShap"
    if found.baselines is None:
        return options
    # The report compares the background that the user passed with the one that the object holds.
    passed = given.background
    passed = None if passed is None else tail.activations(as_inputs(tail, passed)[0]).numpy()
    return replace(options, background=passed)


def _outputs(function: Any, inputs: tuple[Any, ...]) -> Any:
    import torch

    if is_module(function):
        function, inputs = for_evaluation(function), tuple(each.cpu() for each in inputs)
    with torch.no_grad():
        found = function(*(each.clone() for each in inputs))
    return found.reshape(len(found), -1).cpu().numpy()


def _as_built(call: ModuleCall, background: Any, view: Any, width: int) -> BuiltExplainer:
    """Describe the object like any other. Its budget does not grow with the width of a row."""
    found = call.explainer

    def run(
        copier: Callable[[Any], Any], X: Any, interactions: bool, seed: int, coalitions: int | None
    ) -> Any:
        budget = coalitions // width if coalitions else found.budget or 0
        # A call sets hooks on the module, and may leave them there if it raises.
        module = copier(found.module) if is_module(found.module) else found.module
        values, base = call.explain(module, call.inputs(X), seed=seed, budget=budget)
        return view.shaped(values) if view and not call.question.groups else values, base

    calls = {found.call: partial(run, copy_of)}
    if is_module(found.module) and is_training(found.module):
        # If this call passes and the first does not, the report gives it as the fix.
        calls[f"module.eval() and then {found.call}"] = partial(run, lambda m: copy_of(m).eval())
    return BuiltExplainer(
        name=found.name,
        calls=calls,
        background=background,
        function=None if call.tail else lambda rows: _outputs(found.module, call.inputs(rows)),
        index=found.index,
        coalitions=found.budget and found.budget * width,
        takes_groups=True,
    )
