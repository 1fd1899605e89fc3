"""The bound on rounding error. Users never write a tolerance."""

import numpy as np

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
