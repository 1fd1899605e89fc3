"""What an audit found, as plain data. These fields are the format of its JSON report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shapcheck.audits.masked.records import Masked
from shapcheck.audits.review.records import Review
from shapcheck.contract.codec import Format, stored_as, unchanged
from shapcheck.engine.migrations import cause_key_of
from shapcheck.engine.results import Result
from shapcheck.patterns.relations import Structure


@stored_as("Reference")
@dataclass(frozen=True)
class Reference:
    """How the true values were found, if exact values for all rows were too costly.

    Attributes:
        seconds: The estimated time of exact values for all rows.
        exact_rows: How many rows got exact values.
        sampled_rows: How many rows got estimated values. Any further rows were not judged.
        resolution: The largest error that a sampled row can hide, as a share of its largest value.
    """

    seconds: float
    exact_rows: int
    sampled_rows: int
    resolution: float


@stored_as("Audit")
@dataclass(frozen=True, eq=False)
class Audit:
    """Everything that an audit found. It is the body of the JSON report.

    Attributes:
        explainer: The explainer's name, or None for stored values.
        model: A description of the model.
        features: The names of the features.
        background: The number of background rows, or None for the path-dependent game.
        seed: The seed of the generated rows and of any sampling.
        versions: The versions of Python and of the installed libraries.
        notes: What the user must know beside the verdict.
        own: The result for the user's rows.
        generated: The results for the generated rows: ordinary values first, and then each hazard.
        rules: The strongest pairs of features, if they were asked for.
        given_rows: How many rows X has. `own.rows` says how many of them were judged.
        decimals: The number of decimals to which the user said that the values were rounded.
        tolerance: The error that the user accepts, as a share of a row's largest true value.
        review: The evidence for a reviewer: the inputs, the method and the errors.
        meaning: What the values add up to and what the base is, in plain sentences.
        reference: How the true values were found, if they could not be exact for all rows.
        sample: How many random rows were audited, if the user asked for fewer than all.
        explained: The part of the given model that the values are of, or "" for all of it.
        wrong_keys: The key or index label of the first wrong rows, if those are not positions.
        key_name: The name of that key or index, if it has one.
        scope: The verdict's clause on what a partial export holds, or on values that are sums.
        masked: Set if the rows are texts or images. They have no `features` and no `background`.
    """

    explainer: str | None
    model: str
    features: tuple[str, ...]
    background: int | None
    seed: int
    versions: Mapping[str, str]
    notes: tuple[str, ...]
    own: Result
    generated: tuple[Result, ...]
    rules: tuple[Structure, ...]
    given_rows: int | None = None
    decimals: int | None = None
    tolerance: float | None = None
    review: Review | None = None
    meaning: tuple[str, ...] = ()
    reference: Reference | None = None
    sample: int | None = None
    explained: str = ""
    wrong_keys: tuple[str, ...] = ()
    key_name: str = ""
    scope: str = ""
    masked: Masked | None = None

    @property
    def failures(self) -> list[Result]:
        return [each for each in (self.own, *self.generated) if each.status == "failed"]

    @property
    def passed(self) -> bool:
        others = {each.status for each in self.generated}
        return self.own.status == "passed" and others <= {"passed", "skipped"}


def _from_2(data: dict[str, Any]) -> None:
    """Up to version 2, an audit had a type of its own for a result, and none for a failure."""
    for result in (data["own"], *data["generated"]):
        fault, example, cause = (result.pop(key, None) for key in ("fault", "example", "cause"))
        name, remedy = result.pop("name"), result.pop("remedy", "")
        explainer = data["explainer"] or "stored values"
        result |= {"type": "Result", "explainer": explainer, "kind": "", "scenario": name}
        result["check"] = ""
        if fault is None:
            continue
        if example is not None:
            fault["mismatch"] = _numbers_from_2(example)
            is_cut = example["background_size"] < (data["background"] or 0)
            example |= {"type": "Excerpt", "features": data["features"]}
            example["is_background_cut"] = is_cut and data["explainer"] is not None
        key = cause_key_of(cause)
        result["failure"] = {
            "type": "Failure",
            "fault": fault,
            "seed": data["seed"],
            "group": key or name,
            "cause": cause,
            "cause_key": key,
            "remedy": remedy,
            "excerpt": example,
            **dict.fromkeys(("case", "truth", "bound")),
        }


def _numbers_from_2(example: dict[str, Any]) -> dict[str, Any] | None:
    """Move an example's entries into a mismatch. Version 2 did not keep their bound."""
    entries = example.pop("entries")
    example["numbers"] = [each["name"] for each in entries]
    example["wrong"] = [at for at, each in enumerate(entries) if each["is_wrong"]]
    if not entries:
        return None
    return {
        "type": "Mismatch",
        "expected": [each["expected"] for each in entries],
        "actual": [each["actual"] for each in entries],
        "axes": ["feature" if entries[0]["given"] else "row" if len(entries) == 1 else "pair"],
        "where": example["wrong"][:1] or [0],
        "bound": "nan",
    }


AUDIT_FORMAT = Format("audit", Audit, depth=2, migrations=(unchanged, _from_2))
