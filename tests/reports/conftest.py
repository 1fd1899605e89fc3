from dataclasses import replace

import numpy as np
import pytest

import shapcheck
from shapcheck.engine.results import Result
from shapcheck.reports.report import CheckReport
from shapcheck.reports.run import Run

HOSTILE = (
    '</pre></code></details><marquee id="x">\'"><img src=x> `` \\| a|b\n\n```\n# [a](b) @you\n'
)


@pytest.fixture(scope="session")
def failure():
    """That of a real run, on a model of two features."""
    zeros = shapcheck.explainer(game="interventional", name="zeros")(lambda X: np.zeros(X.shape))
    report = shapcheck.check(zeros, select=["and", "values"], profile="quick", cases_dir=None)
    return report.failures[0].failure


@pytest.fixture
def item(failure):
    """Makes a result. `changes` are to its failure."""

    def make(status, scenario="and", explainer="mine", check="base", reason="", **changes):
        found = replace(failure, **changes) if status in ("failed", "known") else None
        return Result(explainer, "callable", scenario, check, status, reason, failure=found)

    return make


@pytest.fixture
def report_of():
    def make(*results, notes=(), seed=0, **versions):
        return CheckReport(Run("default", seed, versions, notes, results))

    return make


@pytest.fixture
def hostile(item, report_of, failure):
    """A report in which every text tries to break out."""
    fault = replace(failure.fault, message=HOSTILE, detail=HOSTILE)
    texts = dict.fromkeys(("cause", "boundary", "command", "test", "reason"), HOSTILE)
    return report_of(
        item("failed", HOSTILE, HOSTILE, HOSTILE, fault=fault, **texts),
        item("failed", HOSTILE, HOSTILE, **texts),
        item("known", **texts),
        item("error", "or", reason=HOSTILE),
        item("refused", explainer=f"only {HOSTILE}", reason=HOSTILE),
        notes=(HOSTILE,),
        shap=HOSTILE,
    )


@pytest.fixture
def large(item, report_of):
    """20,000 results, with 1,000 failures that share no cause."""
    return report_of(
        *(
            item(
                "passed" if n % 20 else "failed",
                f"scenario-{n % 101}",
                f"explainer-{n // 2000}",
                f"check-{n}",
                group=str(n),
                test="φ = 1\n" * 500,
            )
            for n in range(20_000)
        )
    )
