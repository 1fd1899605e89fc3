"""A run with its findings numbered, as the HTML and Markdown reports show it."""

from dataclasses import dataclass
from functools import cached_property

from shapcheck.engine.results import Result, Status
from shapcheck.reports.run import Finding, Run

SIGNS: dict[Status, str] = {
    "failed": "✗",
    "error": "!",
    "known": "◆",
    "passed": "✓",
    "refused": "○",
    "skipped": "–",
}
LEGEND = (
    "✗ failed, with the numbers of its findings · ◆ known failure · ✓ passed · "
    "○ refused · – did not apply · ! error in shapcheck"
)


@dataclass(frozen=True, eq=False)
class Overview:
    run: Run

    @cached_property
    def findings(self) -> dict[int, Finding]:
        """The new ones first, and then those that the baseline knows."""
        return dict(enumerate([*self.run.findings(), *self.run.findings("known")], 1))

    @cached_property
    def matrix(self) -> dict[str, list[list[Result]]]:
        """For each scenario, the results of each explainer."""
        columns = {name: at for at, name in enumerate(self.run.explainers)}
        rows: dict[str, list[list[Result]]] = {
            scenario: [[] for _ in columns]
            for scenario in {r.scenario: 0 for r in self.run.results}
        }
        for result in self.run.results:
            rows[result.scenario][columns[result.explainer]].append(result)
        return rows

    @property
    def errors(self) -> list[Result]:
        """One result for each way in which shapcheck itself failed."""
        return list({r.reason: r for r in self.run.results if r.status == "error"}.values())

    @property
    def setting(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.run.versions.items())
        return f"Profile {self.run.profile}, seed {self.run.seed}; {versions}"

    def numbers(self, results: list[Result]) -> list[int]:
        """The findings that these results belong to."""
        return sorted({self._numbers[result] for result in results if result in self._numbers})

    @cached_property
    def _numbers(self) -> dict[Result, int]:
        return {r: number for number, finding in self.findings.items() for r in finding.results}


def excuse(finding: Finding) -> str:
    """What the baseline says about a finding, where that is more than its message."""
    reason = finding.first.reason
    return "" if reason == finding.failure.fault.message else reason


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
