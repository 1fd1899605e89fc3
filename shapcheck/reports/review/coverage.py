"""What an audit checked, and what it did not."""

from collections.abc import Iterator

from shapcheck.audits.results import Audit
from shapcheck.audits.review.records import Method
from shapcheck.contract.words import counted, listed
from shapcheck.reports.blocks import Block, Bullet, Heading, Items

# What is said of each aspect if it was checked, and if it was not.
_ASPECTS = {
    "values": ("Every SHAP value, against the true one", "The SHAP values themselves."),
    "base": ("The base value", "The base value."),
    "sum": ("That the values lead from the base to the model's own prediction", None),
    "interactions": ("Every interaction value", "Interaction values."),
}
_HAZARDS = 12


def blocks(audit: Audit, method: Method) -> Iterator[Block]:
    yield Heading("What was checked")
    yield Items([Bullet(line) for line in _checked(audit)] or [Bullet("Nothing.")])
    yield Heading("What was not checked")
    yield Items([Bullet(line) for line in _unchecked(audit, method)])


def _checked(audit: Audit) -> Iterator[str]:
    for tally in audit.own.tallies:
        end = ", with no verdict" if audit.own.status == "unjudged" else ""
        yield f"{_ASPECTS[tally.aspect][0]}, on {counted(audit.own.rows, 'row')}{end}."
    if noise := audit.own.noise:
        yield f"How far one run of the sampler is off, on {counted(audit.own.rows, 'row')}."
        if noise.tested_rows:
            yield f"Whether its mean is biased, on {counted(noise.tested_rows, 'row')}."
    if judged := [each for each in audit.generated if each.rows]:
        rows = counted(sum(each.rows for each in judged), "generated row")
        yield f"The explainer on {rows}: {listed((each.name for each in judged), _HAZARDS)}."


def _unchecked(audit: Audit, method: Method) -> Iterator[str]:
    own = audit.own
    checked = {tally.aspect for tally in own.tallies}
    if own.noise and not checked:
        # A sampler's tallies are not kept, so nothing is claimed of its base.
        checked = {"values", "base"}
    yield from (text for name, (_, text) in _ASPECTS.items() if text and name not in checked)
    if left := (audit.given_rows or own.rows) - own.rows:
        yield f"{left:,} of the {audit.given_rows:,} rows that were given."
    if method.output is not None:
        yield f"The model has {method.outputs} outputs. All but output {method.output}."
    if not any(each.rows for each in audit.generated):
        yield "Any other rows. The same method can be wrong on rows with other values."
    elif others := [each.name for each in audit.generated if not (each.rows or each.fault)]:
        yield f"Generated rows with {listed(others, _HAZARDS)}."
    if audit.background is not None:
        yield "Whether the background suits the purpose. Another one gives other true values."
    yield (
        "Whether the model is accurate or fair. Right values describe the model, and not what "
        "causes the outcome."
    )
