"""One run of the suite, from its options to its reports.

pytest, `shapcheck run`, `check` and `replay` differ only in who drives the loop. Each makes a
`SuiteRun`, adds explainers to it, runs the items that it gets back, and concludes. So all of them
give the same results, notes, baseline and files.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from shapcheck.checks import Trial
from shapcheck.checks.explanations import NO_EXPLANATION
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import installed, missing
from shapcheck.contract.files import check_outputs, is_stream, locked, write_text
from shapcheck.contract.kinds import kind_of
from shapcheck.contract.words import counted, listed
from shapcheck.engine.baseline import (
    BASELINE_FORMAT,
    Baseline,
    outdated_items,
    unclaimed_passes,
    updated_baseline,
)
from shapcheck.engine.config import CASES_DIR, RunConfig, chosen_seed
from shapcheck.engine.judging import keeping_the_verdict
from shapcheck.engine.plan import Item, absent_libraries, plan, usable_classes
from shapcheck.engine.results import Result
from shapcheck.engine.session import Session
from shapcheck.reports.regression import regression_test
from shapcheck.reports.report import CheckReport
from shapcheck.reports.run import Run, installed_versions
from shapcheck.runners import worker
from shapcheck.runners.targets import Target

# A note names this many items, and counts the rest.
_LISTED = 2


@dataclass(frozen=True)
class Outputs:
    """The files of a run: its baseline and its reports. A bad path is refused before any work."""

    baseline: Path | None = None
    update_baseline: bool = False
    json: Path | None = None
    markdown: Path | None = None
    html: Path | None = None

    def __post_init__(self) -> None:
        if self.update_baseline and self.baseline is None:
            raise UsageError(
                "To update a baseline, name its file too: --baseline FILE, or in pytest "
                "--shapcheck-baseline FILE."
            )
        if self.update_baseline and self.baseline and is_stream(self.baseline):
            raise UsageError(
                f"The baseline {self.baseline} cannot be updated, since it is not a regular file."
            )
        check_outputs(self.reports, [self.baseline])

    @property
    def reports(self) -> tuple[Path | None, ...]:
        return self.json, self.markdown, self.html

    def load_baseline(self) -> Baseline:
        """Read the baseline. Without a file it is empty."""
        if self.baseline is None:
            return Baseline()
        return Baseline.load(self.baseline, updating=self.update_baseline)


@dataclass
class Roster:
    """The facts about a run that its results do not hold.

    The fields are plain data, because pytest-xdist sends them from its workers to its controller.

    Attributes:
        planned: The ids of all the explainers' items, whether or not they were selected.
        notes: Sentences about what the run could not check, such as a missing library.
        without_items: The explainers for which no item was selected.
        left_out: The ids of items that were dropped because the explainer returns no interactions.
        is_unfinished: Whether the run ended before every selected item had its result.
        absent_kinds: Each "explainer::kind" with a model class whose library is not installed.
        crashes: Each "explainer::kind" on which a call crashed.
    """

    planned: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    without_items: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    is_unfinished: bool = False
    absent_kinds: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)


class SuiteRun:
    """Runs items and turns their results into a report. Call `close` before `conclude`."""

    def __init__(self, config: RunConfig, outputs: Outputs | None = None) -> None:
        self.config, self.outputs = config, outputs or Outputs()
        self.roster = Roster()
        baseline, updating = self.outputs.load_baseline(), self.outputs.update_baseline
        self.session = Session(config, baseline, updating=updating)
        self._with_test: set[object] = set()

    def add(self, target: Target) -> list[Item]:
        """Add an explainer to the run, and return those of its items that are selected."""
        every = plan(target, replace(self.config, profile="default", select=(), deselect=()))
        self.roster.planned += [item.id for item in every]
        self.roster.notes += _notes_on_coverage(target, every, self.config)
        absent = set(target.explainer.classes) - set(usable_classes(target))
        self.roster.absent_kinds += sorted({f"{target.label}::{kind_of(name)}" for name in absent})
        items = plan(target, self.config)
        # A way, or an explainer for only a few scenarios, may well lie outside the selection.
        if not (items or target.explainer.way_name or target.explainer.select):
            self.roster.without_items.append(target.label)
        return items

    def optional(self, items: Sequence[Item], named: Collection[str] = ()) -> set[Item]:
        """Find the items about interactions or an Explanation that the user did not name.

        Many explainers return neither. Their reports should not list hundreds of skipped
        items for that, so pass each of these to `leave_out` once it has run.
        """
        with_others = {
            item.unit
            for item in items
            if not (item.wants_interactions or item.is_about_explanation)
        }
        return {
            item
            for item in items
            if (item.wants_interactions or item.is_about_explanation)
            and item.unit in with_others
            and item.name not in named
            and not any(fnmatchcase(item.check.name, pattern) for pattern in self.config.select)
        }

    def leave_out(self, item: Item, result: Result) -> bool:
        """Drop an optional item if the explainer lacks what it is about, and tell if it did."""
        if item.is_about_explanation:
            is_absent = result.reason in (NO_EXPLANATION, item.unit.declined)
            return is_absent and result.status == "skipped" and not result.change
        if is_dropped := self.session.lacks_interactions(item, result):
            self.roster.left_out.append(item.id)
        return is_dropped

    def run(self, item: Item, only: Iterable[Trial] | None = None) -> Result:
        """Run an item, on its scenario's cases or only on the given trials.

        The regression test is written here, since other processes may not have the explainer.
        """
        result, target = self.session.run(item, only), item.unit.target
        if self.outputs.update_baseline and result.change == "unanswered":
            result = replace(result, change="dropped")
        if (failure := result.failure) is None:
            return result
        if self.outputs.update_baseline:
            result = replace(result, status="known")
        # A finding shows one item, so only the first of several equal candidates needs a test.
        candidate = target.label, failure.group, result.status, failure.insight
        # A sampler's error has grown only by comparison with the baseline, which a test lacks.
        is_relative = result.change == "grown" and not failure.growth
        if candidate in self._with_test or is_relative:
            return result
        self._with_test.add(candidate)
        with keeping_the_verdict("write a regression test"):
            failure = replace(failure, test=regression_test(target, result))
        return replace(result, failure=failure)

    def close(self) -> None:
        """End any worker process."""
        self.session.close()
        self.roster.crashes += self.session.crashes

    def conclude(self, results: Sequence[Result]) -> CheckReport:
        """Compare the results with the baseline or update it, and write the reports."""
        outputs, roster = self.outputs, self.roster
        notes = list(dict.fromkeys(roster.notes))
        if outputs.baseline is not None:
            with locked(outputs.baseline) if outputs.update_baseline else nullcontext():
                lost, on_baseline = self._apply_baseline(outputs.baseline, results)
            results, notes = [*results, *lost], [*notes, *on_baseline]
        run = Run(
            profile=self.config.profile,
            seed=self.config.seed,
            versions=installed_versions(),
            notes=tuple(notes),
            results=tuple(results),
            without_items=tuple(roster.without_items),
            left_out=tuple(sorted(roster.left_out)),
            is_unfinished=roster.is_unfinished,
        )
        report = CheckReport(run)
        writers = report.to_json, report.to_markdown, report.to_html
        for path, write in zip(outputs.reports, writers, strict=True):
            if path is not None:
                write_text(path, write())
        return report

    def _apply_baseline(
        self, path: Path, results: Sequence[Result]
    ) -> tuple[list[Result], list[str]]:
        """Review the baseline against the results, and save it if the run updates it.

        Returns:
            A result for each item that passed when the baseline was recorded and that the
            explainer no longer claims; and notes for the report.
        """
        # Read it again, to keep reasons that were edited and entries that other runs have added.
        baseline, planned = self.outputs.load_baseline(), set(self.roster.planned)
        unclaimed = unclaimed_passes(baseline, self.config, planned, self.roster.absent_kinds)
        review = outdated_items(baseline, results, planned)
        is_update = self.outputs.update_baseline
        advice = "They were removed." if is_update else "Update the baseline to remove them."
        notes = [
            *_note("These known failures are fixed", review.fixed, advice),
            *_note(
                "These known failures are stale, since they no longer exist or are refused",
                review.stale,
                advice,
            ),
            *_note(
                "This run did not judge these known failures",
                review.unvisited,
                "The baseline keeps them.",
            ),
        ]
        if not self.outputs.update_baseline:
            explainers = list(dict.fromkeys(result.explainer for result in results))
            lost = [result for result in unclaimed if result.change == "unanswered"]
            return lost, [*notes, *_notes_on_recordings(baseline, explainers, self.config)]
        updated = updated_baseline(
            baseline, [*results, *unclaimed], planned, self.config, self.roster.crashes
        )
        BASELINE_FORMAT.save(updated, path)
        given_up = sorted(baseline.passes.keys() - updated.passes.keys() - updated.by_id.keys())
        notes += _note(
            "These items passed before and are no longer judged", given_up, "They were removed."
        )
        added = len(updated.by_id.keys() - baseline.by_id.keys())
        findings, items = counted(len(updated.entries), "finding"), len(updated.by_id)
        notes.append(
            f"The baseline {path} now lists {findings} in {counted(items, 'item')} ({added:,} "
            f"new). It also records {counted(len(updated.passes), 'item')} that must keep passing."
        )
        return [], notes


# Notes for the report


def _note(subject: str, ids: Sequence[str], advice: str) -> list[str]:
    return [f"{subject}, {len(ids):,} in all: {listed(ids, _LISTED)}. {advice}"] if ids else []


def _notes_on_coverage(target: Target, items: Sequence[Item], config: RunConfig) -> Iterator[str]:
    """Say what keeps the run from checking all that the explainer claims."""
    for library in absent_libraries(target):
        yield (
            f"{target.label}: {library} is not installed, so the models that need it were not "
            "checked."
        )
    ways = target.explainer.ways
    for module in dict.fromkeys(each for way in ways.values() for each in way.requires):
        if not installed(module):
            names = [f"+{name}" for name, way in ways.items() if module in way.requires]
            purpose = (
                f"{target.label}: these ways of calling it were not checked: {', '.join(names)}. "
                "Each"
            )
            yield str(missing(module, purpose))
    if config.isolate and not worker.AVAILABLE:
        yield "This system cannot fork, so explainers ran in this process, with no limits."
    with_hazards = {
        scope.model_class
        for unit in {item.unit for item in items}
        if not (unit.scenario.is_plain or unit.scenario.is_fitted)
        for scope in unit.scopes
    }
    without = [name for name in usable_classes(target) if name not in with_hazards]
    if without and not target.explainer.select:
        yield (
            f"{target.label}: shapcheck cannot build its edge cases as {listed(without, 4)}, so "
            "these classes are checked only as fitted models."
        )


def _notes_on_recordings(
    baseline: Baseline, explainers: list[str], config: RunConfig
) -> Iterator[str]:
    """Say what the baseline cannot tell about this run."""
    if not all(known.symptom.is_recorded for known in baseline.by_id.values()):
        yield (
            "The baseline does not record the wrong numbers of some items, so it cannot tell "
            "whether they have changed. Update it to record them."
        )
    own = [each for each in baseline.recordings if each.explainer in explainers]
    if unguarded := [name for name in explainers if all(e.explainer != name for e in own)]:
        yield (
            f"The baseline does not record which items of {listed(unguarded, _LISTED)} pass, so a "
            "new refusal would go unseen. Update it to record them."
        )
    others = {(each.profile, each.seed) for each in own} - {(config.profile, config.seed)}
    for profile, seed in sorted(others):
        yield (
            f"The baseline was recorded with profile {profile}, seed {seed}, and this run has "
            f"profile {config.profile}, seed {config.seed}. The cases differ, so a failure "
            "here may be an old fault that the recording did not meet. Run with the baseline's "
            "profile and seed, or update the baseline with this run's."
        )


# Options from pytest and the command line


def config_from(given: Mapping[str, Any], root: Path) -> RunConfig:
    """Parse the options of `contract.options`, by name. One that is not set is None or absent."""
    profile = given.get("profile") or RunConfig.profile
    limits = {name: _number(given, name, float) for name in ("timeout", "memory", "search_time")}
    return RunConfig(
        seed=chosen_seed(_number(given, "seed", int), profile),
        profile=profile,
        select=tuple(given.get("select") or ()),
        deselect=tuple(given.get("deselect") or ()),
        include=tuple(given.get("include") or ()),
        isolate=not given.get("in_process"),
        cases_dir=_path(given, "cases") or root / CASES_DIR,
        **{name: limit for name, limit in limits.items() if limit is not None},
    )


def outputs_from(given: Mapping[str, Any]) -> Outputs:
    """Parse the options that name a run's files."""
    paths = {name: _path(given, name) for name in ("baseline", "json", "markdown", "html")}
    return Outputs(update_baseline=bool(given.get("update_baseline")), **paths)


def _number(given: Mapping[str, Any], name: str, kind: type) -> Any:
    try:
        return None if given.get(name) in (None, "") else kind(str(given[name]))
    except ValueError:
        wanted = "an integer" if kind is int else "a number"
        raise UsageError(f"The {name} must be {wanted}, not {given[name]!r}.") from None


def _path(given: Mapping[str, Any], name: str) -> Path | None:
    return Path(given[name]).expanduser().absolute() if given.get(name) else None
