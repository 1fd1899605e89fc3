"""A failure as a test that needs only NumPy and the libraries under test."""

from shapcheck.reports.regression.assembly import regression_test

__all__ = ["regression_test"]
