"""DeepLIFT and integrated gradients on a user's torch module, without any explainer library.

Where features interact, neither method gives Shapley values, so each needs a truth of its own. Both
explain a row x against one background row b at a time, and the truth is the mean over those pairs.
The module runs in float64, and autograd does the bookkeeping.

- DeepLIFT's rescale rule replaces the slope of each activation by Δoutput / Δinput between b and x.
  It is applied to torch's operations and not to layers, so it does not matter whether an activation
  is a function, works in place or is used twice.
- Aumann-Shapley values integrate the gradient from b to x. The path is cut into cells, and a cell
  is halved while the gradient changes much in it, or does not explain the change of the output.

The values of every pair must add up to f(x) − f(b). If they do not, or if DeepLIFT has no single
rule for an operation, the result says why there is no truth, and no value may be judged by it.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.extensions import require
from shapcheck.games import Interventional, Work
from shapcheck.games.indices import AumannShapley, DeepLift, NetworkMethod

# The most rows, and the most cells, that the module gets in one call.
_BATCH, _BATCH_CELLS = 2**13, 2**19
# The cells that a path starts with, and how often one may be halved.
_CELLS, _HALVINGS = 128, 24
# A cell is halved while its error may exceed this share of the size of its path's values.
_CELL_ERROR = 2.0**-11
# A path that needs more cells than this at one time has a gradient that is not its slope.
_MOST_CELLS = 16 * _CELLS
# Sums in float64 agree to this share of their terms.
_FLOAT64_NOISE = 2.0**-30
# Below this change of an input, shap takes the slope in place of the ratio. captum's is smaller.
_SHAP_CUTOFF = 1e-6
# An error that is estimated, and not bounded, is allowed this many times over.
_HEADROOM = 4
# From this many rows, their mean error may be this share of the values, plus this much noise.
_ROWS_FOR_MEAN, _SHARED_ERROR, _STANDARD_ERRORS = 30, 0.002, 5

# Operations by their names, without the underscores of `__add__` or `relu_`.
_ACTIVATIONS = frozenset(
    {"relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "selu", "celu", "gelu", "silu", "mish"}
    | {"sigmoid", "special_expit", "log_sigmoid", "hardsigmoid", "tanh", "hardtanh", "hardswish"}
    | {"softplus", "softsign", "softshrink", "hardshrink", "tanhshrink", "threshold"}
    | {"clamp", "clip", "clamp_min", "clamp_max", "abs", "exp", "expm1", "log", "log1p", "sqrt"}
    | {"square", "pow", "reciprocal", "sin", "cos", "atan", "asinh", "erf", "maximum"}
)
_LINEAR = frozenset(
    {"add", "radd", "iadd", "sub", "rsub", "isub", "subtract", "neg", "sum", "mean", "cumsum"}
    | {"avg_pool1d", "avg_pool2d", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "pad"}
    | {"avg_pool3d", "adaptive_avg_pool3d", "interpolate", "pixel_shuffle", "pixel_unshuffle"}
    | {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"}
    | {"t", "transpose", "swapaxes", "permute", "movedim", "flip", "roll", "repeat", "tile"}
    | {"expand", "expand_as", "cat", "concat", "concatenate", "stack", "hstack", "column_stack"}
    | {"split", "chunk", "unbind", "narrow", "select", "index_select", "getitem", "get", "copy"}
    | {"clone", "contiguous", "to", "type", "type_as", "double", "cpu", "as_tensor"}
    # A module that is random or uses the statistics of its batch was refused when it was read.
    | {"dropout", "dropout1d", "dropout2d", "alpha_dropout", "feature_alpha_dropout", "batch_norm"}
)
# These are linear if only one operand depends on the rows, and a quotient if that is its first.
_PRODUCTS = frozenset(
    {"mul", "rmul", "imul", "multiply", "linear", "matmul", "rmatmul", "mm", "bmm", "mv", "addmm"}
    | {"einsum", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"}
    | {"conv3d", "conv_transpose3d"}
)
_QUOTIENTS = frozenset({"div", "truediv", "itruediv", "idiv", "divide", "true_divide"})


@dataclass(frozen=True, eq=False)
class Accuracy:
    """How far a right explainer may lie from the truth, for each row and output.

    Attributes:
        own: A bound on the truth's own error, and on rounding that the method magnifies.
        variation: The total variation V of the integrands. A rule with n steps is off by V / n at
            most. It is zero for DeepLIFT.
        usual: The error that a right explainer is likely to stay within. A pass needs this.
        default: For each value, the signed error of captum's default rule. Zero for DeepLIFT.
        of_sum: The same for the sum of a row's values. On an image, the sum's error is many times
            that of any one value, so its allowance would let wrong values pass.
    """

    own: Floats
    variation: Floats
    usual: Floats
    default: Floats
    of_sum: "Accuracy | None" = None

    def __getitem__(self, at: Any) -> "Accuracy":
        arrays = self.own[at], self.variation[at], self.usual[at], self.default[at]
        return Accuracy(*arrays, self.of_sum and self.of_sum[at])

    def is_systematic(self, true: Floats, actual: Floats) -> bool:
        """Return whether the rows share an error, which the kinks of their paths do not explain.

        The error of a rule changes its sign from row to row. So a mean over many rows shows a
        wrong factor, or a shift of one feature, that is far smaller than one row's allowance.
        """
        if len(true) < _ROWS_FOR_MEAN:
            return False
        size = np.abs(true).max(axis=1, keepdims=True)

        def shares(errors: Floats) -> Floats:
            along = (errors * true).sum(axis=1, keepdims=True)
            factor = along / (true**2).sum(axis=1, keepdims=True)
            both = np.concatenate([errors / size, factor], axis=1)
            return np.where(np.isfinite(both), both, 0)

        with np.errstate(all="ignore"):
            found, default = shares(actual - true), shares(self.default)
        noise = _STANDARD_ERRORS * found.std(axis=0) / np.sqrt(len(true))
        # Rows that are alike have the same kinks, and then a right rule has a shared error too.
        allowed = _SHARED_ERROR + noise + np.abs(default.mean(axis=0))
        return bool((np.abs(found.mean(axis=0)) > allowed).any())


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Attribution):
    """A method's values, with their accuracy or else the reason why they are not known.

    If `unknown` is set, only the base and the sum of each row are true.
    """

    accuracy: Accuracy | None = None
    unknown: str | None = None


class _NoTruth(Exception):
    """The method has no single answer on this module. The message says why, and what to do."""


def solve(
    module: Any,
    outputs: Sequence[int],
    predict: Callable[[Floats], Floats],
    X: Floats,
    game: Interventional,
    index: NetworkMethod,
    work: Work,
    epsilon: float,
) -> Solution:
    """Compute the method's values for each row of X.

    Args:
        module: A copy of the user's module in evaluation mode, which this function may change.
        outputs: The positions of the outputs to explain.
        predict: Gives those outputs in the module's own precision.
        epsilon: The machine epsilon of that precision.
    """
    background = np.asarray(game.background_rows[:])
    weights = np.ones(len(background)) if game.weights is None else game.weights
    pairs = _Pairs(
        X, background, weights / weights.sum(), game.players(X.shape[1]), len(outputs), work
    )
    predicted, base = predict(X), pairs.weights @ predict(background)
    bases = np.tile(base, (len(X), 1))
    count = game.player_count(X.shape[1])
    # The tail of an inner layer can have rules of its own. See `networks.tails`.
    tail = tail_in(module)
    bent = tail if tail and tail.follows_inputs else None
    held = tail if tail and tail.holds_inputs else None
    try:
        if held:
            bases = np.stack([pairs.weights @ held.held_outputs(x, background) for x in X])
            bases = bases[:, outputs]
        network = _Network(module, held)
        method: Any = _rescale_rule if isinstance(index, DeepLift) else _integrated_gradients
        method = partial(_along_inputs, bent.between) if bent else method
        found = [method(network, output, pairs, epsilon) for output in outputs]
        values, own, variation, usual, default = (
            np.stack(each, axis=-1) for each in zip(*found, strict=True)
        )
        # Such values need not add up, so the base of a row is what they leave of its prediction.
        bases = predicted - values.sum(axis=1) if bent else bases
        # The module's own rounding on this row is measured, and an explainer has as much.
        rounding = np.abs(values.sum(axis=1) + bases - predicted)
        size = np.abs(values).sum(axis=1) + np.abs(predicted) + np.abs(predict(background)).max(0)
        if not (rounding <= 2.0**-8 * size).all():
            raise _NoTruth(f"the module gives other outputs in float64. {_USE_SHAPLEY}")
    # A tail raises Unsupported for rows that the search for a cause has made up.
    except (_NoTruth, Unsupported) as reason:
        return Solution(only_totals(predicted - bases, count), bases, unknown=str(reason))
    extra = _HEADROOM * rounding
    each, whole = (
        Accuracy(own[:, at] + extra, variation[:, at], usual[:, at] + extra, default)
        for at in (0, 1)
    )
    return Solution(values, bases, accuracy=replace(each, of_sum=whole))


def tail_in(module: Any) -> Any:
    """Return the `tails.Tail` that a module is or wraps, or None."""
    tails = (m for m in module.modules() if type(m).__module__ == "shapcheck.networks.tails")
    return next(tails, None)


def only_totals(totals: Floats, players: int) -> Floats:
    """Make values of which only the sum is true. The first player has all of it."""
    values = np.zeros((len(totals), players, *totals.shape[1:]))
    values[:, 0] = totals
    return values


def _largest(bounds: Floats) -> Floats:
    """Reduce the columns of `by_player` to a bound for any value, and one for the sum too."""
    return np.column_stack([bounds[:, :-1].max(axis=1), bounds.max(axis=1)])


_USE_SHAPLEY = (
    'To have each value judged, use an explainer of Shapley values, such as "shap.permutation".'
)


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Every row of X with every background row.

    Attributes:
        weights: The weight of each background row. They add up to 1.
        players: The player of each column. A group gets the sum of its columns' values.
        passes: How often the pairs are gone through, which is once for each output.
    """

    X: Floats
    background: Floats
    weights: Floats
    players: Ints
    passes: int
    work: Work
    started: float = field(default_factory=time.perf_counter)

    @property
    def batch(self) -> int:
        """The rows that the module gets in one call."""
        return min(_BATCH, _BATCH_CELLS // self.X.shape[1])

    def batches(self, size: int) -> Iterator[tuple[Ints, Floats, Floats, Floats]]:
        """Yield the pairs' positions in X, their weights, their rows and their background rows."""
        total = len(self.X) * len(self.background)
        for part in slices(total, size):
            if part.start and (spent := time.perf_counter() - self.started) > self.work.seconds:
                # Twice the estimate leaves room for a slower run.
                needed = int(2 * self.passes * spent * total / part.start) + 1
                raise _NoTruth(
                    f"computing the true ones took more than time_limit={self.work.seconds:g} "
                    f"seconds. Pass time_limit={needed}, or sample= to judge only some random rows."
                )
            rows, others = np.divmod(np.arange(*part.indices(total)), len(self.background))
            yield rows, self.weights[others], self.X[rows], self.background[others]
            if self.work.progress:
                self.work.progress(min(part.stop, total), total)

    def by_player(self, values: Floats) -> Floats:
        """Add up the columns of each player, and append the sum of all as a last column."""
        if not np.array_equal(self.players, np.arange(values.shape[1])):
            order = np.argsort(self.players, kind="stable")
            starts = np.flatnonzero(np.diff(self.players[order], prepend=-1))
            values = np.add.reduceat(values[:, order], starts, axis=1)
        return np.column_stack([values, values.sum(axis=1)])

    def zeros(self, count: int) -> Floats:
        """Return `count` accumulators, each with the columns of `by_player` for each row of X."""
        return np.zeros((count, len(self.X), self.players.max() + 2))


# Running the module

_Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


def _torch() -> Any:
    return require("torch", "A torch module")


@cache
def _float64_mode() -> Any:
    """Return a torch mode that widens every operation to float64, and passes it to a handler."""
    torch = _torch()

    def widened(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(widened, item))
        if isinstance(item, torch.Tensor) and item.dtype == torch.float32:
            return item.double()
        return torch.float64 if item is torch.float32 else item

    def intercept(mode: Any, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        function = torch.Tensor.double if function is torch.Tensor.float else function
        options = {name: widened(each) for name, each in (kwargs or {}).items()}
        return widened(mode.handler(function, widened(args), options))

    return type("Float64", (torch.overrides.TorchFunctionMode,), {"__torch_function__": intercept})


class _Network:
    """The module in float64, even if its `forward` casts to float32.

    Its weights are frozen, so a tensor requires a gradient exactly if it depends on the rows.

    Attributes:
        held: The module's tail, if that must be told the explained row of each point.
    """

    def __init__(self, module: Any, held: Any = None) -> None:
        for weight in module.parameters():
            weight.detach_()
        self._module, self.held = module.double(), held

    def run(
        self,
        rows: Floats,
        output: int,
        handler: _Handler = lambda f, args, kwargs: f(*args, **kwargs),
    ) -> tuple[Floats, Callable[[], Floats]]:
        """Return one output for the rows, and a function that computes its gradient."""
        torch, mode = _torch(), _float64_mode()()
        mode.handler = handler
        with torch.inference_mode(False), torch.enable_grad():
            inputs = torch.tensor(rows, requires_grad=True)
            # The module gets a copy, since its first operation may work in place.
            copied = inputs.clone()
            try:
                with mode:
                    found = self._module(copied)
            except (RuntimeError, TypeError) as error:
                raise _NoTruth(
                    f"the module does not run on float64 rows with gradients ({error}). "
                    f"{_USE_SHAPLEY}"
                ) from None
            found = found.reshape(len(rows), -1)[:, output]

        def gradient() -> Floats:
            if not found.requires_grad:
                return np.zeros(rows.shape)
            try:
                (slopes,) = torch.autograd.grad(found, inputs, torch.ones_like(found))
            except RuntimeError as error:
                raise _NoTruth(f"the module has no gradient ({error}). {_USE_SHAPLEY}") from None
            return np.asarray(slopes.numpy())

        return found.detach().numpy(), gradient


# DeepLIFT


def _rescale_rule(
    network: _Network, output: int, pairs: _Pairs, epsilon: float
) -> tuple[Floats, ...]:
    """Return the DeepLIFT values of one output, and the arrays of their `Accuracy`.

    An explainer divides two rounded differences, which magnifies its rounding wherever a unit has
    nearly the same input for x and b. A second pass shifts each ratio by as much as rounding can,
    and so measures what that does to the values.
    """
    means, errors = pairs.zeros(2)
    for rows, weights, x, b in pairs.batches(pairs.batch // 4):
        rule = _Rescale(epsilon)
        start, _ = network.run(b, output, rule.record)
        end, multipliers = network.run(x, output, rule.replay(is_shifted=False))
        values = pairs.by_player(multipliers() * (x - b))
        size = np.abs(values).sum(axis=1)
        noise = _FLOAT64_NOISE * (size + np.abs(start) + np.abs(end) + np.abs(end).mean())
        if not (np.abs(values[:, -1] - (end - start)) <= noise).all():
            raise _without_rule(rule.hidden or "code that torch does not show, such as TorchScript")
        _, shifted = network.run(x, output, rule.replay(is_shifted=True))
        error = np.abs(pairs.by_player(shifted() * (x - b)) - values) + epsilon * size[:, None]
        np.add.at(means, rows, weights[:, None] * values)
        np.add.at(errors, rows, weights[:, None] * error)
    own = _HEADROOM * errors.max(axis=1, keepdims=True).repeat(2, axis=1)
    return means[:, :-1], own, np.zeros_like(own), own, np.zeros_like(means[:, :-1])


def _without_rule(operation: str) -> _NoTruth:
    logits = " If that is its last layer, explain the logits." if "softmax" in operation else ""
    return _NoTruth(
        f"the module uses {operation}, for which shapcheck knows no single agreed rule of "
        f"DeepLIFT.{logits} To have each value judged, use integrated gradients, which need no "
        "such rule, or an explainer of Shapley values."
    )


class _Rescale:
    """Applies the rescale rule: `record` handles a run on b, and `replay` the same run on x.

    Attributes:
        hidden: The first operation that reads the rows and passes no gradient on. It does no harm
            in an assertion, so it is blamed only if the values do not add up.
    """

    def __init__(self, epsilon: float) -> None:
        self._epsilon, self.hidden = epsilon, ""
        # For each activation in turn: its function, and its inputs, outputs and slopes for b.
        self._recorded: list[tuple[Any, Any, Any, Any]] = []

    def record(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, operands = name_of(function), varying((args, tuple(kwargs.values())))
        if is_activation(function, args, kwargs):
            self._recorded.append((function, *_activation(function, args, kwargs)[:3]))
            return function(*args, **kwargs)
        found = function(*args, **kwargs)
        if not varying(found):
            is_data = isinstance(found, _torch().Tensor) and not name.endswith(("like", "zeros"))
            if operands and is_data and not self.hidden:
                self.hidden = f"the operation `{name}`"
        elif operation := missing_rule(function, args, kwargs):
            raise _without_rule(operation)
        return found

    def replay(self, *, is_shifted: bool) -> _Handler:
        """Return a handler under which the gradient of each activation is its ratio."""
        torch, recorded = _torch(), iter(self._recorded)
        random = torch.Generator().manual_seed(0)

        def handle(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if not is_activation(function, args, kwargs):
                return function(*args, **kwargs)
            z, y, slope, is_in_place = _activation(function, args, kwargs)
            same, z0, y0, slope0 = next(recorded, (None, z, y, slope))
            if same != function or z0.shape != z.shape:
                raise _without_rule("a branch that depends on the rows")
            change, size = z - z0, z.abs() + z0.abs()
            is_tiny = change.abs() <= _FLOAT64_NOISE * size
            ratio = torch.where(is_tiny, slope, (y - y0) / change)
            if is_shifted:
                bend = (slope - ratio).abs() + (slope0 - ratio).abs()
                # An input is rounded like the sum that gave it, whose terms may cancel.
                terms = size + size.median()
                rounding = self._epsilon * (y.abs() + y0.abs() + bend * terms)
                shift = rounding / torch.maximum(change.abs(), self._epsilon * terms)
                shift += bend * (change.abs() < 2 * _SHAP_CUTOFF)
                signs = 2 * torch.randint(2, z.shape, generator=random) - 1
                ratio = ratio + signs * torch.where(change == 0, 0, shift.nan_to_num(0, 0))
            # This has the value y and the gradient `ratio`.
            found = y + ratio * (args[0] - z)
            return args[0].copy_(found) if is_in_place else found

        return handle


def missing_rule(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Describe a call that is not linear in the rows, or return "" for one that is."""
    name, operands = name_of(function), varying((args, tuple(kwargs.values())))
    if name in _PRODUCTS and len(operands) > 1:
        return f"a product of two tensors that depend on the rows (`{name}`)"
    if name in _QUOTIENTS and (varying(args[1:]) or varying(tuple(kwargs.values()))):
        return f"a division by a tensor that depends on the rows (`{name}`)"
    is_linear = not operands or name in _LINEAR | _PRODUCTS | _QUOTIENTS
    return "" if is_linear else f"the operation `{name}`"


def name_of(function: Any) -> str:
    """Return the name of an operation, without the underscores of `__add__` or `relu_`."""
    return str(getattr(function, "__name__", function)).strip("_")


def varying(item: Any) -> list[Any]:
    """List the tensors in nested arguments or results that depend on the rows."""
    if isinstance(item, list | tuple):
        return [tensor for each in item for tensor in varying(each)]
    return [item] if isinstance(item, _torch().Tensor) and item.requires_grad else []


def is_activation(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Return whether the call applies a function of one number to each entry of a tensor."""
    others = args[1:], tuple(kwargs.values())
    return name_of(function) in _ACTIVATIONS and bool(varying(args[:1])) and not varying(others)


def _activation(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any, Any, bool]:
    """Run an activation on a copy. Return its inputs, outputs and slopes, and if it is in place."""
    torch = _torch()
    with torch.enable_grad():
        inputs = args[0].detach().clone().requires_grad_()
        given = inputs.clone()
        outputs = function(given, *args[1:], **kwargs)
        if outputs.shape != inputs.shape:
            raise _without_rule(f"the operation `{name_of(function)}` with broadcasting")
        (slopes,) = torch.autograd.grad(outputs.sum(), inputs)
    return inputs.detach(), outputs.detach(), slopes, outputs is given


# Integrated gradients


@dataclass(frozen=True, eq=False)
class _Points:
    """Points on the paths of a batch of pairs.

    Attributes:
        path: The pair that each point belongs to.
        time: Where it lies, from 0 at b to 1 at x.
        output: The module's output there.
        slopes: The integrand ∂_i f · (x_i − b_i) of each player, and last the sum of those.
    """

    path: Ints
    time: Floats
    output: Floats
    slopes: Floats

    def __getitem__(self, at: Any) -> "_Points":
        return _Points(self.path[at], self.time[at], self.output[at], self.slopes[at])

    def joined(self, other: "_Points") -> "_Points":
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Points(*map(np.concatenate, both))


@dataclass(frozen=True, eq=False)
class _Paths:
    """The straight paths from the rows `b` to the rows `x`."""

    network: _Network
    output: int
    pairs: _Pairs
    x: Floats
    b: Floats

    def at(self, path: Ints, times: Floats) -> _Points:
        """Evaluate the module at one time on each of these paths."""
        outputs, slopes = [], []
        for part in slices(len(path), self.pairs.batch):
            start, way = self.b[path[part]], (self.x - self.b)[path[part]]
            if held := self.network.held:
                held.carriers = tuple(each[path[part]] for each in held.inputs_of(self.x))
            found, gradient = self.network.run(start + times[part, None] * way, self.output)
            outputs.append(found)
            slopes.append(self.pairs.by_player(gradient() * way))
        points = _Points(path, times, np.concatenate(outputs), np.concatenate(slopes))
        if not (np.isfinite(points.slopes).all() and np.isfinite(points.output).all()):
            raise _NoTruth(f"the module's gradient is not finite on some path. {_USE_SHAPLEY}")
        return points

    def on_grid(self, times: Floats) -> _Points:
        """Evaluate the module at the same times on every path."""
        return self.at(np.arange(len(self.x)).repeat(len(times)), np.tile(times, len(self.x)))


def _integrated_gradients(
    network: _Network, output: int, pairs: _Pairs, epsilon: float
) -> tuple[Floats, ...]:
    """Return the Aumann-Shapley values of one output, and the arrays of their `Accuracy`.

    V / n bounds the error of n steps, but the errors at different kinks mostly cancel. So the usual
    error is the larger of two estimates: the measured error of captum's default, a Gauss rule, and
    a few standard deviations of the error of a rule whose steps fall anywhere among the kinks.
    """
    steps = AumannShapley.least_steps
    assert steps is not None
    nodes, gauss_weights = np.polynomial.legendre.leggauss(steps)
    means, errors, variations, squares, gauss = sums = pairs.zeros(5)
    for rows, weights, x, b in pairs.batches(pairs.batch // (_CELLS + 1)):
        paths = _Paths(network, output, pairs, x, b)
        slopes = paths.on_grid((nodes + 1) / 2).slopes.reshape(len(x), steps, -1)
        found = *_integrals(paths), gauss_weights / 2 @ slopes
        for total, each, power in zip(sums, found, (1, 1, 1, 2, 1), strict=True):
            np.add.at(total, rows, weights[:, None] ** power * each)
    # A kink falls anywhere in its step, and the widest step of a Gauss rule is π / 2n.
    deviation = np.sqrt(squares / 12) * np.pi / (2 * steps)
    usual = np.maximum(1.25 * np.abs(gauss - means), _HEADROOM * deviation)
    # The check of a sum allows each bound twice, once for each of its two sides.
    for each in (errors, variations, usual):
        each[:, -1] /= 2
    return means[:, :-1], *map(_largest, (errors, variations, usual)), (gauss - means)[:, :-1]


def _along_inputs(
    between: Callable[[Floats, Floats, Floats], Floats],
    network: _Network,
    output: int,
    pairs: _Pairs,
    epsilon: float,
) -> tuple[Floats, ...]:
    """Return the values of captum's LayerGradientShap, and the arrays of their `Accuracy`.

    It multiplies the change of the activations by their mean gradient on a path that is straight in
    the inputs. The output's gain says nothing about that mean, so a midpoint rule computes it.
    """
    steps = 4 * _CELLS
    means, variations = pairs.zeros(2)
    for rows, weights, x, b in pairs.batches(pairs.batch // steps):
        times = np.tile((np.arange(steps) + 0.5) / steps, len(x))
        x, b = x.repeat(steps, axis=0), b.repeat(steps, axis=0)
        gradient = network.run(between(b, x, times), output)[1]
        slopes = pairs.by_player(gradient() * (x - b)).reshape(len(rows), steps, -1)
        np.add.at(means, rows, weights[:, None] * slopes.mean(axis=1))
        np.add.at(variations, rows, weights[:, None] * np.abs(np.diff(slopes, axis=1)).sum(axis=1))
    variation = _largest(variations)
    own = variation / steps + _HEADROOM * epsilon * np.abs(means).sum(axis=1, keepdims=True)
    return means[:, :-1], own, variation, own, np.zeros_like(means[:, :-1])


def _integrals(paths: _Paths) -> Floats:
    """Integrate each slope along each path.

    Returns:
        Four arrays with a row for each path: the integrals, a bound on their errors, and the sums
        of the absolute and of the squared changes of the slopes from cell to cell.
    """
    grid, count = paths.on_grid(np.linspace(0, 1, _CELLS + 1)), len(paths.x)
    left, right = grid[grid.time < 1], grid[grid.time > 0]
    outputs = grid.output.reshape(count, -1)
    size = np.abs(grid.slopes).reshape(count, _CELLS + 1, -1).mean(axis=1).max(axis=1)
    noise = _FLOAT64_NOISE * (np.abs(outputs).max(axis=1) + np.abs(outputs).mean())
    allowed = _CELL_ERROR * np.maximum(size, np.ptp(outputs, axis=1)) + noise
    sums, missed = np.zeros((4, count, grid.slopes.shape[1])), np.zeros(count)
    for _ in range(_HALVINGS):
        width, change = right.time - left.time, right.slopes - left.slopes
        # The output's gain tells where a kink lies in its cell, which makes one kink exact.
        gain = right.output - left.output - width * left.slopes[:, -1]
        with np.errstate(all="ignore"):
            beyond = np.nan_to_num(gain / (width * change[:, -1]), nan=0.5).clip(0, 1)
        unexplained = gain - beyond * width * change[:, -1]
        # This holds if a slope stays between its two ends. A peak leaves its gain unexplained.
        error = (width * np.maximum(beyond, 1 - beyond))[:, None] * np.abs(change)
        error += np.abs(unexplained)[:, None]
        is_open = error.max(axis=1) > allowed[left.path]
        integral = width[:, None] * (left.slopes + beyond[:, None] * change)
        in_path = ((left.path == np.arange(count)[:, None]) & ~is_open).astype(np.float64)
        for total, each in zip(sums, (integral, error, np.abs(change), change**2), strict=True):
            total += in_path @ each
        missed += in_path @ unexplained
        if not is_open.any() or np.bincount(left.path[is_open]).max() > _MOST_CELLS:
            break
        left, right = left[is_open], right[is_open]
        middle = paths.at(left.path, (left.time + right.time) / 2)
        left, right = left.joined(middle), middle.joined(right)
    if is_open.any() or (np.abs(missed) > _CELLS / 8 * allowed).any():
        raise _NoTruth(
            "the module's gradient does not add up to the change of its output, as happens with "
            "rounding, a comparison or `detach`. Integrated gradients are then not defined. "
            f"{_USE_SHAPLEY}"
        )
    # What is left of the gain is within the bound. Sharing it out makes the values add up.
    parts = np.abs(sums[0, :, :-1]) + np.finfo(np.float64).tiny
    sums[0, :, :-1] += missed[:, None] * (parts / parts.sum(axis=1, keepdims=True))
    sums[0, :, -1] += missed
    return sums
