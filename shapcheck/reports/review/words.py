"""The game and the method in plain words."""

from collections.abc import Iterator

from shapcheck.audits.results import Audit
from shapcheck.audits.review.records import Method
from shapcheck.checks.tolerance import PASSING_SHARE
from shapcheck.contract.words import counted, listed
from shapcheck.reports.blocks import Block, Facts, Heading

_SHAPLEY = (
    "A SHAP value is a feature's share of the gap between a row's prediction and the base value: "
    "what knowing that feature adds, averaged over every order in which features can become known."
)
_SOLVERS = {
    "trees": "They are exact, and come from the model's trees by a closed formula.",
    "formula": "They are exact, and come from the model's parameters by a closed formula.",
    "enumeration": "They are exact: the model predicted for every set of known features.",
    "sampling": "Some or all are estimates from the model's predictions, with a stated error.",
}
_INDEPENDENT = (
    "No explainer library takes part, and they were checked to add up to the model's own "
    "predictions."
)
_LISTED = 8


def blocks(audit: Audit, method: Method) -> Iterator[Block]:
    yield Heading("Method")
    yield Facts(
        {
            "SHAP values": f"Here they are {method.index}." if method.index else _SHAPLEY,
            "the game": " ".join(_game(audit, method)),
            "true values": f"{_SOLVERS[method.solver]} {_INDEPENDENT}",
            "the verdict": " ".join(_rule(audit, method)),
        }
    )


def _game(audit: Audit, method: Method) -> Iterator[str]:
    if audit.background is None:
        yield (
            "Path-dependent. At a split on a feature that is not known, both branches count, each "
            "by its weight in the training data, as the model recorded it."
        )
    else:
        yield (
            "Interventional. The features that are not known are filled in from each row of the "
            f"background ({counted(audit.background, 'row')}), and the predictions are averaged"
            + (" with the given weights." if method.is_weighted else ".")
        )
    if method.link:
        yield "That average is then turned into log-odds."
    if method.has_offset:
        yield "Each row's offset is part of its base value."
    if method.is_pipeline:
        yield "A feature is a column as the pipeline receives it, before any encoding."
    if method.groups:
        groups = (f"{name} ({listed(columns, _LISTED)})" for name, columns in method.groups)
        yield f"Each of these groups counts as one feature: {listed(groups, _LISTED)}."


def _rule(audit: Audit, method: Method) -> Iterator[str]:
    if audit.own.noise and not audit.tolerance:
        yield (
            "A sampler passes if its mean over many seeds, at growing budgets, shows no bias. Its "
            "values stay estimates, with the noise that is stated above."
        )
        return
    if method.solver == "sampling":
        yield "Where a true value is an estimate, its error is allowed for too."
    yield (
        f"A value passes if rounding in {method.precision} can explain its error, and that error "
        f"is at most {PASSING_SHARE:.1%} of its row's largest true value."
    )
    if audit.decimals is not None:
        yield f"Rounding to {counted(audit.decimals, 'decimal')} was declared, and is allowed too."
    if audit.tolerance:
        yield f"A further {100 * audit.tolerance:g}% of that value was declared as acceptable."
    yield (
        "An error that rounding cannot explain is FAILED. Whatever is neither is COULD NOT JUDGE, "
        "which is no pass."
    )
