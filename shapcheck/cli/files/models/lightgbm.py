"""LightGBM's text files, from version 2.0 on."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.cli.files.models import soundness
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.trees.ensemble import LEAF
from shapcheck.trees.formats.readers.links import check_links

# Old versions write no "end of trees", and go straight on to the importances.
_END = re.compile(r"^(end of trees|feature[ _]importances:)$", re.MULTILINE)
_FLOAT_FIELDS = "threshold", "leaf_value"
_SPLIT_FIELDS = "split_feature", "threshold", "decision_type", "left_child", "right_child"


def load(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    text = contents.decode("utf-8-sig").replace("\r\n", "\n").strip() + "\n"
    end = _END.search(text)
    forest, rest = (text[: end.start()], text[end.start() :]) if end else (text, "")
    header, *trees = map(_fields, forest.split("\nTree="))
    sizes = header.get("tree_sizes", "").split()
    # With no end line, only the count in the header shows that no tree is lost.
    has_every_tree = len(sizes) == len(trees) if sizes else end is not None
    if not has_every_tree or ("\nparameters:\n" in rest and "\nend of parameters\n" not in rest):
        raise UsageError(f"{path} is cut short, or has lost a tree. Save or copy it again.")
    features = int(header["max_feature_idx"]) + 1
    outputs = int(header.get("num_tree_per_iteration", header["num_class"]))
    soundness.check_sizes(features, outputs)
    if len(trees) % outputs or int(header["num_class"]) != outputs:
        raise ValueError(f"its {len(trees):,} trees do not fit its number of classes")
    for at, tree in enumerate(trees):
        _check_tree(at, tree, features)
    # With these byte counts, LightGBM aborts the process on a file whose line ends have changed.
    forest = re.sub(r"(?m)^tree_sizes=.*\n", "", forest, count=1)
    return _booster(forest + "\nend of trees\n" + rest.removeprefix("end of trees\n")), []


def first_rounds(model: Any, rounds: int) -> Any:
    booster = getattr(model, "booster_", model)
    soundness.check_rounds(rounds, booster.current_iteration())
    return _booster(booster.model_to_string(num_iteration=rounds))


def _booster(text: str) -> Any:
    return require("lightgbm", "Loading a LightGBM model").Booster(model_str=text)


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _check_tree(at: int, tree: dict[str, str], features: int) -> None:
    splits = int(tree["num_leaves"]) - 1

    def numbers(field: str, count: int) -> Any:
        found = np.array(
            tree[field].split(), dtype=np.float64 if field in _FLOAT_FIELDS else np.int64
        )
        if len(found) != count:
            raise ValueError(f"tree {at} needs {count:,} of {field}, and has {len(found):,}")
        return found

    numbers("leaf_value", splits + 1)
    if not splits:
        return
    numbers("leaf_count", splits + 1)
    numbers("internal_count", splits)
    feature, threshold, kind, left, right = (numbers(field, splits) for field in _SPLIT_FIELDS)
    children = np.array([left, right])
    soundness.check_indices(at, "node", children[children >= 0], splits)
    # A negative child is a leaf, and the leaves are counted after the splits.
    links = np.vstack([feature, np.where(children < 0, splits + ~children, children)])
    feature, left, right = np.pad(links, ((0, 0), (0, splits + 1)), constant_values=LEAF)
    check_links(feature, left, right, features)
    sets = int(tree.get("num_cat", 0))
    soundness.check_indices(at, "category set", threshold[kind % 2 == 1], sets)
    if sets:
        bounds = numbers("cat_boundaries", sets + 1)
        soundness.check_indices(
            at, "category", bounds, len(numbers("cat_threshold", bounds[-1])) + 1
        )
