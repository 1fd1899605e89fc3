"""An ONNX model can be a `ModelProto`, an `InferenceSession` or a file, and needs a background.

A graph whose output comes straight from one tree ensemble is read as trees, before any
`post_transform`. That needs the `onnx` extra. Any other graph is enumerated through onnxruntime.
Several inputs take the columns in turn, or by name if each takes one column. Several outputs stand
side by side, without a classifier's label.

It is always the export that is explained. An exporter rounds thresholds and leaves to float32, so
on large numbers such as timestamps the export can predict differently from the original model.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.errors import DamagedModel, UnreadableModel, UsageError
from shapcheck.contract.extensions import require
from shapcheck.games import PathDependent, TermSums
from shapcheck.models.formats import check_ensemble, check_sizes, damaged
from shapcheck.models.function import GivenRows
from shapcheck.models.library import Library, Method
from shapcheck.models.model import Model
from shapcheck.models.sums import holds_on_hybrids
from shapcheck.models.trees import Trees, tree_model
from shapcheck.tables.containers import densified, is_frame, numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.shapley.assembly import Rows

_PURPOSE = "An ONNX model"
_AS_EXPORTED = (
    "An ONNX model is judged as exported. An export rounds thresholds and leaves, so it can "
    "predict differently from the model that it was made from."
)

# Running a graph

_DTYPES = {"float": "f4", "double": "f8", "float16": "f2", "string": "O"}


@lru_cache(maxsize=2)
def _session_of(contents: bytes) -> Any:
    runtime = require("onnxruntime", _PURPOSE)
    options = runtime.SessionOptions()
    # An idle pool of threads spins, and errors reach the user as exceptions anyway.
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return runtime.InferenceSession(contents, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors derive from Exception alone.
        raise UnreadableModel(f"onnxruntime cannot run this ONNX model: {error}") from None


def _dtype(tensor: Any) -> Any:
    name = tensor.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype(_DTYPES.get(name, name))


def _widths(session: Any) -> list[int | None]:
    """Return how many columns each input takes, or None where the graph leaves that open."""
    shapes: list[Any] = [each.shape[1:] if each.shape else [None] for each in session.get_inputs()]
    return [
        int(np.prod(shape)) if all(isinstance(size, int) for size in shape) else None
        for shape in shapes
    ]


def _is_classifier(session: Any) -> bool:
    first, *others = session.get_outputs()
    return bool(others) and first.type in ("tensor(int64)", "tensor(string)")


def _explained(session: Any) -> list[str]:
    """Return the names of the outputs that are explained: all but a classifier's label."""
    return [each.name for each in session.get_outputs()[_is_classifier(session) :]]


def _run(session: Any, rows: Any) -> Floats:
    """Predict. Several inputs take the columns in turn, and several outputs stand side by side."""
    feed, start, rows = {}, 0, densified(rows)
    for each, width in zip(session.get_inputs(), _widths(session), strict=True):
        span = slice(start, start := start + (width or rows.shape[1]))
        cells = _cast(rows.iloc[:, span] if is_frame(rows) else rows[:, span], each)
        feed[each.name] = cells.reshape(len(cells), *each.shape[1:]) if width else cells
    # Many exports take one row at a time.
    step = 1 if any(each.shape[:1] == [1] for each in session.get_inputs()) else len(rows)
    found = []
    for at in range(0, len(rows), step):
        batch = {name: cells[at : at + step] for name, cells in feed.items()}
        outputs = (
            [list(row.values()) for row in each] if isinstance(each, list) else each
            for each in session.run(_explained(session), batch)
        )
        found.append(np.hstack([np.reshape(each, (step, -1)) for each in outputs]))
    return np.asarray(np.concatenate(found), dtype=np.float64)


def _cast(cells: Any, tensor: Any) -> Any:
    dtype = _dtype(tensor)
    if dtype.kind == "O":
        return np.asarray(cells, dtype=object)
    cast = numbers(cells).astype(dtype) if dtype.kind == "f" else np.asarray(cells).astype(dtype)
    if dtype.kind != "f" and not np.array_equal(cast, cells):
        raise UsageError(
            f"The input {tensor.name!r} takes {dtype}, and the rows have numbers that this type "
            "cannot hold."
        )
    return cast


