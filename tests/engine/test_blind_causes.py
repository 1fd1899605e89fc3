"""Causes that were once named wrongly for explainers of the blind set."""

import pytest

import shapcheck
from fixtures.blind import WRONG


@pytest.mark.parametrize(
    ("name", "scenario", "cause"),
    [
        ("logit_clips_early", "link", "The values are all zero."),
        ("rows_sorted_by_label", "dataframes", None),
    ],
)
def test_a_cause_that_fits_by_chance_is_not_named(name, scenario, cause):
    if scenario == "dataframes":
        pytest.importorskip("pandas")
    (result,) = shapcheck.check(WRONG[name], select=[scenario, "values"], cases_dir=None).failures
    assert result.failure.cause == cause
