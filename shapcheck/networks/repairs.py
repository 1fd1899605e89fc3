"""Finds the layers and operations of a user's module that an explainer gets wrong.

Explainers of networks put hooks on the layers that they know, and miss everything else. So a copy
of the module is repaired until the explainer is right on it: an activation that is a function
becomes a layer, a layer that is used twice is copied, and so on. An operation that no repair can
save, such as a product, gives way to a stand-in that is not linear either, since many wrong methods
are right on a linear network.

All repairs are made first. If the explainer is then right, they are undone one by one, and those
that cannot be undone are the answer. So each one was seen to be needed, and together they were seen
to be enough.

This module imports torch, so import it only once a torch module has been seen.
"""

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import nn

from shapcheck.networks.methods import is_activation, missing_rule, name_of, varying

# The kinds of repair, in the order in which they are undone. All but the first keep the outputs.
KINDS = "stand-in", "rule", "clone", "own layer", "not in place", "wrapped"
STAND_IN, RULE, CLONE, OWN_LAYER, NOT_IN_PLACE, WRAPPED = KINDS
# The layers of these functions take the same options, in the same order.
_LAYERS = {
    **{name.lower(): name for name in ("ReLU", "ELU", "SELU", "GELU", "Tanh", "Sigmoid")},
    **{f"max_pool{axes}d": f"MaxPool{axes}d" for axes in (1, 2, 3)},
    "leaky_relu": "LeakyReLU",
    "softplus": "Softplus",
}
# The most groups of repairs that are undone in turn, each with a call of the explainer.
_MOST_GROUPS = 48


@dataclass(frozen=True)
class Site:
    """One of torch's layers, or the calls of a function on one line of a module's `forward`.

    Attributes:
        path: The name of that layer or module, as in `named_modules`.
        owner: Its class.
        function: The name of the function, or "" for a layer.
        line: The file and line of the call, such as "model.py:12".
    """

    path: str
    owner: str
    function: str = ""
    line: str = ""

    @property
    def layer(self) -> str:
        """The class of torch's layer that does the same, or "" if none is known."""
        return _LAYERS.get(self.function, "") if self.function else self.owner


Repair = tuple[str, Site]
Inputs = tuple[Any, ...]


def needed_repairs(
    module: Any, inputs: Inputs, is_right: Callable[[Any, bool], bool], layer: str | None
) -> list[Repair]:
    """Return repairs that make an explainer right, and none of which can be left out.

    Args:
        module: A copy of the user's module in evaluation mode.
        inputs: Some rows for it.
        is_right: Calls the explainer on a module, and is told if that should predict the same.
        layer: The name of the layer whose values the explainer gives, if any.

    Returns:
        An empty list if no repair helps, or if the explainer is right without any.
    """

    @cache
    def passes(repairs: tuple[Repair, ...]) -> bool:
        try:
            repaired = Repaired(module, repairs, inputs)
        except (RuntimeError, TypeError):  # The rest of the module cannot take this change.
            return False
        return is_right(repaired, all(kind != STAND_IN for kind, _ in repairs))

    if any(isinstance(each, torch.jit.ScriptModule) for each in module.modules()):
        return []  # TorchScript shows no operations, and takes no hooks.
    usual = tuple(dict.fromkeys(_possible_repairs(module, inputs, layer)))
    # An explainer that knows a layer by its class does not notice a changed `forward`.
    drastic = tuple((STAND_IN if kind == RULE else kind, site) for kind, site in usual)
    if not usual or passes(()) or not (kept := next(filter(passes, (usual, drastic)), None)):
        return []
    untried: set[Repair] = set()
    for kind, key in product(KINDS, (lambda _: "", lambda s: s.function or s.owner, lambda s: s)):
        groups: dict[object, set[Repair]] = {}
        for each in (each for each in kept if each[0] == kind):
            groups.setdefault(key(each[1]), set()).add(each)
        if len(groups) > _MOST_GROUPS:
            untried = untried.union(*groups.values())
            continue
        for group in groups.values():
            if (fewer := tuple(each for each in kept if each not in group)) and passes(fewer):
                kept = fewer
    # Of very many sites, only their kind of operation is known to be at fault.
    named = ((k, replace(s, path="*", line="") if (k, s) in untried else s) for k, s in kept)
    return list(dict.fromkeys(named))


