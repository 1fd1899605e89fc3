"""A failure as a test that needs only NumPy and the libraries under test."""

from shapcheck.engine.results import Result
from shapcheck.engine.targets import Target


def regression_test(target: Target, result: Result) -> str:
    return ""