# Reading the trees

_OPERATORS = ("TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble")
# In the order of the numbers by which `TreeEnsemble` names them.
_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
_SUM, _AVERAGE, _NO_TRANSFORM = (b"SUM", 1), (b"AVERAGE", 0), (b"NONE", 0)
# Nodes may share a child, and each path is then written out. This limits the growth.
_GROWTH = 64
_FLOAT, _DOUBLE = 1, 11
_NO_COVERS = (
    "An ONNX model needs a background: some rows to compare with. Pass a background, such as "
    "X[:100]. Path-dependent values need the training counts (covers) of the nodes, which ONNX "
    "does not store."
)


@dataclass(frozen=True, eq=False)
class _UncoveredTrees(Trees):
    """Trees whose covers only count leaves, and so define no game."""

    def solve_path_dependent(self, *_: Any, **__: Any) -> None:
        raise UsageError(_NO_COVERS)

    def add_path_dependent_parts(self, sums: TermSums, X: Rows, game: PathDependent) -> bool:
        raise UsageError(_NO_COVERS)

    def mean_by_covers(self, X: Floats, known: Bools) -> Floats:
        raise UsageError(_NO_COVERS)


@dataclass(frozen=True)
class _Split:
    """A node that sends a row to `yes` where its test holds, and else to `no`."""

    feature: int
    mode: str
    values: tuple[float, ...]
    yes: Hashable
    no: Hashable
    nan_is_yes: bool


# The roots, the splits, and what each leaf adds to each output. A node is any key.
_Nodes = tuple[list[Hashable], dict[Hashable, _Split], dict[Hashable, list[tuple[int, float]]]]


def _tree_operator(graph: Any, output: str) -> Any:
    """Return the tree ensemble that turns the graph's input into this output, or None."""
    makers = {name: node for node in graph.node for name in node.output}
    to_array = require("onnx", _PURPOSE).numpy_helper.to_array
    # LightGBM's exporter multiplies the probabilities by 1.
    ones = {each.name for each in graph.initializer if to_array(each).tolist() in (1, [1])}

    def passes_on(node: Any, is_output: bool) -> bool:
        if not is_output or node.op_type == "Identity":
            return bool(node.op_type == "Identity")
        if node.op_type == "Cast":
            return _attributes(node)["to"] in (_FLOAT, _DOUBLE)
        return node.op_type == "ZipMap" or (node.op_type == "Mul" and node.input[1] in ones)

    def source(name: str, is_output: bool) -> str:
        while name in makers and passes_on(makers[name], is_output):
            name = makers.pop(name).input[0]
        return name

    node = makers.get(scores := source(output, True))
    if node is None or node.op_type not in _OPERATORS or node.domain != "ai.onnx.ml":
        return None
    is_direct = source(node.input[0], False) == graph.input[0].name
    return node if is_direct and scores == node.output[-1] else None


def _attributes(node: Any) -> dict[str, Any]:
    onnx, found = require("onnx", _PURPOSE), {}
    for each in node.attribute:
        value = onnx.helper.get_attribute_value(each)
        is_tensor = each.type == each.TENSOR
        name = each.name.removesuffix("_as_tensor")
        found[name] = onnx.numpy_helper.to_array(value).tolist() if is_tensor else value
    return found


def _nodes_by_id(fields: dict[str, Any]) -> _Nodes:
    """Read the older operators, in which a node has the ids of its tree and of itself."""
    roots: dict[int, Hashable] = {}
    splits: dict[Hashable, _Split] = {}
    leaves: dict[Hashable, list[tuple[int, float]]] = {}
    names = ("treeids", "nodeids", "featureids", "modes", "values", "truenodeids", "falsenodeids")
    columns = [fields[f"nodes_{name}"] for name in names]
    tracks = fields.get("nodes_missing_value_tracks_true") or [0] * len(columns[0])
    for tree, node, feature, mode, value, yes, no, nan in zip(*columns, tracks, strict=True):
        roots.setdefault(tree, (tree, node))
        if mode == b"LEAF":
            leaves[tree, node] = []
        else:
            test = mode.decode().removeprefix("BRANCH_")
            splits[tree, node] = _Split(feature, test, (value,), (tree, yes), (tree, no), bool(nan))
    kind = "class" if "class_ids" in fields else "target"
    columns = [fields[f"{kind}_{name}"] for name in ("treeids", "nodeids", "ids", "weights")]
    for tree, node, output, weight in zip(*columns, strict=True):
        leaves.get((tree, node), []).append((output, weight))
    return list(roots.values()), splits, leaves


