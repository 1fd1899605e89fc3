"""Python objects in files: skops, and pickles, which can run code."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

from shapcheck.cli.files.models import xgboost
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require

# What tree models need beyond the types that skops trusts by itself, in the versions we support.
_TRUSTED = re.compile(
    r"collections\.(OrderedDict|defaultdict)|functools\.partial|numpy\.dtype"
    r"|xgboost\.(core\.Booster|sklearn\.XGB\w+)|lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)"
    r"|catboost\.core\.CatBoost(Classifier|Regressor|Ranker)?"
    r"|sklearn\.(tree\._tree\.Tree|utils\.validation\.check_array|_loss\.(loss|link|_loss)\.[A-Z]\w+"
    r"|ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor|binning\._BinMapper))"
    r"|sklearn\.compose\._column_transformer\._RemainderColsList"
    r"|(sklearn\._loss\.)?_loss\.(Cy|__pyx_unpickle_Cy)\w+"
)


def load_pickle(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    xgboost.check_pickled_version(path, contents)
    return require("joblib", "Loading a pickle").load(io.BytesIO(contents)), []


def load_skops(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    skops = require("skops.io", "Loading a skops file")
    needed = skops.get_untrusted_types(data=contents)
    if others := [name for name in needed if not _TRUSTED.fullmatch(name)]:
        raise UsageError(
            f"{path} holds types that no tree model needs, so it is not loaded: "
            f"{', '.join(map(repr, others))}. Save the tree model alone, or call shapcheck.audit "
            "from Python."
        )
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        for name in archive.namelist():
            xgboost.check_pickled_version(path, archive.read(name))
    return skops.loads(contents, trusted=needed), []