def _possible_repairs(module: Any, inputs: Inputs, explained: str | None) -> Iterator[Repair]:
    """Run the module, and yield the repairs for each step that is in place or not linear."""
    module, uses = copy.deepcopy(module).requires_grad_(False), Counter[str]()
    needs: dict[Site, set[str]] = {}

    def record(site: Site, function: Any, args: Any, kwargs: Any) -> Any:
        # torch counts the changes that are made to a tensor in place.
        versions = [(each, each._version) for each in varying(args[:1])]
        is_elementwise, found = is_activation(function, args, kwargs), function(*args, **kwargs)
        if varying(found):
            kinds = needs.setdefault(site, set())
            kinds.update(NOT_IN_PLACE for each, was in versions if each._version > was)
            if is_elementwise or missing_rule(function, args, kwargs):
                kinds.update([RULE if is_elementwise else STAND_IN, CLONE])
        return found

    for path, layer in module.named_modules():
        layer.register_forward_pre_hook(lambda *_, path=path: uses.update([path]))
        if isinstance(layer, nn.Embedding):  # Its integer inputs have no gradient to follow.
            layer.register_forward_hook(lambda _, __, output: _followed(output))
    with torch.enable_grad():
        rows = [_followed(each) if each.is_floating_point() else each for each in inputs]
        with _Sites(module, record):
            module(*rows)
    for site, kinds in needs.items():
        if CLONE in kinds and site.layer and (site.function or uses[site.path] > 1):
            kinds.add(OWN_LAYER)
        if kinds and site.path == explained and not site.function:
            kinds.add(WRAPPED)
        if STAND_IN in kinds:
            kinds.discard(RULE)
        yield from ((kind, site) for kind in KINDS if kind in kinds)


def _followed(tensor: Any) -> Any:
    """Return a copy that requires a gradient, and may still be changed in place."""
    return tensor.detach().requires_grad_().clone()


class _Sites(torch.overrides.TorchFunctionMode):
    """Passes each of torch's operations in a module to a handler, together with its site."""

    def __init__(self, module: Any, handler: Callable[[Site, Any, Any, Any], Any]) -> None:
        super().__init__()
        self._paths = {id(layer): path for path, layer in module.named_modules()}
        self._handler = handler

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        frame, line = inspect.currentframe(), ""
        while frame := frame and frame.f_back:
            if not line and frame.f_globals.get("__name__", "").partition(".")[0] != "torch":
                line = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
            owner: Any = frame.f_locals.get("self")
            if (path := self._paths.get(id(owner))) is not None:
                is_layer = type(owner).__module__.startswith("torch.") and not [*owner.children()]
                call = () if is_layer and path else (name_of(function), line)
                site = Site(path, type(owner).__name__, *call)
                return self._handler(site, function, args, kwargs or {})
        return function(*args, **kwargs or {})


class Repaired(nn.Module):
    """A copy of a module with some repairs. `inputs` are some rows, on which it is run once."""

    def __init__(self, module: Any, repairs: Collection[Repair], inputs: Inputs) -> None:
        super().__init__()
        self.module, self.functions, self._patches = copy.deepcopy(module), nn.ModuleList(), {}
        layers = dict(self.module.named_modules(remove_duplicate=False))
        for site in dict.fromkeys(site for _, site in repairs):
            kinds = {kind for kind, where in repairs if where == site}
            patch = self._patches[site] = _Patch(site, kinds, layers[site.path])
            if site.function:
                self.functions.append(patch)
                continue
            for path in (path for path, layer in layers.items() if layer is layers[site.path]):
                parent, _, name = path.rpartition(".")
                setattr(layers[parent], name, patch)
        # The first run makes the patches' layers, which must exist when an explainer sets hooks.
        with torch.no_grad():
            self.eval()(*(each.clone() for each in inputs))

    def get_submodule(self, target: str) -> Any:
        """Find the layer to explain. A patch around it would hide a fault of its own hooks."""
        found = self.module.get_submodule(target)
        is_bare = isinstance(found, _Patch) and not {WRAPPED, STAND_IN} & {*found.kinds}
        return found.layers[0] if is_bare else found

    def forward(self, *inputs: Any) -> Any:
        def handle(site: Site, function: Any, args: Any, kwargs: Any) -> Any:
            if site.function and site in self._patches:
                return self._patches[site].call(function, args, kwargs)
            return function(*args, **kwargs)

        for patch in self._patches.values():
            patch.rows, patch.uses = len(inputs[0]), 0
        with _Sites(self.module, handle):
            return self.module(*inputs)


