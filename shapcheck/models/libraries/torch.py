"""A torch module is enumerated like a function, and needs a background.

shapcheck explains the output of `forward` on a copy that is in evaluation mode and on the CPU, so
dropout is off and your module stays as it was. Rows are cast to the module's own type, except for
whole numbers that go to an `nn.Embedding`.

A module is refused if it returns anything but one tensor, if it is random in evaluation mode, or if
it computes in float16 or bfloat16, whose rounding would hide a fault.

Implementation:

torch is imported only once a module has been seen.
"""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UnreadableModel, UsageError, refusals, unknown
from shapcheck.contract.extensions import require
from shapcheck.games import Interventional, Shapley, Work
from shapcheck.games.indices import NetworkMethod
from shapcheck.models.function import Function, GivenRows, black_box, inner_size, outputs_of
from shapcheck.models.library import Library, Method
from shapcheck.models.model import Model
from shapcheck.networks import methods
from shapcheck.tables.containers import as_table, dense, densified, is_frame
from shapcheck.tables.views import Tensors, view_of


@dataclass(frozen=True, eq=False, kw_only=True)
class TorchModule(Function):
    """A black box for Shapley values, whose gradients also give DeepLIFT's and Aumann-Shapley's.

    Attributes:
        positions: Which of the module's outputs this model gives.
        whole: The columns that the module gets as whole numbers, which have no gradient.
    """

    module: Any
    positions: tuple[int, ...]
    whole: Bools

    def solve_interventional(
        self, X: Any, game: Interventional, index: Shapley, work: Work
    ) -> Attribution | None:
        if not isinstance(index, NetworkMethod):
            return None
        if np.ptp(np.vstack([X[:], game.background_rows[:]])[:, self.whole], axis=0).any():
            raise UsageError(
                f"{index.title} need a gradient, and whole numbers such as token ids have none. "
                "Explain the embedding layer, pass pixels as floats, or use Shapley values."
            )
        epsilon = float(np.finfo(self.precision).eps)
        return methods.solve(
            copy_of(self.module), self.positions, self.evaluate, X[:], game, index, work, epsilon
        )

    def one_output(self, output: int) -> Function:
        chosen: dict[str, Any] = vars(super().one_output(output)).copy()
        chosen["positions"] = (self.positions[output],)
        return TorchModule(**chosen)


class Torch(Library):
    """Any `torch.nn.Module`."""

    name = "torch"

    def class_name(self, model: object) -> str:
        return kinds.TORCH

    def predict_method(self, model: Any, given: GivenRows) -> Method:
        return partial(forward, model)

    def read(self, model: Any, given: GivenRows) -> Model:
        module = for_evaluation(model)
        bits = 8 * dtype_of(module).itemsize
        schema = given.schema(kinds.TORCH)
        function = black_box(module, given, schema, partial(forward, module), "forward")
        whole = np.full(schema.width, _are_codes(module, given.samples(schema)[0]))
        if unflattened(module) is not module:
            whole = np.repeat(list(map(bool, module.whole)), [e.size for e in module.view.inputs])
        positions = tuple(range(function.outputs))
        function = TorchModule(**vars(function), module=module, positions=positions, whole=whole)
        if bits > 32:
            return function
        assert function.hidden is not None
        error = _float32_error(module, given.samples(schema))
        hidden = np.maximum(function.hidden, inner_size(error, "float32"))
        return replace(function, precision="float32", hidden=hidden)


LIBRARY = Torch()


def is_module(model: Any) -> bool:
    """Return whether the object is a torch module, without importing torch."""
    return any(each.__module__ == "torch.nn.modules.module" for each in type(model).__mro__)


def flattened(module: Any, view: Tensors) -> Any:
    """Wrap a module of the view's inputs as a module of flat rows. See `unflattened`."""
    from shapcheck.networks.flattened import Flattened

    return Flattened(module, view, looks_up(module))


def unflattened(model: Any) -> Any:
    """Return the user's own module if `flattened` made this one, and else the model itself."""
    return model.original if type(model).__module__ == "shapcheck.networks.flattened" else model


def users_module(model: Any) -> Any:
    """Return the user's own module from inside a flattened one, or from the tail of a layer."""
    wrappers = "shapcheck.networks.flattened", "shapcheck.networks.tails"
    return users_module(model.original) if type(model).__module__ in wrappers else model


def copy_of(module: Any) -> Any:
    """Return a deep copy of the module, in the same mode and on the same device."""
    # torch refuses to copy computed tensors. Pruning keeps one, and shap's hooks a tuple of them.
    computed = {
        id(each): each.detach().clone()
        for layer in module.modules()
        for held in vars(layer).values()
        for each in (held if isinstance(held, tuple) else [held])
        if getattr(each, "grad_fn", None) is not None
    }
    try:
        return copy.deepcopy(module, computed)
    except Exception as error:
        raise UnreadableModel(
            f"This torch module cannot be copied, and shapcheck never runs the original: {error}"
        ) from error


def for_evaluation(module: Any) -> Any:
    """Return a copy on the CPU in evaluation mode: no dropout, and fixed batch statistics."""
    own = copy_of(module).cpu()
    own.eval()
    return own


def is_training(module: Any) -> bool:
    """Return whether any layer of the module is in training mode."""
    return any(layer.training for layer in module.modules())


def differs_from_evaluation(module: Any, rows: Any) -> bool:
    """Return whether the module's mode changes its outputs, as it does with dropout."""
    if not is_training(module):
        return False
    with require("torch", "A torch module").random.fork_rng(devices=[]):
        try:
            found = forward(copy_of(module).cpu(), rows)
        except ValueError:  # Batch normalisation cannot train on one row.
            return True
    return not np.allclose(found, forward(for_evaluation(module), rows), rtol=1e-4, atol=0)


