"""CatBoost's cbm and JSON files."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shapcheck.cli.files.models import soundness
from shapcheck.contract.extras import require


def load(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    catboost = require("catboost", "Loading a CatBoost model")
    form = "cbm" if contents.startswith(b"CBM1") else "json"
    if form == "json":
        text = contents.decode("utf-8-sig")
        _check(json.loads(text))
        contents = text.encode()
    # CatBoost reads JSON only from a file, and the user's may be a pipe.
    with TemporaryDirectory() as folder:
        (copy := Path(folder, "model")).write_bytes(contents)
        model = catboost.CatBoost().load_model(str(copy), form)
        has_classes = len(model.classes_) > 0
        model = catboost.CatBoostClassifier() if has_classes else catboost.CatBoostRegressor()
        model.load_model(str(copy), form)
    return model, []


def first_rounds(model: Any, rounds: int) -> Any:
    soundness.check_rounds(rounds, model.tree_count_)
    model.shrink(ntree_end=rounds)
    return model


def _check(dump: dict[str, Any]) -> None:
    """A split's index counts through the borders and one-hot values of all the features."""
    info = dump["features_info"]
    features = [*info.get("float_features", ()), *info.get("categorical_features", ())]
    soundness.check_sizes(max(each["flat_feature_index"] for each in features) + 1, 1)
    every = [*features, *info.get("ctrs", ())]
    questions = sum(len(each.get("borders") or each.get("values") or ()) for each in every)
    widths = set()
    for at, tree in enumerate(dump.get("oblivious_trees") or dump["trees"]):
        if "leaf_values" in tree:
            splits = tree["splits"] or ()
            widths.add(len(tree["leaf_values"]) / 2 ** len(splits))
        else:
            nodes = [tree]
            for node in nodes:
                nodes += [node["left"], node["right"]] if "split" in node else []
            splits = [node["split"] for node in nodes if "split" in node]
        if len(widths) > 1 or not all(width >= 1 and width % 1 == 0 for width in widths):
            raise ValueError(f"the leaves of tree {at} do not fit its splits")
        if not {"text_features", "embedding_features"} & info.keys():
            soundness.check_indices(at, "split", [s["split_index"] for s in splits], questions)
