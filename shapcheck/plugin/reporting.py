"""Gathers the results, also from the workers of xdist, and ends the run with the summary."""

import json
from collections.abc import Generator
from typing import Any

import pytest

from shapcheck.contract.codec import decode, encode
from shapcheck.contract.errors import UsageError
from shapcheck.contract.writing import is_stream
from shapcheck.engine.results import Result
from shapcheck.plugin.collection import NONE_FOUND, Collection
from shapcheck.plugin.configuration import Configuration
from shapcheck.plugin.nodes import CheckItem
from shapcheck.reports import suite
from shapcheck.reports.run import Run
from shapcheck.reports.writers.text import write

_RESULT = "shapcheck_result"


class Reporting:
    def __init__(self, configuration: Configuration, collection: Collection) -> None:
        self._configuration, self._collection = configuration, collection
        self._results: dict[str, Result] = {}
        self._reports: dict[str, pytest.TestReport] = {}
        self._is_distributed = False
        self._run: Run | None = None
        self._problem: str | None = None

    def pytest_report_header(self) -> str:
        settings = self._configuration.settings
        return f"shapcheck: profile {settings.profile}, seed {settings.seed}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CheckItem) and item.result is not None and call.when == "call":
            # As text, since xdist sends a report's attributes to the controller.
            setattr(report, _RESULT, json.dumps(encode(item.result)))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, _RESULT):
            result = decode(Result, json.loads(getattr(report, _RESULT)))
            self._results[result.id], self._reports[result.id] = result, report

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._is_distributed = True
        node.workerinput["shapcheck"] = self._configuration.settings.seed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if found := getattr(node, "workeroutput", {}).get("shapcheck"):
            self._collection.planned, self._collection.notes = found

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config, collection = session.config, self._collection
        if hasattr(config, "workeroutput"):
            config.workeroutput["shapcheck"] = collection.planned, collection.notes
            return
        is_clean = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if self._results:
            terminal = config.pluginmanager.get_plugin("terminalreporter")
            if terminal and any(map(is_stream, filter(None, self._configuration.outputs.reports))):
                terminal.line("")  # The report must not start in the line of the progress marks.
                terminal.flush()
            self._conclude()
        elif self._is_distributed and is_clean and not collection.planned:
            self._problem = None if config.getoption("lf", False) else NONE_FOUND
        if self._problem:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif is_clean and self._run is not None and not self._run.passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        failed = terminalreporter.stats.get("failed", [])
        every = list(failed)
        if self._run is not None and terminalreporter.verbosity <= 0:
            repeats = self._fold(self._run)
            failed[:] = [report for report in every if id(report) not in repeats]
        yield
        failed[:] = every
        if terminalreporter.config.getoption("collectonly") or not self._collection.planned:
            text = None
        else:
            text = write(suite.summary(self._run)) if self._run else "No shapcheck item was run."
        if text := f"ERROR: {self._problem}" if self._problem else text:
            terminalreporter.write_sep("=", "shapcheck")
            terminalreporter.write_line(text)

    def _conclude(self) -> None:
        planned, notes = self._collection.planned, self._collection.notes
        place = {item_id: at for at, item_id in enumerate(planned)}
        results = sorted(self._results.values(), key=lambda result: place.get(result.id, 0))
        settings, outputs = self._configuration.settings, self._configuration.outputs
        try:
            self._run = outputs.conclude(settings, results, place, notes).run
        except UsageError as error:
            self._problem = str(error)

    def _fold(self, run: Run) -> set[int]:
        """Let one failure speak for each finding, and return the others' reports by identity."""
        repeats: set[int] = set()
        for finding in run.findings():
            first = self._reports[finding.first.id]
            if len(finding.results) > 1:
                first.longrepr = write(suite.finding_report(finding))
            repeats |= {id(self._reports[result.id]) for result in finding.results} - {id(first)}
        return repeats
