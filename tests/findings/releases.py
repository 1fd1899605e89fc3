"""The releases on which the faults were measured, and what a test then expects.

On measured releases a fault must show, in the stated way, and a fixed one must not. On any others
nothing is known, so the test runs and reports but cannot fail: a release elsewhere breaks nothing.
"""

from functools import cache
from importlib import metadata

import pytest

LIBRARIES = ("shap", "xgboost", "lightgbm", "catboost", "sklearn", "shapiq", "woodelf", "treelite")
MEASURED = [
    dict(zip(LIBRARIES, versions, strict=True))
    for versions in (
        ("0.54.1", "3.4.1", "4.7.0", "1.2.10", "1.10.0", "1.8.0", "0.4.8", "4.8.1"),
        ("0.51.0", "3.2.0", "4.7.0", "1.2.10", "1.9.1", "", "0.4.8", "4.8.1"),
        ("0.46.0", "2.1.1", "4.4.0", "1.2.5", "1.5.0", "", "", ""),
    )
]
NETWORKS = {"shap": "0.51.0", "captum": "0.9.0", "torch": "2.13.0"}
_DISTRIBUTIONS = {
    "sklearn": ["scikit-learn"],
    "woodelf": ["woodelf-explainer"],
    "xgboost": ["xgboost", "xgboost-cpu"],
}


@cache
def installed(library):
    names = _DISTRIBUTIONS.get(library, [library])
    versions = (d.version for name in names for d in metadata.distributions(name=name))
    return next((version.partition("+")[0] for version in versions), None)


def fault(*libraries, raises=AssertionError, only_in=None):
    """Marks a test that fails because of a fault.

    Args:
        libraries: The one that has the fault, and then those that the test depends on.
        raises: How the test fails.
        only_in: The measured releases that have the fault, if not all do.
    """
    if "woodelf" in libraries:  # It reads models through these.
        libraries += ("shap" if "catboost" in libraries else "treelite",)
    found = {library: installed(library) for library in libraries}
    named = ", ".join(f"{library} {version}" for library, version in found.items())
    if not any(found.items() <= releases.items() for releases in [*MEASURED, NETWORKS]):
        return pytest.mark.xfail(strict=False, reason=f"never measured on {named}")
    has_fault = only_in is None or found[libraries[0]] in only_in
    reason = f"a fault with {named}: see docs/findings.md"
    return pytest.mark.xfail(has_fault, raises=raises, strict=True, reason=reason)


def wrong_on(model_library, *explainers, **options):
    """Runs a test with each explainer as `explain`. Each is named after its library."""
    cases = [pytest.param(e, marks=fault(e.__name__, model_library, **options)) for e in explainers]
    return pytest.mark.parametrize("explain", cases)