def _nodes_by_position(fields: dict[str, Any]) -> _Nodes:
    """Read `TreeEnsemble`, which lists its splits and its leaves apart."""
    members, splits = iter(fields.get("membership_values", ())), dict[Hashable, _Split]()
    tracks = fields.get("nodes_missing_value_tracks_true")
    for at, mode in enumerate(_MODES[each] for each in fields["nodes_modes"]):
        values = [] if mode == "MEMBER" else [fields["nodes_splits"][at]]
        while mode == "MEMBER" and not np.isnan(member := next(members, np.nan)):
            values.append(member)
        yes, no = (
            (fields[f"nodes_{side}leafs"][at], fields[f"nodes_{side}nodeids"][at])
            for side in ("true", "false")
        )
        feature, nan = fields["nodes_featureids"][at], bool(tracks and tracks[at])
        splits[0, at] = _Split(feature, mode, tuple(values), yes, no, nan)
    pairs = enumerate(zip(fields["leaf_targetids"], fields["leaf_weights"], strict=True))
    return [(0, at) for at in fields["tree_roots"]], splits, {(1, at): [each] for at, each in pairs}


def _tree(root: Hashable, nodes: _Nodes, width: int, outputs: int) -> Tree:
    """Write out one tree, with every test as `x <= threshold` or as a set of categories."""
    _, splits, leaves = nodes
    order, depths, rows, categories = [root], [0], [], {}
    added: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    seen = set()
    for at, key in enumerate(order):
        seen.add(key)
        if depths[at] >= len(seen) or (key not in splits and key not in leaves):
            raise damaged("has a cycle, or a child that is not among its nodes")
        if at > _GROWTH * len(seen):
            raise UnreadableModel("The nodes of this ONNX model share too many children.")
        if (split := splits.get(key)) is None:
            for output, weight in leaves[key]:
                added[output][at] += weight
            rows.append((LEAF, 0.0, LEAF, LEAF, False))
            continue
        if not 0 <= split.feature < width or split.mode not in _MODES:
            raise damaged(f"has an unknown test, or a feature that is not among its {width:,}")
        threshold = split.values[0] if split.values else 0.0
        if split.mode in ("EQ", "NEQ", "MEMBER"):
            if any(value % 1 for value in split.values):
                raise UnreadableModel("This ONNX model tests for equality with a fraction.")
            categories[at], threshold = frozenset(map(int, split.values)), 0.0
        elif split.mode in ("LT", "GTE"):
            threshold = float(np.nextafter(threshold, -np.inf))
        yes_is_left = split.mode in ("LEQ", "LT", "EQ", "MEMBER")
        # NaN differs from every number, and passes no other test.
        nan_left = (split.nan_is_yes or split.mode == "NEQ") == yes_is_left
        rows.append((split.feature, threshold, len(order), len(order) + 1, nan_left))
        order += [split.yes, split.no] if yes_is_left else [split.no, split.yes]
        depths += [depths[at] + 1] * 2
    first, last = min(added, default=0), max(added, default=0)
    if first < 0 or last >= outputs:
        raise damaged(f"adds to an output that is not among its {outputs:,}")
    value, cover = np.zeros((len(rows), last + 1 - first)), np.ones(len(rows))
    for output, weights in added.items():
        value[list(weights), output - first] = list(weights.values())
    feature, thresholds, left, right, nans = map(np.array, zip(*rows, strict=True))
    for at in np.flatnonzero(feature != LEAF)[::-1].tolist():
        cover[at] = cover[left[at]] + cover[right[at]]
    return Tree(feature, thresholds, left, right, cover, value, nans, first, categories=categories)


