"""The hooks of the pytest plugin, which are loaded only when a run asks for shapcheck.

`Collection` finds the explainers and makes a pytest item of each item of the suite. `Reporting`
gathers the results, writes the reports and prints the summary. Under pytest-xdist the two work in
different processes. So a result travels on its pytest report, and the roster in a worker's output.
"""

import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from shapcheck.api.suite_run import Roster, SuiteRun, config_from, outputs_from
from shapcheck.contract import kinds
from shapcheck.contract.codec import decode, encode
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.files import check_outputs
from shapcheck.contract.options import OPTIONS, Option
from shapcheck.engine.plan import Catalogue, Item
from shapcheck.engine.results import Result
from shapcheck.plugin import EXPLAINER, NAMED_ID
from shapcheck.reports import suite
from shapcheck.reports.bug import bug_report
from shapcheck.reports.run import Run
from shapcheck.reports.writers import to_text
from shapcheck.runners.targets import EXAMPLE, Locator, Target, resolve

_NONE_FOUND = (
    "No explainer was found. Name one, as in --shapcheck-explainer shap.tree, "
    f"or declare one in a test file or in conftest.py:\n\n{EXAMPLE}"
)
_UNANSWERED = (
    "A case that was judged when the baseline was recorded is now refused or not judged. Fix "
    "that, or if it is intended, run with --shapcheck-update-baseline."
)
# The attribute of a pytest report that carries the result.
_RESULT = "shapcheck_result"
# Any other exit status means that the session was cut short.
_ENDED = pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED, pytest.ExitCode.TESTS_FAILED


def register(config: pytest.Config) -> None:
    """Read pytest's options, and add the hooks below to this session."""
    with _as_usage_error():
        given = {option.name: _option(config, option) for option in (EXPLAINER, *OPTIONS)}
        given["in_process"] = given["in_process"] or config.getoption("usepdb", False)
        # The workers of xdist must not each draw a fresh seed.
        given["seed"] = getattr(config, "workerinput", {}).get("shapcheck", given["seed"])
        run_config, outputs = config_from(given, config.rootpath), outputs_from(given)
        check_outputs([*outputs.reports, config.getoption("xmlpath", None)], [config.inipath])
        # This refuses an unknown name or pattern before anything is collected.
        Catalogue.including(run_config.include).narrowed(run_config.select, run_config.deselect)
        suite_run = SuiteRun(run_config, outputs)
    collection = Collection(suite_run, config.args, given["explainer"] or ())
    # The id of a named explainer is no file, so pytest itself must not look for it.
    config.args[:] = [each for each in config.args if not NAMED_ID.fullmatch(each)]
    config.pluginmanager.register(collection, "shapcheck-collection")
    config.pluginmanager.register(Reporting(suite_run), "shapcheck-reporting")


@contextmanager
def _as_usage_error() -> Iterator[None]:
    """Turn our UsageError into pytest's, which is shown as one message with no traceback."""
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(f"shapcheck: {error}") from None


def _option(config: pytest.Config, option: Option) -> Any:
    """Read an option from the command line, or else from pytest's configuration file.

    A path in that file is relative to the file.
    """
    name = f"shapcheck_{option.name}"
    value = config.getoption(name)
    if value is not None or option.name == "update_baseline":
        return value
    try:
        value = config.getini(name)
    except (TypeError, ValueError) as error:
        raise UsageError(f"The setting {name} is not valid: {error}") from None
    if value and option.value in ("FILE", "DIR"):
        return (config.inipath.parent if config.inipath else config.rootpath) / value
    return value


# Collecting and running items


class Group(pytest.Collector):
    """A collector whose children come from a function."""

    def __init__(
        self,
        *,
        children: Callable[["Group"], Iterable[pytest.Item | pytest.Collector]],
        **rest: Any,
    ) -> None:
        super().__init__(**rest)
        self._children = children

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        yield from self._children(self)


