"""The report objects that `check`, `replay` and `audit` return.

Each wraps the plain data of its JSON format. It adds the attributes that users read, and the
methods that print, show and save it.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapcheck.audits.results import AUDIT_FORMAT, Audit
from shapcheck.audits.review.differences import Reasons
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.files import check_outputs, write_bytes, write_text
from shapcheck.engine.results import Result
from shapcheck.reports import audit, suite, writers
from shapcheck.reports.blocks import Document
from shapcheck.reports.run import REPORT_FORMAT, Finding, Run


class Printable(ABC):
    """A result that can be printed, shown in a notebook, and saved."""

    @abstractmethod
    def to_json(self) -> str:
        """Return the report as JSON, which `load` reads again."""

    @abstractmethod
    def _document(self, *, full: bool) -> Document:
        """Build the full document for a file or a notebook, or the short one for a terminal."""

    def to_markdown(self) -> str:
        """Return the report as Markdown, as for a CI job summary."""
        return writers.to_markdown(self._document(full=True))

    def to_html(self) -> str:
        """Return the report as one HTML page, which runs no script and loads nothing."""
        return writers.to_page(self._document(full=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report in the format that the suffix names: .json, .md or .html."""
        formats = {".json": self.to_json, ".md": self.to_markdown, ".html": self.to_html}
        suffix = Path(path).suffix.lower()
        if suffix not in formats:
            raise unknown("report suffix", suffix, formats)
        check_outputs([path])
        write_text(path, formats[suffix]())

    def __repr__(self) -> str:
        return writers.to_text(self._document(full=False))

    def _repr_html_(self) -> str:
        return writers.to_fragment(self._document(full=True))


class Report(Printable):
    """The verdict of `check`, `replay` or `audit`. `str()` is its text.

    It is true if it passed, so `assert report, report` is a test.

        Verdict          passed  failures
        PASSED           True    empty
        FAILED           False   not empty
        COULD NOT JUDGE  False   empty
    """

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "CheckReport | AuditReport":
        """Read a JSON report of either kind."""
        if AUDIT_FORMAT.is_kind_of(path):
            return AuditReport(AUDIT_FORMAT.load(path))
        return CheckReport(REPORT_FORMAT.load(path))

    @property
    @abstractmethod
    def passed(self) -> bool:
        """Whether enough was checked, and nothing was wrong."""

    @property
    @abstractmethod
    def failures(self) -> Sequence[Result]:
        """The results that failed. If there are none and no pass, shapcheck could not judge."""

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport(Report):
    """The results of the test suite. It is true if it passed, and `str()` is its text.

    Attributes:
        run: All that the JSON report holds, such as its `versions`. See docs/reference/formats.md.
    """

    run: Run

    @property
    def passed(self) -> bool:
        return self.run.passed

    @property
    def results(self) -> tuple[Result, ...]:
        """One result for each item, with its `id`, `status`, `reason` and `failure`."""
        return self.run.results

    @property
    def failures(self) -> list[Result]:
        """One result for each item that failed."""
        return self.run.failures

    @property
    def findings(self) -> list[Finding]:
        """The failures, grouped by cause. Each has a `headline`, `results` and a `failure`."""
        return self.run.findings()

    def to_json(self) -> str:
        return REPORT_FORMAT.dumps(self.run)

    def _document(self, *, full: bool) -> Document:
        return suite.document(self.run) if full else suite.terminal_document(self.run)


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Report):
    """The verdict on one model. It is true if it passed, and `str()` is its text.

    Attributes:
        audit: All that the JSON report holds, such as its `notes`.
        exact: The true values for X. None if they were too costly, and in a report that was loaded.
    """

    audit: Audit
    exact: Attribution | None = None
    _reasons: Reasons | None = None

    @property
    def passed(self) -> bool:
        return self.audit.passed

    @property
    def own(self) -> Result:
        """The result for the user's rows."""
        return self.audit.own

    @property
    def generated(self) -> tuple[Result, ...]:
        """One result for each hazard for which rows were generated."""
        return self.audit.generated

    @property
    def failures(self) -> list[Result]:
        """The results that failed, among `own` and `generated`."""
        return self.audit.failures

    def reason_codes(self) -> Any:
        """Return the rows whose reason codes differ from the true ones, as a pandas DataFrame."""
        if self.audit.masked:
            raise UsageError("An audit of texts or images has no reason codes.")
        if self._reasons is None:
            raise UsageError("A saved report has only the first of these rows. Audit them again.")
        return self._reasons.table()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as .json, .md or .html, or its `reason_codes` as .csv or .parquet."""
        if (suffix := Path(path).suffix.lower()) not in writers.TABLE_SUFFIXES:
            return super().save(path)
        check_outputs([path])
        return write_bytes(path, writers.to_table_file(self.reason_codes(), suffix))

    def to_json(self) -> str:
        return AUDIT_FORMAT.dumps(self.audit)

    def _document(self, *, full: bool) -> Document:
        return audit.document(self.audit, full=full)