def _ensemble(node: Any, width: int, float32: bool) -> tuple[Ensemble, str]:
    """Return the trees of an operator before its `post_transform`, and the name of their sum."""
    fields = _attributes(node)
    if (aggregate := fields.get("aggregate_function", b"SUM")) not in (*_SUM, *_AVERAGE):
        raise UnreadableModel(
            "This ONNX model takes the least or the largest leaf of its trees, and shapcheck "
            "reads only sums and means of trees."
        )
    labels = fields.get("classlabels_int64s") or fields.get("classlabels_strings") or ()
    outputs = len(labels) or fields.get("n_targets", 1)
    check_sizes(width, outputs)
    # A binary classifier may store one score, which is that of its second class.
    is_binary = len(labels) == 2 and len(set(fields["class_ids"])) == 1
    if len(labels) == 2 and not is_binary and fields.get("post_transform") == b"LOGISTIC":
        # CatBoost stores both, and the second score alone gives the second probability.
        pairs = zip(fields["class_weights"], fields["class_ids"], strict=True)
        is_binary, fields["class_weights"] = True, [weight * k for weight, k in pairs]
    if is_binary:
        outputs, fields["class_ids"] = 1, [0] * len(fields["class_ids"])
    nodes = (_nodes_by_position if node.op_type == "TreeEnsemble" else _nodes_by_id)(fields)
    trees = [_tree(root, nodes, width, outputs) for root in nodes[0]]
    if aggregate in _AVERAGE:
        trees = [replace(tree, value=tree.value / len(trees)) for tree in trees]
    base = np.zeros(outputs) + (fields.get("base_values") or [0])[-outputs:]
    output = "predict_proba" if labels else "predict"
    is_transformed = fields.get("post_transform", 0) not in _NO_TRANSFORM
    if is_transformed or (labels and min(fields["class_weights"]) < 0):
        output = "margin"
    elif is_binary:
        trees = [replace(tree, value=tree.value * [-1, 1]) for tree in trees]
        base = base * [-1, 1] + [1, 0]
    ensemble = Ensemble(tuple(trees), width, base, float32=float32)
    check_ensemble(ensemble)
    return ensemble, output


def _without_transform(proto: Any, node: Any) -> bytes:
    """Return the same model without the operator's `post_transform`, so that it gives margins."""
    plain = type(proto)()
    plain.CopyFrom(proto)
    own = next(each for each in plain.graph.node if each.output == node.output)
    for each in [each for each in own.attribute if each.name == "post_transform"]:
        own.attribute.remove(each)
    return bytes(plain.SerializeToString())


def _read_trees(source: Any, proto: Any, session: Any, width: int) -> Trees | None:
    """Read the graph as trees, or return None if it is more than one tree ensemble."""
    (first, *others), (output_name, *more) = session.get_inputs(), _explained(session)
    if others or more or first.type not in ("tensor(float)", "tensor(double)"):
        return None
    if (node := _tree_operator(proto.graph, output_name)) is None:
        return None
    try:
        ensemble, output = _ensemble(node, width, first.type == "tensor(float)")
    except UsageError:
        raise
    except (LookupError, ValueError) as error:
        raise DamagedModel(f"This ONNX model is damaged: {error}. Export it again.") from None
    predict: Callable[[Any], Floats] = partial(_run, session)
    if output == "margin":
        whole, plain = map(
            _session_of, (proto.SerializeToString(), _without_transform(proto, node))
        )

        def predict(rows: Any) -> Floats:
            if whole is not session and not np.allclose(_run(whole, rows), _run(session, rows)):
                raise UsageError(
                    "This session predicts differently from its file, which may have changed since "
                    "it was opened. Open the session again."
                )
            return _run(plain, rows)[:, -ensemble.n_outputs :]

    trees = tree_model(source, ensemble, predict, output=output, precision="float32")
    return _UncoveredTrees(ensemble, precision="float32", origin=trees.origin)