class CheckItem(pytest.Item):
    """One item of the suite as a pytest item. It keeps its result for `Reporting`."""

    def __init__(self, *, item: Item, suite_run: SuiteRun, **rest: Any) -> None:
        super().__init__(**rest)
        self.item, self._suite_run = item, suite_run
        self.result: Result | None = None
        self.add_marker("shapcheck")

    def runtest(self) -> None:
        __tracebackhide__ = True
        result = self.result = self._suite_run.run(self.item)
        if result.change == "unanswered":
            pytest.fail(f"{_UNANSWERED}\n{result.reason}".strip(), pytrace=False)
        if result.status == "known":
            pytest.xfail(result.reason)
        if result.status in ("skipped", "refused"):
            pytest.skip(("refused: " if result.status == "refused" else "") + result.reason)
        if result.status != "passed":
            if self.config.getoption("usepdb", False):
                _debug(self.item, result)
            pytest.fail(bug_report(result), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        # pytest would parse source files for a known failure's traceback, which it never shows.
        is_known = excinfo.errisinstance(pytest.xfail.Exception)
        return str(excinfo.value) if is_known else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.item.id.partition(".py::")[2] or self.item.id


def _debug(item: Item, result: Result) -> None:
    """Call the explainer on the smallest case, so that the debugger opens in it or beside it."""
    if result.failure is None or result.failure.case is None or result.failure.truth is None:
        return
    explainer, case = item.unit.target.explainer, result.failure.case
    model, (X, background), expected = case.build(), case.inputs(), result.failure.truth
    actual = explainer.run(
        model=model,
        X=X,
        background=background,
        interactions=expected.interactions is not None,
        seed=result.failure.seed,
        budget=16,
    )
    local = (
        "The debugger has the variables explainer, model, X, background, expected and actual "
        f"({type(actual).__name__})."
    )
    pytest.fail(f"{bug_report(result)}\n\n{local}", pytrace=False)


class Collection:
    """Finds explainers, by name and in test files and conftest.py, and adds their items.

    Args:
        arguments: pytest's positional arguments, which may be the ids of single items.
        names: The explainers that an option names.
    """

    def __init__(self, suite_run: SuiteRun, arguments: Sequence[str], names: Iterable[str]) -> None:
        self._suite_run = suite_run
        # If every argument is an id, the user wants those items and nothing else.
        self._only_ids = bool(arguments) and all("::" in argument for argument in arguments)
        self._item_names = {argument.rpartition("::")[2] for argument in arguments}
        ids = [_split_id(match[1]) for match in map(NAMED_ID.fullmatch, arguments) if match]
        # Each explainer's name, with the one item to run, or with None for all of its items.
        self._wanted = ids or ([] if self._only_ids else [(name, None) for name in names])
        self._optional: set[Item] = set()
        self._named: dict[str, list[Item]] = {}
        # An explainer that is imported into several files is checked under its first name.
        self._labels: dict[Explainer, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Resolve the names before xdist starts its workers, so a wrong one is reported once."""
        wanted: dict[str, set[str | None]] = {}
        targets: dict[str, Target] = {}
        with _as_usage_error():
            for name, item in self._wanted:
                found = resolve(name)
                # An item's id names one way, and an explainer's name stands for all of them.
                for target in found if item else [w for each in found for w in each.with_ways()]:
                    targets.setdefault(target.label, target)
                    wanted.setdefault(target.label, set()).add(item)
            for label, target in targets.items():
                self._labels.setdefault(target.explainer, label)
                items = {item.name: item for item in self._suite_run.add(target)}
                for absent in wanted[label] - {None, *items}:
                    raise unknown(f"item of {label}:", absent, items)
                self._named[label] = [i for n, i in items.items() if wanted[label] & {None, n}]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Module | pytest.Class, name: str, obj: object
    ) -> list[Group] | None:
        if not isinstance(obj, Explainer):
            return None
        return self._declared(collector, collector.module, name, obj)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        """Add the explainers that pytest does not collect: named ones, and those in conftest.py."""
        config, roster = session.config, self._suite_run.roster
        groups = [
            Group.from_parent(
                session,
                name=label,
                nodeid=f"shapcheck::{label}",
                children=partial(self._items, own),
            )
            for label, own in self._named.items()
        ]
        for module in () if self._only_ids else _conftests(config):
            path = Path(str(module.__file__))
            nodeid = Path(os.path.relpath(path, config.rootpath)).as_posix()
            children = partial(self._in_conftest, module)
            groups.append(
                Group.from_parent(
                    session, name=path.name, path=path, nodeid=nodeid, children=children
                )
            )
        items += [item for group in groups for item in session.genitems(group)]
        # Finding none is no error after a collection error, under --lf, which skips files, or in a
        # worker of xdist, whose controller reports it.
        excused = (
            session.testsfailed or config.getoption("lf", False) or hasattr(config, "workerinput")
        )
        if not (roster.planned or roster.without_items or excused):
            raise pytest.UsageError(f"shapcheck: {_NONE_FOUND}")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        items = [each.item for each in session.items if isinstance(each, CheckItem)]
        self._optional = self._suite_run.optional(items, self._item_names)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """Run an item about interactions, and report it only if the explainer returns some.

        Only a call can tell that, and it may differ from case to case.
        """
        if not (isinstance(item, CheckItem) and item.item in self._optional):
            return None
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        is_clean = not any(report.failed for report in reports)
        if not (is_clean and item.result and self._suite_run.leave_out(item.item, item.result)):
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in reports:
                item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._suite_run.close()

    def _in_conftest(self, module: ModuleType, parent: Group) -> Iterator[Group]:
        for name, value in vars(module).items():
            if isinstance(value, Explainer) and value not in self._labels:
                yield from self._declared(parent, module, name, value)

    def _declared(
        self, parent: pytest.Collector, module: ModuleType, name: str, explainer: Explainer
    ) -> list[Group]:
        """Return a collector for each way of an explainer, unless it is under another name."""
        label = f"{parent.nodeid}::{name}"
        if self._labels.setdefault(explainer, label) != label and not self._only_ids:
            return []
        # A worker imports the conftest.py files above the module first, as pytest did.
        path = parent.path
        above = [
            m
            for m in _conftests(parent.config)
            if path.is_relative_to(Path(str(m.__file__)).parent)
        ]
        files = tuple((m.__name__, str(m.__file__)) for m in dict.fromkeys([*above, module]))
        attribute = label.partition("::")[2].replace("::", ".")
        locator = Locator(f"{os.path.relpath(path)}::{attribute}", files)

        def children(own: Explainer, group: Group) -> list[CheckItem]:
            try:
                targets = Target(label, explainer, locator).with_ways()
                added = (self._suite_run.add(each) for each in targets if each.explainer is own)
                return self._items(next(added, []), group)
            except UsageError as error:
                raise group.CollectError(f"shapcheck: {error}") from None

        ways = {name: explainer} | {f"{name}+{way}": own for way, own in explainer.ways.items()}
        return [
            Group.from_parent(parent, name=each, children=partial(children, own))
            for each, own in ways.items()
        ]

    def _items(self, items: list[Item], parent: Group) -> list[CheckItem]:
        make = partial(CheckItem.from_parent, parent, suite_run=self._suite_run)
        return [make(name=item.name, item=item) for item in items]


def _conftests(config: pytest.Config) -> list[ModuleType]:
    """List the conftest.py modules that pytest has loaded, outer ones first."""
    modules = [each for each in config.pluginmanager.get_plugins() if isinstance(each, ModuleType)]
    paths = {module: Path(getattr(module, "__file__", None) or "") for module in modules}
    found = [module for module, path in paths.items() if path.name == "conftest.py"]
    return sorted(found, key=lambda module: paths[module].parent.parts)


def _split_id(named_id: str) -> tuple[str, str | None]:
    """Split an id into an explainer's name, which may have "::" in it, and any item's name."""
    explainer, _, item = named_id.rpartition("::")
    kind, dash, _ = item.partition("-")
    return (explainer, item) if explainer and dash and kind in kinds.names() else (named_id, None)


# Reporting


class Reporting:
    """Gathers the results, and ends the session with the reports, a summary and an exit status."""

    def __init__(self, suite_run: SuiteRun) -> None:
        self._suite_run = suite_run
        self._results: dict[str, Result] = {}
        self._reports: dict[str, pytest.TestReport] = {}
        self._session: pytest.Session
        self._started: set[str] = set()
        self._finished: set[str] = set()
        self._has_lost_items = self._is_distributed = False
        self._run: Run | None = None
        self._problem: str | None = None

    def pytest_report_header(self) -> str:
        config = self._suite_run.config
        return f"shapcheck: profile {config.profile}, seed {config.seed}"

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._has_lost_items |= report.failed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CheckItem) and (call.when == "call" or report.failed):
            # The result is JSON text, because xdist sends a report's attributes to the controller.
            result = item.result if call.when == "call" else None
            setattr(report, _RESULT, json.dumps(encode(result)))
        return report

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._started.add(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, _RESULT):
            return
        if result := decode(Result | None, json.loads(getattr(report, _RESULT))):
            self._results[result.id], self._reports[result.id] = result, report
        else:
            self._has_lost_items = True

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if nodeid in self._started:
            self._finished.add(nodeid)
        else:
            # The item was left out, and pytest's progress must still end at 100%.
            self._session.testscollected -= 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._is_distributed = True
        node.workerinput["shapcheck"] = self._suite_run.config.seed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """Take a worker's roster. Workers plan the same items, but each runs only some."""
        self._has_lost_items |= bool(error)
        if found := getattr(node, "workeroutput", {}).get("shapcheck"):
            before, roster = self._suite_run.roster, Roster(**found)
            roster.left_out += before.left_out
            roster.crashes += before.crashes
            self._suite_run.roster = roster

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config, roster = session.config, self._suite_run.roster
        if hasattr(config, "workeroutput"):
            config.workeroutput["shapcheck"] = asdict(roster)
            return
        if config.getoption("collectonly") or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        is_clean = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        roster.is_unfinished = self._is_unfinished(session)
        if self._results or roster.without_items or roster.is_unfinished:
            self._conclude(roster)
        elif self._is_distributed and is_clean and not roster.planned:
            self._problem = None if config.getoption("lf", False) else _NONE_FOUND
        if self._problem:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif is_clean and self._run is not None and not self._run.passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        """Have pytest print one failure for each finding, and then print our summary."""
        failed, verbosity = terminalreporter.stats.get("failed", []), terminalreporter.verbosity
        every = list(failed)
        if self._run is not None and verbosity <= 0:
            repeats = self._fold(self._run)
            failed[:] = [report for report in every if id(report) not in repeats]
        yield
        failed[:] = every
        if self._problem:
            text = f"ERROR: {self._problem}"
        elif self._run is not None:
            text = to_text(suite.summary(self._run, verbosity))
        elif self._suite_run.roster.planned and not terminalreporter.config.option.collectonly:
            text = "No shapcheck item was run."
        else:
            return
        terminalreporter.write_sep("=", "shapcheck")
        terminalreporter.write_line(text)

    def _is_unfinished(self, session: pytest.Session) -> bool:
        is_stopped = session.shouldstop or session.shouldfail or session.exitstatus not in _ENDED
        is_short = len(self._finished) < len(self._started)
        return bool(is_stopped or is_short or self._has_lost_items)

    def _conclude(self, roster: Roster) -> None:
        place = {item_id: at for at, item_id in enumerate(roster.planned)}
        results = sorted(self._results.values(), key=lambda result: place.get(result.id, 0))
        try:
            self._run = self._suite_run.conclude(results).run
        except UsageError as error:
            self._problem = str(error)

    def _fold(self, run: Run) -> set[int]:
        """Give each finding's text to its first item, and return the `id` of the other reports."""
        unanswered = [result for result in self._results.values() if result.change == "unanswered"]
        repeats = {id(self._reports[result.id]) for result in unanswered[1:]}
        for finding in run.findings():
            first = self._reports[finding.first.id]
            if len(finding.results) > 1:
                first.longrepr = to_text(suite.finding_report(finding))
            repeats |= {id(self._reports[result.id]) for result in finding.results} - {id(first)}
        return repeats
