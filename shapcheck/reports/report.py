"""What `check` returns."""

import os
from dataclasses import dataclass
from pathlib import Path

from shapcheck.contract.documents import write_text
from shapcheck.contract.errors import unknown
from shapcheck.engine.results import Result
from shapcheck.reports import html, markdown, summary
from shapcheck.reports.run import REPORT_FORMAT, Finding, Run


@dataclass(frozen=True, eq=False)
class Report:
    """It is true if it passed, so `assert report, report` is a test. `str()` is the full text."""

    run: Run

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        """Read a JSON report."""
        return cls(REPORT_FORMAT.load(path))

    @property
    def passed(self) -> bool:
        return self.run.passed

    @property
    def results(self) -> tuple[Result, ...]:
        return self.run.results

    @property
    def failures(self) -> list[Result]:
        """One result for each item that failed."""
        return self.run.failures

    @property
    def findings(self) -> list[Finding]:
        """The failures, grouped by cause."""
        return self.run.findings()

    def to_json(self) -> str:
        return REPORT_FORMAT.dumps(self.run)

    def to_markdown(self) -> str:
        return markdown.markdown(self.run)

    def to_html(self) -> str:
        return html.page(self.run)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report in the format that the suffix names: .json, .md or .html."""
        formats = {".json": self.to_json, ".md": self.to_markdown, ".html": self.to_html}
        suffix = Path(path).suffix.lower()
        if suffix not in formats:
            raise unknown("report suffix", suffix, formats)
        write_text(path, formats[suffix]())

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return summary.whole(self.run)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return html.fragment(self.run)