class Onnx(Library):
    """The `ModelProto` of the package onnx, and its files."""

    name = "onnx"
    file_format = "an ONNX model"

    def proto(self, model: Any) -> Any:
        """Return the model's graph, or None if it is not to be had."""
        return model

    def session(self, model: Any) -> Any:
        """Return what runs the model."""
        if not hasattr(model, "graph"):
            raise UnreadableModel(f"A {type(model).__name__} is no model. Pass onnx.load(path).")
        return _session_of(model.SerializeToString())

    def class_name(self, model: object) -> str:
        return f"{self.name}.{type(model).__name__}"

    def read(self, model: Any, given: GivenRows) -> Model:
        # Without a background, the function's own refusal says all that there is to do.
        found = super().read(model, replace(given, background=_either(given.background, given.X)))
        assert found.origin is not None
        return replace(found, origin=replace(found.origin, note=_AS_EXPORTED))

    def read_structure(self, model: Any, given: GivenRows) -> Model | None:
        schema = self.schema(model, given)
        if self.overrides(model) or (proto := self.proto(model)) is None:
            return None
        trees = _read_trees(model, proto, self.session(model), schema.width)
        return trees if trees and holds_on_hybrids(trees, given.samples(schema)) else None

    def columns(self, model: Any, given: GivenRows) -> tuple[Any, int | None]:
        """A graph with one input for each column names its columns by those inputs."""
        widths = _widths(session := self.session(model))
        if len(widths) == 1:
            return None, widths[0]
        if None in widths:
            raise UnreadableModel(
                "This ONNX model has several inputs, and one has no fixed width. Pass a function "
                "that runs it on a table of rows."
            )
        names = [each.name for each in session.get_inputs()] if set(widths) == {1} else None
        return names, sum(filter(None, widths))

    def predict_method(self, model: Any, given: GivenRows) -> Method:
        return partial(_run, self.session(model))

    def probability_method(self, model: Any, given: GivenRows) -> Method | None:
        return self.predict_method(model, given) if _is_classifier(self.session(model)) else None

    def raw_method(self, model: Any, given: GivenRows) -> tuple[str, Method]:
        return "output", self.predict_method(model, given)

    def recognises(self, path: Path, contents: bytes) -> bool:
        """A model starts with the field of its small `ir_version`, and then another known field."""
        return len(contents) > 2 and contents[0] == 8 and contents[2] in b"\x12\x1a\x22\x28\x32\x3a"

    def load(self, path: Path, contents: bytes) -> tuple[Any, list[str]]:
        proto = require("onnx", _PURPOSE).load_model_from_string(contents)
        if any(each.external_data for each in proto.graph.initializer):
            raise UsageError(
                f"{path} keeps its weights in other files, which the command does not open. Save "
                "it as one file: onnx.save(onnx.load(path), new_path)."
            )
        # Damage shows here, in the worker, and not in the user's process.
        width = _widths(session := self.session(proto))[0]
        try:
            _ = width and _read_trees(proto, proto, session, width)
        except DamagedModel:
            raise
        except UnreadableModel:
            pass  # With a background, this model is explained from its predictions.
        return proto, []


def _either(rows: Any, others: Any) -> Any:
    return others if rows is None else rows


class OnnxRuntime(Onnx):
    """An `InferenceSession`, which keeps the bytes or the path that it was opened with."""

    name = "onnxruntime"
    file_format = ""

    def proto(self, model: Any) -> Any:
        onnx = require("onnx", "Reading the trees of an ONNX session")
        if contents := model._model_bytes:
            return onnx.load_model_from_string(contents) if self._is_onnx(contents) else None
        path = Path(model._model_path)
        return (
            onnx.load(path, "protobuf")
            if path.is_file() and self._is_onnx(path.read_bytes())
            else None
        )

    def _is_onnx(self, contents: bytes) -> bool:
        """onnxruntime also opens a format of its own."""
        return super().recognises(Path(), contents)

    def session(self, model: Any) -> Any:
        return model

    def recognises(self, path: Path, contents: bytes) -> bool:
        return False


LIBRARY, RUNTIME = Onnx(), OnnxRuntime()
