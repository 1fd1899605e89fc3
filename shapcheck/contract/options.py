"""The options of a run. pytest loads this in every run, so it imports nothing heavy."""

from typing import Any, Literal, NamedTuple


class Option(NamedTuple):
    """One option of a run.

    It is `--shapcheck-NAME` or `shapcheck_NAME` under pytest, and `--NAME` on the command line.

    Attributes:
        value: What its value is called, or None for a switch.
    """

    name: str
    value: str | None
    help: str
    repeats: bool = False

    @property
    def flag(self) -> str:
        return self.name.replace("_", "-")

    @property
    def ini_type(self) -> Literal["args", "bool", "float", "int", "string"]:
        if self.repeats or self.value is None:
            return "args" if self.repeats else "bool"
        return (
            "int" if self.value == "N" else "float" if self.value in ("SECONDS", "MB") else "string"
        )

    @property
    def for_argparse(self) -> dict[str, Any]:
        if self.value is None:
            return {"action": "store_true", "default": None, "help": self.help}
        action = "append" if self.repeats else "store"
        return {"action": action, "metavar": self.value, "help": self.help}


OPTIONS = (
    Option("profile", "NAME", "how many cases to try: quick, default or thorough"),
    Option("seed", "N", "the seed of the random search (default: 0; fresh if thorough)"),
    Option("search_time", "SECONDS", "how long the thorough profile searches (default: 60)"),
    Option(
        "select",
        "PATTERN",
        'run only these model kinds, scenarios or checks, such as xgboost or "nan-*" (repeatable)',
        repeats=True,
    ),
    Option(
        "deselect",
        "PATTERN",
        "leave out these model kinds, scenarios or checks, even if selected (repeatable)",
        repeats=True,
    ),
    Option(
        "include",
        "NAME",
        "add another package's oracle, scenario, hazard or check (repeatable)",
        repeats=True,
    ),
    Option("baseline", "FILE", "the file of known failures, which do not fail the run"),
    Option("update_baseline", None, "record this run's failures and passes in the baseline"),
    Option("json", "FILE", "write a JSON report"),
    Option("markdown", "FILE", "write a Markdown report, as for a CI job summary"),
    Option("html", "FILE", "write a report as one HTML page"),
    Option(
        "cases", "DIR", "the folder in which failing cases are saved (default: .shapcheck/cases)"
    ),
    Option(
        "timeout",
        "SECONDS",
        "the time limit of one call; the first call and a sampler's large budgets get more "
        "(default: 20)",
    ),
    Option(
        "memory",
        "MB",
        "the memory that the explainer may use beyond its libraries, on Linux (default: 4096)",
    ),
    Option(
        "in_process", None, "call the explainer in this process, with no limit on time or memory"
    ),
)
