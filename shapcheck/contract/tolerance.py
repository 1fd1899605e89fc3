"""The bound on rounding error."""

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import OracleError
from shapcheck.contract.explainer import Precision

# float64 gets ten bits of room for ill-conditioned but sound methods, such as a least-squares
# solve. That is still half a million times finer than float32.
_UNIT = {"float32": 2.0**-23, "float64": 2.0**-42}


def coarser(*precisions: Precision) -> Precision:
    return "float32" if "float32" in precisions else "float64"


def relative_bound(precision: Precision, *, chain: int, scattered: float) -> float:
    """The error allowed, as a share of the size of the terms that were summed.

    Args:
        chain: The terms that may be added one after another with like signs, so that their errors
            pile up: features, background rows and trees.
        scattered: The terms whose errors mostly cancel: leaves or coalitions.
    """
    return _UNIT[precision] * float(64 + 2 * chain + 8 * np.sqrt(scattered))


def check_reading(model_class: str, ours: Floats, theirs: Floats, bound: Floats) -> None:
    """Raise OracleError unless a model, as shapcheck read it, predicts what its library does."""
    if ours.shape != theirs.shape:
        raise OracleError(
            f"shapcheck read {ours.shape[1]} outputs from this {model_class}, "
            f"which predicts the shape {theirs.shape}. No explainer is at fault."
        )
    for row in np.flatnonzero(~(np.abs(ours - theirs) <= bound).all(axis=1)):
        raise OracleError(
            f"shapcheck's reading of this {model_class} gives {ours[row].tolist()} for "
            f"row {row}, and the library gives {theirs[row].tolist()}. No explainer is at "
            "fault. Please report this with the model and the library's version."
        )