class _Patch(nn.Module):
    """Does the work of one site, with its repairs.

    Attributes:
        rows: The number of rows in the current call of the whole module.
        uses: How many of its layers that call has used so far.
    """

    def __init__(self, site: Site, kinds: Collection[str], owner: Any) -> None:
        super().__init__()
        self.site, self.kinds, self.layers, self.rows, self.uses = (
            site,
            kinds,
            nn.ModuleList(),
            0,
            0,
        )
        if not site.function:
            # In a tuple, the original layer is hidden from an explainer's hooks.
            self._original = (owner,)
            if NOT_IN_PLACE in kinds:
                owner.inplace = False

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.call(self._original[0], args, kwargs)

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        first, *others = args
        if STAND_IN in self.kinds:
            with torch.no_grad():
                like = function(first.clone(), *others, **kwargs)
            return self._stand_in(like, [*args, *kwargs.values()])
        if CLONE in self.kinds or (NOT_IN_PLACE in self.kinds and self.site.function):
            first = first.clone()
        if RULE in self.kinds:
            # Explainers apply the rescale rule to the inputs and outputs of any nn.ReLU.
            layer = self._next_layer(nn.ReLU)
            layer.forward = lambda x: function(x.clone(), *others, **kwargs)
            return layer(first)
        if not self.site.function:
            return self._next_layer(lambda: copy.deepcopy(function))(first, *others, **kwargs)
        if OWN_LAYER not in self.kinds:
            return function(first, *others, **kwargs)
        options = {name: each for name, each in kwargs.items() if name != "inplace"}
        return self._next_layer(lambda: getattr(nn, self.site.layer)(*others, **options))(first)

    def _next_layer(self, make: Callable[[], Any]) -> Any:
        # A layer that is used twice stays one object unless it is repaired: that can be the fault.
        is_shared = not (self.site.function or {OWN_LAYER, STAND_IN} & {*self.kinds})
        at, self.uses = 0 if is_shared else self.uses, self.uses + 1
        if at == len(self.layers):
            self.layers.append(make().eval())
        return self.layers[at]

    def _stand_in(self, like: Any, operands: list[Any]) -> Any:
        """Return nn.Tanh of a linear map of the operands, in the shape of the true result."""
        if isinstance(like, tuple):
            return type(like)([self._stand_in(each, operands) for each in like])
        if (axis := self._axis_of_rows(like)) is None:
            return like
        shape, total = like.movedim(axis, 0).shape, torch.zeros_like(like).reshape(self.rows, -1)
        for each in operands:
            if (own := self._axis_of_rows(each)) is not None:
                flat = each.movedim(own, 0).reshape(self.rows, -1)
                spread = flat[:, torch.arange(total.shape[1]) % flat.shape[1]]
                total = total + (spread + flat.mean(dim=1, keepdim=True)) / 4
        return self._next_layer(nn.Tanh)(total).reshape(shape).movedim(0, axis).clone()

    def _axis_of_rows(self, item: Any) -> int | None:
        """Guess the axis of a tensor's rows. After a wrong guess, no explainer is right."""
        if not torch.is_tensor(item) or isinstance(item, nn.Parameter):
            return None
        is_data = item.is_floating_point() and self.rows in item.shape
        return item.shape.index(self.rows) if is_data else None