def dtype_of(module: Any) -> Any:
    """Return the floating-point type of the module's parameters, and refuse one of 16 bits."""
    torch = require("torch", "A torch module")
    numbers = (t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point())
    dtype = next((tensor.dtype for tensor in numbers), torch.get_default_dtype())
    if dtype.itemsize < 4:
        raise UnreadableModel(
            f"This torch module computes in {dtype}, whose rounding would hide a fault. Explain "
            "and pass copy.deepcopy(module).float()."
        )
    return dtype


def forward(module: Any, rows: Any) -> Any:
    """Run the module on rows, cast to its own dtype unless an embedding needs integers."""
    torch = require("torch", "A torch module")
    if view := view_of(rows):
        module, rows = flattened(module, view), view.flatten(rows)
    tensor = torch.tensor(np.ascontiguousarray(dense(rows)))
    with torch.no_grad():
        outputs = module(tensor.to(torch.int64 if _are_codes(module, rows) else dtype_of(module)))
    if not isinstance(outputs, torch.Tensor):
        raise UnreadableModel(
            f"This torch module returns a {type(outputs).__name__}. Wrap it in a module that "
            "returns one tensor, of the shape (rows,) or (rows, outputs)."
        )
    return outputs.detach().numpy()


def as_inputs(module: Any, *tables: Any) -> list[tuple[Any, ...]]:
    """Convert X and any background to one tensor for each input, as the module takes them.

    A function in the module's place gets the dtypes of X.
    """
    torch, view = require("torch", "A torch module"), view_of(*tables)
    if all(map(is_frame, tables)) and len({tuple(each.columns) for each in tables}) > 1:
        raise UsageError(
            "The background has other columns than X. Give it the columns of X, in the same order."
        )
    with refusals(kinds.TORCH):
        arrays = [
            view.arrays(view.flatten(t)) if view else [densified(as_table(t))] for t in tables
        ]
        found = [[torch.tensor(np.ascontiguousarray(a)) for a in each] for each in arrays]
    shapes = [tuple(each[0].shape) for each in found]
    if not view and any(len(each) != 2 or each[1] != shapes[0][1] for each in shapes):
        raise UsageError(
            "X and the background need the shape (rows, features), with the same features, and "
            f"have {' and '.join(map(str, shapes))}. For one baseline of zeros, pass 0 * X[:1]."
        )
    layers = [*module.modules()] if is_module(module) else []
    are_codes = [bool(layers) and looks_up(module)] * len(found[0])
    whole = flattened(module, view).whole if view and layers else are_codes
    weights = (each for layer in layers for each in layer.parameters(recurse=False))
    device, like = next(weights, found[0][0]).device, []
    for stays_whole, *same in zip(whole, *found, strict=True):
        floats = [each.dtype for each in same if each.is_floating_point()]
        is_cast = layers and (floats or not stays_whole)
        like.append(dtype_of(module) if is_cast else [*floats, same[0].dtype][0])
    return [tuple(t.to(device, own) for t, own in zip(each, like, strict=True)) for each in found]


def layer_path(layer: Any, module: Any) -> str:
    """Return the name of a layer in the module. The layer may be given by that name."""
    layers = dict(module.named_modules(remove_duplicate=False))
    if isinstance(layer, str) and layer not in layers:
        raise unknown("layer", layer, [path for path in layers if path])
    paths = [layer] if isinstance(layer, str) else [p for p in layers if layers[p] is layer]
    if not paths:
        raise UsageError(
            f"This {type(layer).__name__} is not a layer of the module. Pass one of its layers, as "
            'in layer=model.fc2, or its name, as in layer="fc2".'
        )
    return str(paths[0])


def at_layer(
    module: Any, layer: Any, is_input: bool, X: Any, background: Any, index: str | None
) -> tuple[Any, Any, Any]:
    """Return the module's tail from a layer, and the activations of X and of the background."""
    if not is_module(module) or layer is None or background is None:
        raise UsageError("Values of a layer need a torch module, a background, and layer=.")
    path, own = layer_path(layer, module), for_evaluation(module)
    rows, baselines = as_inputs(own, X, background)
    tail_of = require("shapcheck.networks.tails", "A layer").tail_of
    with refusals(kinds.TORCH):
        tail = tail_of(own, path, is_input, rows, baselines, may_hold=index == "aumann_shapley")
    activations, count = tail.rows.numpy(), len(rows[0])
    return tail, activations[:count], activations[count:]


def looks_up(module: Any) -> bool:
    """Return whether the module has an embedding, which needs whole numbers."""
    nn = require("torch", "A torch module").nn
    return any(isinstance(each, nn.Embedding | nn.EmbeddingBag) for each in module.modules())


def _are_codes(module: Any, rows: Any) -> bool:
    """Whether the rows are whole numbers for an embedding to look up."""
    return looks_up(module) and np.asarray(rows).dtype.kind in "iu"


def _float32_error(module: Any, samples: list[Any]) -> Floats | float:
    """Measure how far outputs lie from those in float64, which tells the size of inner terms."""
    try:
        single, double = (
            np.vstack([outputs_of(partial(forward, each), rows, kinds.TORCH) for rows in samples])
            for each in (module, for_evaluation(module).double())
        )
    except UsageError:  # The module's `forward` casts to float32 itself.
        return 0.0
    # The median ignores a value on a threshold, which can go the other way in float64.
    return np.asarray(4 * np.median(np.abs(single - double), axis=0))
