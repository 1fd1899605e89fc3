"""Python objects in files: skops, and pickles, which can run code."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

from shapcheck.cli.files.models import xgboost
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require

# What models need beyond the types that skops trusts by itself, in the versions we support. SciPy's
# distributions are left out, since they run stored text as they load, and so are the search trees
# of nearest neighbours, whose indices are followed without a check.
_TRUSTED = re.compile(
    r"collections\.(OrderedDict|defaultdict)|functools\.partial|numpy\.dtype"
    r"|xgboost\.(core\.Booster|sklearn\.XGB\w+)|lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)"
    r"|catboost\.core\.CatBoost(Classifier|Regressor|Ranker)?"
    r"|sklearn\.(tree\._tree\.Tree|utils\.validation\.check_array|_loss\.(loss|link|_loss)\.[A-Z]\w+"
    r"|ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor|binning\._BinMapper))"
    r"|sklearn\.compose\._column_transformer\._RemainderColsList"
    r"|(sklearn\._loss\.)?_loss\.(Cy|__pyx_unpickle_Cy)\w+"
    # The steps of pipelines.
    r"|sklearn\.compose\._column_transformer\.make_column_selector|numpy\.number|builtins\.object"
    r"|sklearn\.feature_selection\._(univariate_selection|mutual_info)\."
    r"(chi2|(f|r|mutual_info)_(classif|regression))"
    r"|scipy\.interpolate\._bsplines\._?BSpline|scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray"
    # Other estimators.
    r"|sklearn\.(calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)"
    r"|neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer|utils\._bunch\.Bunch"
    r"|gaussian_process\.kernels\.[A-Z]\w+)"
    # What a search keeps of its own settings.
    r"|sklearn\.(model_selection\._split\.\w*(KFold|Split|Out)"
    r"|metrics\.(_scorer\._(Passthrough|Curve)?Scorer|_(ranking|classification|regression)\.[a-z]\w*"
    r"_(score|loss|error|deviance))|utils\._metadata_requests\.(Method)?MetadataRequest)"
)


def load_pickle(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    xgboost.check_pickled_version(path, contents)
    return require("joblib", "Loading a pickle").load(io.BytesIO(contents)), []


def load_skops(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    skops = require("skops.io", "Loading a skops file")
    needed = skops.get_untrusted_types(data=contents)
    if others := [name for name in needed if not _TRUSTED.fullmatch(name)]:
        raise UsageError(
            f"{path} holds types that shapcheck does not trust, so it is not loaded: "
            f"{', '.join(map(repr, others))}. Of a search, save best_estimator_ alone. Or call "
            "shapcheck.audit from Python, or pass a pickle that you trust with --allow-pickle."
        )
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        for name in archive.namelist():
            xgboost.check_pickled_version(path, archive.read(name))
    return skops.loads(contents, trusted=needed), []
