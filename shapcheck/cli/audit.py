"""`shapcheck audit`: an explainer or stored values, on the user's own model and rows.

The command reads its files with `cli.files`, calls `shapcheck.audit`, and writes the results.
A file can leave something open, such as the dtype of a column. If the verdict depends on that, the
audit is repeated with the other reading, and the report says which option settles it.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapcheck.cli.commands import exit_code, progress_bar
from shapcheck.contract.errors import UsageError
from shapcheck.contract.files import check_outputs, write_text

if TYPE_CHECKING:
    from shapcheck.cli.files.inputs import Inputs
    from shapcheck.reports.report import AuditReport
    from shapcheck.trees.shapley import Progress

_TABLE = "CSV, .xlsx, Parquet or a folder of it, or .npy"
_MARKER_HINT = (
    "If XGBoost was given missing=, which its newer files leave out, add --missing NUMBER."
)


class _Group:
    """A heading of `--help`, with one method for each form of option."""

    def __init__(self, parser: argparse.ArgumentParser, title: str) -> None:
        self._add = parser.add_argument_group(title).add_argument

    def value(self, flag: str, form: str, text: str, kind: Any = None, default: Any = None) -> None:
        self._add(flag, metavar=form, help=text, type=kind, default=default)

    def file(self, flag: str, text: str) -> None:
        self.value(flag, "FILE", text, Path)

    def choice(self, flag: str, choices: tuple[str, ...], text: str, default: Any = None) -> None:
        self._add(flag, choices=choices, help=text, default=default)

    def repeated(self, flag: str, form: str, text: str) -> None:
        self._add(flag, action="append", default=[], metavar=form, help=f"{text} (repeatable)")

    def switch(self, flag: str, text: str) -> None:
        self._add(flag, action="store_true", help=text)


def add(subparsers: Any) -> None:
    summary = "check an explainer or stored values on your own fitted model"
    parser = subparsers.add_parser("audit", help=summary, description=summary)
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="the model's own file, a skops file or a pickle"
    )
    parser.add_argument("data", type=Path, metavar="DATA", help=f"the rows to explain ({_TABLE})")

    group = _Group(parser, "what to check")
    group.value(
        "--explainer",
        "NAME",
        "the explainer, named as for `run` (default: shap's choice for the model)",
    )
    group.file("--values", f"stored SHAP values, in place of an explainer ({_TABLE})")
    group.value("--base", "NUMBERS|FILE|COLUMN", "the base value of the stored values")
    group.repeated("--key", "COLUMN", "a column that names each row, to join the values to DATA")
    group.value("--output", "K", "check only this class or target, counted from 0", int)
    group.value("--sample", "N", "check only this many random rows", int)
    group.value(
        "--top",
        "N",
        "how many of a row's strongest features (reason codes) to compare (default: 3)",
        int,
        3,
    )
    rankings = "size", "positive", "negative"
    group.choice(
        "--reasons",
        rankings,
        "rank reason codes by their size, or take only values of one sign (default: size)",
        "size",
    )
    group.switch("--interactions", "check the explainer's interaction values too")
    group.switch("--no-search", "check only your rows, and generate none")
    group.repeated("--include", "NAME", "a hazard from another package, which adds generated rows")
    group.switch(
        "--structure", "say whether the strongest pairs of features act as an AND, an OR or a sum"
    )

    group = _Group(parser, "what the values mean")
    group.file(
        "--background",
        "the explainer's background rows (default: none, for path-dependent values of trees)",
    )
    group.value("--background-weights", "COLUMN|FILE", "a weight for each background row")
    scales = "raw", "probability", "response"
    group.choice("--model-output", scales, "the output that is explained (default: raw)", "raw")
    group.choice(
        "--link",
        ("identity", "logit"),
        "with logit, explain the log-odds of the mean over the background",
    )
    group.repeated("--group", "NAME=COLUMN,…", "columns that count as one feature")
    group.file("--hierarchy", "a linkage matrix of the features, for Owen values (CSV or .npy)")
    group.repeated("--offset", "COLUMN|FILE", "each row's base_margin or init_score")
    group.value(
        "--index",
        "NAME",
        "the kind of values, such as banzhaf or sii (default: the explainer's, or shapley)",
    )
    group.value("--order", "K", "for an interaction index, the most features in one term", int)
    group.value("--sources", "JSON", "the columns from which a pipeline derives each new column")

    group = _Group(parser, "how large an error may be")
    group.choice(
        "--precision", ("float32", "float64"), "the precision in which the values were computed"
    )
    group.value("--decimals", "N", "the values were rounded to N decimals", int)
    group.value(
        "--tolerance",
        "SHARE",
        "accept errors up to this share of a row's largest true value",
        float,
    )

    group = _Group(parser, "how to read the files")
    group.switch("--allow-pickle", "load a pickle or joblib model, which can run any code")
    group.value("--rounds", "N", "explain only the first N boosting rounds", int)
    group.value("--missing", "NUMBER", "the number that marks a missing value", float)
    group.value("--encoding", "NAME", "the encoding of CSV files (default: utf-8)", None, "utf-8")
    group.choice("--decimal-mark", ("point", "comma"), "how to read a number such as 1,234")
    group.repeated(
        "--dtype",
        "[COLUMN=]TYPE",
        "a column type that the file does not keep, such as float32 or day=datetime",
    )
    group.repeated("--text", "COLUMN", "a column of digits that a pipeline takes as text")

    group = _Group(parser, "what to write")
    group.file("--write-exact", "the exact values (CSV, Parquet or .npy)")
    group.file("--write-reasons", "the rows whose reason codes differ (CSV or Parquet)")
    group.file("--json", "the report as JSON")
    group.file("--html", "the report as one HTML page")

    group = _Group(parser, "how to run")
    group.value(
        "--time-limit",
        "SECONDS",
        "the most time to spend on the true values (default: 60)",
        float,
        60,
    )
    group.value("--jobs", "N", "the number of processes, or -1 for all cores", int)
    group.value("--seed", "N", "the seed of the generated rows (default: 0)")
    group.value(
        "--timeout",
        "SECONDS",
        "the time limit of one call, to which time for its rows is added (default: 20)",
    )
    group.value("--memory", "MB", "the memory cap of the explainer (default: 4096)")
    group.switch(
        "--in-process", "call the explainer in this process, with no limit on time or memory"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from shapcheck.api.auditing import audit, with_notes
    from shapcheck.api.suite_run import config_from
    from shapcheck.cli.files.doubts import hint_at_dates, settled
    from shapcheck.cli.files.inputs import load_inputs, with_files

    config = config_from(vars(args), Path.cwd())
    _check_outputs(args)
    inputs = load_inputs(args)

    def audited(arguments: dict[str, Any], progress: "Progress", *, search: bool) -> "AuditReport":
        return audit(
            **arguments,
            explainer=args.explainer,
            key=args.key,
            top=args.top,
            reasons=args.reasons,
            output=args.output,
            model_output=args.model_output,
            link=args.link,
            index=args.index,
            order=args.order,
            time_limit=args.time_limit,
            sample=args.sample,
            precision=args.precision,
            decimals=args.decimals,
            tolerance=args.tolerance,
            search=search,
            include=args.include,
            interactions=args.interactions,
            structure=args.structure,
            seed=config.seed,
            n_jobs=args.jobs,
            progress=progress,
            isolate=config.isolate,
            timeout=config.timeout,
            memory=config.memory,
        )

    def again(arguments: dict[str, Any]) -> "AuditReport":
        with progress_bar() as progress:
            return audited(arguments, progress, search=False)

    try:
        with progress_bar() as progress:
            report = audited(inputs.arguments, progress, search=not args.no_search)
    except UsageError as error:
        # The cause can be in how a file was read, such as a row that was left out.
        message = f"{error}{hint_at_dates(inputs.doubts)}"
        raise UsageError(" ".join([message, *inputs.notes])) from None
    report, doubt = settled(report, inputs, again, needs_exact=bool(args.write_exact))
    hints = [_MARKER_HINT] if inputs.lacks_marker and args.values and report.failures else []
    report = with_notes(report, [*inputs.notes, *hints])
    report = replace(report, audit=with_files(report.audit, inputs.files))
    # A closed pipe must not lose the files, and a full disk must not lose the printed report.
    try:
        print(report)
    finally:
        _write(args, report, doubt)
    if args.write_exact:
        print(_whose_values(args.write_exact, report, inputs), file=sys.stderr)
    return exit_code(report)


def _check_outputs(args: argparse.Namespace) -> None:
    """Refuse a bad output path before the audit starts, so that no work is lost."""
    from shapcheck.cli.files.values import exact_suffix, reasons_suffix

    inputs = [args.model, args.data, args.background, args.values, args.base]
    inputs += [args.background_weights, args.hierarchy, *args.offset]
    check_outputs([args.write_exact, args.write_reasons, args.json, args.html], inputs)
    if args.write_exact:
        exact_suffix(args.write_exact)
    if args.write_reasons:
        reasons_suffix(args.write_reasons)


def _write(args: argparse.Namespace, report: "AuditReport", doubt: str) -> None:
    """Write the files that were asked for, and raise if the exact values cannot be written.

    `doubt` is an open question about the input files on which the exact values depend, if any.
    """
    from shapcheck.cli.files.values import write_exact, write_reasons

    has_sets = report.exact and any(each[1:] for each in report.exact.terms or ())
    if args.write_exact and report.exact and not (has_sets or doubt):
        write_exact(args.write_exact, report.exact)
    if args.write_reasons:
        write_reasons(args.write_reasons, report.reason_codes())
    for path, text in ((args.json, report.to_json), (args.html, report.to_html)):
        if path:
            write_text(path, text())
    if args.write_exact and has_sets:
        raise UsageError(
            f"{args.write_exact} is not written, since that file cannot hold interaction terms. "
            "Take them from shapcheck.exact."
        )
    if args.write_exact and doubt:
        raise UsageError(
            f"{args.write_exact} is not written, since the exact values depend on something that "
            f"the files do not record. {doubt}"
        )
    if args.write_exact and not report.exact:
        raise UsageError(
            f"{args.write_exact} is not written, since the exact values of all rows would take too "
            "long. Raise --time-limit, or give fewer rows."
        )


def _whose_values(path: Path, report: "AuditReport", inputs: "Inputs") -> str:
    """Say which model the written values are of, and how to get those of the whole model."""
    from shapcheck.models.steps import rescaled_by

    model, part = inputs.arguments["model"], report.audit.explained
    if not part:
        said = f"{path} holds the exact values of the whole {type(model).__name__}."
        marker = f" Only NaN was taken as missing. {_MARKER_HINT}"
        return said + marker if inputs.lacks_marker else said
    options = [] if "background" in inputs.arguments else ["add --background FILE"]
    if rescaled_by(model)[1]:
        scale = "probability" if hasattr(model, "predict_proba") else "response"
        options.append(f"add --model-output {scale}")
    if "values" in inputs.arguments:
        options.append("leave out --values")
    return (
        f"{path} holds the exact values of {part}. They are not those of the whole "
        f"{type(model).__name__}. For those, {' and '.join(options) or 'call shapcheck.exact'}."
    )
