"""Each finding comes with a regression test, which fails while the fault is there.

`shapcheck replay --write-test` writes it, the HTML and Markdown reports show it, and
`report.findings[0].failure.test` holds its text. How the test gets the explainer depends on where
that is defined.

Explainer - In the test:
    A built-in one: The test has the library's own calls, and needs only NumPy and the libraries
        under test.
    Yours, in a module: The test imports it, so your fix turns the test green. It needs shapcheck,
        and starts from the folder of the run.
    A function of a script or notebook: If it uses only imports, the test has a copy. Fix the copy,
        or replace it with an import.
    Any other: The test has a function marked `EDIT`, and fails until you replace that.

- A small tree is fitted on a few rows, if the library then makes the same tree. Otherwise the test
  loads the model's dump, which is longer and may set private attributes.
- A sampler runs with the seeds and the budget at which it failed.
- A crash, a hang or too much memory is tested in a child process. A hang gets at least 20 seconds.
- A check from another package that declares no `regression` code is replaced by a comparison with
  the exact values, which may pass.
- The test makes only the calls of its own case, so a fault that needs earlier calls may not show.

Implementation:

The file builds the small model, calls the explainer and compares the result with literal numbers.
Its parts come from those who know them: the model's text from its `ModelSpec`, a built-in
explainer's call from `adapters.snippet`, and the assertion from the check's `regression` code.

A check that makes one call is written inline, as one plain test function. A check that makes
several gets the functions `explain`, `make_model` and `rows`, which its code calls. The file ends
with a copy of each function of `harness` that it uses.
"""

import ast
import inspect
import keyword
import os
import pprint
import re
import sys
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck import adapters
from shapcheck.adapters.interface import Usage
from shapcheck.cases import Case, ViewCase
from shapcheck.cases.containers import CONTAINERS, with_row_axis
from shapcheck.cases.written import refit_source
from shapcheck.checks import CHECKS, Check, explanations, variations
from shapcheck.checks.check import EFFICIENCY, EXACT_MATRIX, EXACT_VALUES, Equality, Regression
from shapcheck.checks.sampling import ACCUSE_T, BRIEF, RARE, SEEDS, spaced_seeds
from shapcheck.checks.trial import FIRST_BUDGET
from shapcheck.contract import extensions, kinds
from shapcheck.engine.config import RunConfig
from shapcheck.engine.results import Failure, Result
from shapcheck.games import MOBIUS_INDICES, declared_index
from shapcheck.reports.bug import model_text
from shapcheck.reports.regression import harness
from shapcheck.runners.command import Command
from shapcheck.runners.targets import Target

__all__ = ["regression_test"]

_WIDTH = 100
_DOCSTRING = '"""A regression test, written by shapcheck. It fails while the fault is there."""'
_HELPERS: dict[str, Any] = {
    **{name: each for name, each in vars(harness).items() if inspect.isfunction(each)},
    **{each.__name__: each for each in (*explanations.ASSERTIONS, explanations.as_numbers)},
    "spaced_seeds": spaced_seeds,
}
# The imports that a helper or an array may need, by the pattern that shows the need.
_IMPORTS = {
    **{
        rf"(?<![\w.]){name}\.\w": f"import {name}"
        for name in ("faulthandler", "itertools", "os", "random", "subprocess", "sys", "threading")
    },
    r"\btime\.sleep": "import time",
    r"\bSimpleNamespace\(": "from types import SimpleNamespace",
    r"(?<![\w.'\"])inf\b": "from numpy import inf",
    r"(?<![\w.'\"])nan\b": "from numpy import nan",
}
_IMPORT_LINE = re.compile(r"^ *((?:import|from) [\w.]+(?: as \w+| import [\w, ]+)?)\n+", re.M)
_ONE_CALL = re.compile(r"explain\(make_model\(\), \*rows\(\)(, interactions=True)?, \*\*options\)")
# A library may give one base value for all rows.
_BROADCAST = "\nactual = np.broadcast_to(actual, np.shape(expected))"
# A snippet's variable for each part of a result.
_PARTS = {"values": "values", "base": "base_value", "interactions": "interaction_values"}


def regression_test(target: Target, result: Result) -> str:
    """Return the text of a pytest file for a result that has a failure."""
    assert result.failure is not None
    try:
        return _TestFile(target, result, result.failure).text()
    except Exception as error:
        # This runs the regression code of other packages, and an error must not lose the verdict.
        problem = f"No test could be written for this failure: {error!r}"
        return f"{_DOCSTRING}\n\nraise NotImplementedError({problem!r})\n"


class _TestFile:
    """Writes one file. Its methods return statements, and collect the definitions they need."""

    def __init__(self, target: Target, result: Result, failure: Failure) -> None:
        # Only a failure of an audit lacks these.
        assert failure.case is not None
        assert failure.truth is not None
        assert failure.bound is not None
        self.target, self.result, self.failure = target, result, failure
        self.truth, self.bound = failure.truth, failure.bound
        self.explainer, self.case = target.explainer, failure.case
        self.index = declared_index(self.explainer.index, self.explainer.order)
        players = self.case.game.player_count(self.case.n_features)
        self.shape = len(self.case.X), players, *failure.truth.values.shape[2:]
        self.is_built_in = adapters.is_built_in(target.explainer)
        self.function = None if self.is_built_in else _locate(target)
        self.definitions: list[str] = []
        code = _regression_code(result.check)
        self.code = code(failure.fault, failure.truth) if callable(code) else code

    def text(self) -> str:
        tests = self._tests(self._statements())
        code = "\n\n\n".join([*dict.fromkeys(self.definitions), *tests[:-1]])
        code = "\n\n\n".join([code, *_helpers_used(code), tests[-1]])
        code = re.sub(r" *nan, inf = np.nan, np.inf\n", "", code)
        imports = {"import numpy as np", *_IMPORT_LINE.findall(code)} - {"from typing import Any"}
        imports |= {line for pattern, line in _IMPORTS.items() if re.search(pattern, code)}
        if self.function and self.function.source.startswith("import sys\n"):
            imports.add("import sys")
        code = _without_annotations(_IMPORT_LINE.sub("", code))
        # The summary must not be on line 2, where Python would read "coding:" as an encoding.
        head = [_DOCSTRING, self._summary(), _import_block(imports)]
        head += [self.function.source.removeprefix("import sys\n")] if self.function else []
        return "\n\n".join(head) + re.sub(r"\n{4,}", "\n\n\n", f"\n\n\n{code}\n")

    def _summary(self) -> str:
        failure = self.failure
        facts = {"Cause": failure.cause, "Boundary": failure.boundary}
        facts["Model"] = model_text(self.case)
        lines = [f"{label}: {text}" for label, text in facts.items() if text]
        return _comment("\n".join([f"{self.result.id}: {failure.fault.message}", *lines]))

    def _tests(self, body: str) -> list[str]:
        """Return the test function and the script's entry. A fatal fault gets a child process."""
        name = "test_" + re.sub(r"\W", "_", self.result.check, flags=re.ASCII)
        fault, main = self.failure.fault, 'if __name__ == "__main__":\n    '
        if not fault.is_fatal:
            return [_function(f"{name}()", body), f"{main}{name}()"]
        setup = [f"__import__({module!r})" for module in self.explainer.requires if self.function]
        megabytes = f"megabytes={fault.limit or RunConfig.memory:g}"
        if fault.kind == "memory" and self.function and self.failure.is_program:
            setup.append(f"{self.function.name}.function.limit({megabytes})")
        elif fault.kind == "memory":
            setup.append(f"limit_memory({megabytes})")
        if fault.kind == "hung":
            # Shrinking lowers the limit, and a first call may need time to compile.
            setup.append(f"limit_time(seconds={max(fault.limit or 0, RunConfig.timeout):g})")
        return [
            _function("check()", "\n".join([*setup, body])),
            _function(f"{name}()", "run_in_subprocess(__file__)"),
            f'{main}check() if "--here" in sys.argv else {name}()',
        ]

    # The assertions

    def _statements(self) -> str:
        code = self.code
        if code is None:
            exact = EXACT_VALUES if self.truth.interactions is None else EXACT_MATRIX
            code = exact if self.explainer.index in ("shapley", *MOBIUS_INDICES) else EFFICIENCY
            note = "# The check has no regression code, so this compares with the exact answer.\n"
            return note + self._equality(code)
        if isinstance(code, Equality):
            return self._equality(code)
        body = self._linked(code)
        if not self.explainer.sampling:
            return body
        # A seed of 0 is false in Python, and is often taken for no seed.
        seeds = list(dict.fromkeys([self.failure.seed, 0]))
        is_inline = body != code
        options = "" if is_inline else 'options = {"seed": seed, "budget": budget}\n'
        return f"budget = {FIRST_BUDGET}\nfor seed in {seeds}:\n{_indented(options + body)}"

    def _equality(self, code: Equality) -> str:
        wanted = "" if self.truth.interactions is None else ", interactions=True"
        call = f"result = explain(make_model(), *rows(){wanted}, **options)"
        sides = f"actual = {code.actual}\nexpected = {code.expected}"
        steps = self._linked("\n".join(filter(None, [call, code.before, sides])))
        if code.expected == "BASE" and self.is_built_in:
            steps += _BROADCAST
        # Without code of its own, the check's mismatch is not between these two expressions.
        mismatch = self.failure.fault.mismatch if self.code else None
        entry = str(list(mismatch.where)) if mismatch else ""
        bound = (code.terms or 1) * float(self.bound.max())
        if self.explainer.sampling:
            signature = "compare(**options)" if call in steps else "compare(seed, budget)"
            compare = f"{steps}\nreturn np.array([actual{entry}, expected{entry}])"
            runs = self._sampled(mismatch.bound if mismatch else bound)
            return f"{_function(signature, compare)}\n\n{runs}"
        if code.terms is None and not mismatch:
            return f"{steps}\nassert np.isfinite(actual).all() and np.isfinite(expected).all()"
        tolerance, error = float(f"{1.05 * bound:.2g}"), np.inf
        if mismatch:
            error = abs(float(mismatch.actual[mismatch.where] - mismatch.expected[mismatch.where]))
        # One tolerance serves all entries, unless it would hide the wrong one.
        if mismatch and (code.terms is None or error <= 2 * tolerance):
            tolerance = mismatch.bound
        else:
            entry = ""
        actual = "actual"
        if (plain := re.search(r"^actual = ([\w.]+)\n", steps, re.M)) and _BROADCAST not in steps:
            steps, actual = steps.replace(plain[0], ""), plain[1]
        options = f"rtol=0, atol={tolerance!r}" + (
            "" if code.expected.isupper() else ", equal_nan=False"
        )
        return f"{steps}\nnp.testing.assert_allclose({actual}{entry}, expected{entry}, {options})"

    def _sampled(self, bound: float) -> str:
        """Run a sampler with the seeds and the budget at which it failed."""
        seed, budget = self.failure.seed, self.failure.fault.budget or BRIEF[-1][1]
        allowed = repr(bound)
        if not self.code:
            allowed += f" + {RARE} / {budget} * np.abs(runs).max()"
        elif self.failure.fault.budget is None:
            # A single run went wrong, and not the mean.
            return (
                f"assert_finite(compare(seed={seed}, budget={FIRST_BUDGET}))\n"
                f"for count, budget in {BRIEF}:\n"
                f"    seeds = spaced_seeds({seed}, count, budget)\n"
                "    assert_finite(compare(seed=seed, budget=budget) for seed in seeds)"
            )
        return (
            f"seeds = spaced_seeds({seed}, count={SEEDS}, budget={budget})\n"
            f"runs = [compare(seed=seed, budget={budget}) for seed in seeds]\n"
            f"assert_mean_within(runs, {allowed}, standard_errors={ACCUSE_T})"
        )

    def _linked(self, code: str) -> str:
        """Return the check's code as it stands in the test, and define what it names."""
        text = self._inline(code)
        if text is None:
            text = code if self.explainer.sampling else code.replace(", **options", "")
            self._define_case(_names(text))
        truth, mismatch = self.truth, self.failure.fault.mismatch
        predictions = truth.values.sum(axis=1) + np.asarray(truth.base)
        if mismatch and isinstance(self.code, Equality) and self.code.expected == "PREDICTIONS":
            # The model's own predictions can differ from the exact sum by rounding.
            predictions = mismatch.expected
        constants = {
            "VALUES": truth.values,
            "BASE": truth.base,
            "INTERACTIONS": truth.interactions,
            "PREDICTIONS": predictions,
            "BOUND": self.bound,
        }
        for name, numbers in constants.items():
            literal = array(np.asarray(numbers))
            text = re.sub(rf"^expected = {name}$", f"expected = {literal}", text, flags=re.M)
            if name in _names(text):
                self.definitions.append(f"{name} = {literal}")
        return text

    # A check that makes one call

    def _inline(self, code: str) -> str | None:
        """Write the model, the rows and the call in place. Return None if the code needs more."""
        call, _, rest = code.partition("\n")
        found = _ONE_CALL.search(call)
        if found and call.startswith("explanation = "):
            # A snippet has this variable already.
            lines = self._call(self.case, False).replace("returned = ", "explanation = ")
            return "\n\n".join([self._inline_case(_names(f"{lines} {rest}")), lines, rest])
        shared = {"explain", "rows", "settings", "options", "BACKGROUND", "X", "make_model"}
        if not found or shared & _names(rest.replace("X.shape", "")):
            return None
        if self.index.is_flat:
            return None
        lines = self._call(self.case, bool(found[1]) or self.index.order > 1)
        result = self._result(lines, self.shape, is_copy_allowed=True)
        parts = {part: name for part, name in _PARTS.items() if _assigns(lines, name)}
        if call == found[0]:
            lines = lines.replace("returned = ", "") if self.function else lines
        elif call == f"assert_finite(copies({found[0]}))":
            rest = f"assert_finite(copies({result}))" if self.function else self._shapes(parts)
        elif call != f"result = {found[0]}":
            return None
        else:
            rest = re.sub(r"\btotal\(([\w.]+), (\d|\(1, 2\))\)", r"\1.sum(\2, dtype=float)", rest)
            if self.is_built_in:
                rest = rest.replace("base_of(result, BASE)", parts.get("base", "BASE"))
                rest = re.sub(r"\bresult\.(\w+)", lambda m: parts.get(m[1], m[0]), rest)
            if not {"base_value", "result"} & _names(rest):
                lines = lines.replace("\nbase_value = explainer.expected_value", "")
            if "result" in _names(rest):
                lines += f"\nresult = {result}"
        if "as_attribution(" in lines + rest:
            lines = f"from shapcheck import as_attribution\n{lines}"
        return "\n\n".join(filter(None, [self._inline_case(_names(lines)), lines, rest]))

    def _inline_case(self, names: set[str]) -> str:
        helpers, _, body = (source := self._model_source()).partition("def make_model():\n")
        if re.search(r"def (?!model\()", body):  # Its own helpers could hide those of the test.
            helpers, body = source, "return make_model()"
        self.definitions.append(helpers.strip())
        steps, _, model = textwrap.dedent(body).strip().rpartition("\nreturn ")
        model = model.removeprefix("return ")
        lines = [steps, "" if model == "model" else f"model = {model}"]
        X, background = self._rows(self.case, array(self.case.shown()[0]))
        given = {name: _literal(value) for name, value in self.case.settings().items()}
        given = dict.fromkeys(self.explainer.settings, "None") | given
        given = {"X": X, "background": background, **given}
        if self.is_built_in:
            given = {name: text for name, text in given.items() if text != "None"}
        lines += [f"{name} = {text}" for name, text in given.items() if name in names]
        return "\n".join(filter(None, lines))

    def _shapes(self, parts: dict[str, str]) -> str:
        """Assert that each part of a built-in's output is finite and has the right shape."""
        rows, players, *outputs = self.shape
        bases = dict.fromkeys((*first, *outputs) for first in ([], [1], [rows]))
        rules = {"values": f"== {self.shape}", "base": f"in {list(bases)}"}
        rules["interactions"] = f"== {(rows, players, players, *outputs)}"
        return "\n".join(
            f"assert np.shape({name}) {rules[part]}\nassert np.isfinite({name}).all()"
            for part, name in parts.items()
        )

    # A check that makes several calls

    def _define_case(self, names: set[str]) -> None:
        """Define `make_model`, `rows` and `explain`, and the variants that the code names."""
        case = other = self.case
        if "other_rows" in names:
            other = variations.named(case, self.failure.fault.variation).case
        models = {"make_model": case.model, "make_other_model": other.model}
        if "make_scaled_model" in names and (scaled := case.model.scaled(-2.0)):
            models["make_scaled_model"] = scaled
        if names & {"make_first_part", "make_second_part"} and (parts := case.model.parts()):
            models["make_first_part"], models["make_second_part"] = parts
        for name in (name for name in models if name in names):
            helpers, _, body = models[name].source(case.model_class).partition("def make_model(")
            self.definitions += [helpers.strip(), f"def {name}({body}".strip()]
        data = dict(zip(("X", "BACKGROUND"), case.shown(), strict=True))
        self.definitions.append("\n".join(f"{name} = {_literal(x)}" for name, x in data.items()))
        given = ", ".join(self._rows(case, "X[which].copy()", "BACKGROUND.copy()"))
        self.definitions.append(_function("rows(which=slice(None))", f"return {given}"))
        if "other_rows" in names:
            given = ", ".join(self._rows(case, array(other.shown()[0]), _literal(other.shown()[1])))
            self.definitions.append(_function("other_rows()", f"return {given}"))
        for name, each in (("settings", case), ("other_settings", other)):
            if name in names or (name == "settings" and self.explainer.settings):
                values = (
                    f"{s}={_literal(each.settings().get(s))}" for s in self.explainer.settings
                )
                self.definitions.append(_function(f"{name}()", f"return dict({', '.join(values)})"))
        self.definitions.append(self._explain(other, bool(names & {"interactions", "all_outputs"})))

    def _explain(self, other: Case, may_ask_interactions: bool) -> str:
        has_shape = self.case.traits.isdisjoint({"single_row", "native"})
        count = "X.shape[0]" if has_shape else self.shape[0]
        count = "len(X)" if isinstance(self.case, ViewCase) else count
        shape = f"({count}, {', '.join(map(str, self.shape[1:]))})"

        def answer(case: Case, interactions: bool | None) -> str:
            lines = self._call(case, interactions)
            result = self._result(lines, shape, is_copy_allowed=False)
            if self.index.is_flat:
                returned = "returned" if self.function else "None"
                result = f"with_terms({result}, {returned}, order={self.index.order})"
            return f"{lines}\nreturn {result}"

        def either(case: Case) -> str:
            if self.function or not may_ask_interactions:
                return answer(case, None if self.function else self.index.order > 1)
            return _branches("interactions", answer(case, True), answer(case, False))

        body, settings = either(self.case), self.explainer.settings
        # A snippet is written for the arguments that are given, and the other case's may differ.
        for name in sorted({*settings} & (self.case.settings().keys() ^ other.settings()))[:1]:
            test = f"{name} is {'not ' if name in other.settings() else ''}None"
            body = _branches(test, either(other), body)
        signature = f"model, X, background, interactions={self.index.order > 1}"
        signature += ", *, seed, budget" if self.explainer.sampling else ""
        if settings:
            used = [name for name in settings if name in _names(body)]
            lookups = "".join(f'{name} = given["{name}"]\n' for name in used)
            body = f"given = settings() | changed\n{lookups}{body}" if used else body
            signature += ", **changed"
        return _function(f"explain({signature})", body)

    # What both forms share

    def _model_source(self) -> str:
        fitted = refit_source(self.case, tolerance=float(self.bound.min()) / 16)
        return fitted or self.case.model.source(self.case.model_class)

    def _rows(self, case: Case, X: str, background: str = "") -> tuple[str, str]:
        """Return expressions for X and the background in their containers, such as DataFrames."""

        def converted(rows: str, container: str) -> str:
            if container == "array":
                return f"{rows}.tolist()" if case.model_class == kinds.TEXT else rows
            self.definitions.append(source := case.model.present_source(container).strip())
            return f"{source.removeprefix('def ').partition('(')[0]}({rows})"

        if (own := case.shown()[1]) is None:
            return converted(X, case.containers[0]), "None"
        background = background or array(own)
        return converted(X, case.containers[0]), converted(background, case.containers[1])

    def _call(self, case: Case, interactions: bool | None) -> str:
        """Return the explainer's call. For None, it passes on the variable `interactions`."""
        is_one_row = "single_row" in case.traits
        if not self.function:
            snippet = self._snippet(case, bool(interactions))
            if isinstance(case, ViewCase):
                table = self._as_table(case, "explanation")
                return snippet.replace("explanation.values, explanation.base_values", table)
            return snippet + (f"\nvalues = np.reshape(values, {self.shape})" if is_one_row else "")
        given = {name: name for name in self.explainer.arguments}
        if "interactions" in given and interactions is not None:
            given["interactions"] = str(interactions)
        arguments = ", ".join(f"{name}={value}" for name, value in given.items())
        call = f"{self.function.name}({arguments})"
        if is_one_row:
            self.definitions.append(
                f"from typing import Any\n\n\n{inspect.getsource(with_row_axis)}"
            )
            call = f"with_row_axis({call}, {len(self.shape)})"
        return f"returned = {self._as_table(case, call) if isinstance(case, ViewCase) else call}"

    def _as_table(self, case: ViewCase, returned: str) -> str:
        """Return an expression for the values and the base, with a value for each word or cell."""
        expression, helpers = case.model.table_source(returned, case.places)
        self.definitions += [inspect.getsource(helper).strip() for helper in helpers]
        return expression

    def _snippet(self, case: Case, interactions: bool) -> str:
        given = {*case.settings(), *("background" for _ in case.game.backgrounds)}
        usage = Usage(
            model_class=case.model_class,
            given=frozenset(given & {*self.explainer.arguments}),
            outputs=self.shape[2] if len(self.shape) > 2 else 0,
            interactions=interactions and "interactions" in self.explainer.arguments,
            is_sparse="sparse" in CONTAINERS[case.containers[0]].traits,
        )
        return adapters.snippet(self.explainer.name, usage)

    def _result(self, call: str, shape: object, *, is_copy_allowed: bool) -> str:
        """Return an expression that has the call's `values`, `base` and `interactions`."""
        if not self.function:
            parts = (name if _assigns(call, name) else "None" for name in _PARTS.values())
            return f"unpack(({', '.join(parts)}), shape={shape})"
        # The module of an imported explainer needs shapcheck anyway.
        reader = "as_attribution" if self.function.is_imported and is_copy_allowed else "unpack"
        return f"{reader}(returned, shape={shape})"


def _regression_code(check: str) -> Regression | None:
    if check in extensions.offered("checks") and check not in CHECKS:
        found: Check = extensions.load("checks", check, Check)
        return found.regression
    return CHECKS[check].regression if check in CHECKS else None


def _helpers_used(code: str) -> list[str]:
    """Return the source of each helper that the code calls, directly or through another."""
    sources: dict[str, str] = {}
    while new := [
        name
        for name in _HELPERS
        if name not in sources and re.search(rf"(?<![\w.]){name}[(,]", code)
    ]:
        sources |= {name: inspect.getsource(_HELPERS[name]).strip() for name in new}
        code = "\n".join(sources.values())
    return list(sources.values())


# The user's own explainer

# The names that a test may define. The explainer and its imports must not take them.
_RESERVED = re.compile(
    r"(test|make_|other|as_|load_|fit|with_|base|background|interaction).*|model|returned|explanation"
    r"|X|BACKGROUND|VALUES|BASE|INTERACTIONS|PREDICTIONS|BOUND"
    r"|result|explain|rows|settings|check|compare|options|seeds?|budget|runs|given|changed|actual"
    r"|expected|exact|each|link|groups|hierarchy|mask|mean|covariance|model_output|y|first|before|again"
    r"|parts|models|alone|between|values|spread|results|later|calls|small|large|shell|filled"
)
_PLACEHOLDER = """\

# EDIT: the explainer has no name to import it by. Replace this function with it.
def explainer(**arguments):
    raise NotImplementedError("EDIT: replace this function with the explainer, or import it.")"""


@dataclass(frozen=True)
class _Function:
    """The name by which a test calls the user's explainer, and the code that defines the name."""

    name: str
    source: str
    is_imported: bool = False


def _locate(target: Target) -> _Function:
    """Import the explainer if it has a name. Otherwise paste it, or leave a place for it."""
    function = target.explainer.function
    place = target.locator.name.replace("::", ":") if target.locator else ""
    way = target.explainer.way_name
    place = place.removesuffix(f"+{way}")
    if offered := extensions.offered("explainers").get(place):
        place = offered.value
    module, _, attribute = place.rpartition(":")
    if target.locator and target.locator.files:
        module = target.locator.files[-1][1]
    if module and way:
        whole = _imported(module, attribute)
        return replace(whole, name=f'{whole.name}.ways["{way}"]')
    if isinstance(function, Command) and not module:
        return _declared_again(function, target.explainer.game)
    if found := (module, attribute) if module else _home(function):
        return _imported(*found)
    return _pasted(function) or _Function("explainer", _PLACEHOLDER)


def _declared_again(command: Command, game: str) -> _Function:
    """Declare a command that cannot be imported. The test only calls it, and needs no options."""
    inside = Path(command.cwd).is_relative_to(Path.cwd())
    folder = os.path.relpath(command.cwd) if inside else command.cwd
    options = f"cwd={folder!r}, game={game!r}" + ', models="ensemble"' * (game == "path_dependent")
    source = f"import shapcheck\n\nexplainer = shapcheck.command({list(command.argv)!r}, {options})"
    return _Function("explainer", source, is_imported=True)


def _home(value: Any) -> tuple[str, str] | None:
    """Return the module and the name by which another process can import a function or class."""
    module, name = getattr(value, "__module__", None) or "__main__", getattr(value, "__name__", "")
    is_there = getattr(sys.modules.get(module), name, None) is value
    return (module, name) if is_there and module != "__main__" else None


def _imported(module: str, attribute: str) -> _Function:
    """`module` is a module's name or the path of its file."""
    is_path = module.endswith(".py")
    path = module if is_path else getattr(sys.modules.get(module), "__file__", None)
    lines = []
    if path and (is_path or "site-packages" not in Path(path).parts):
        file = Path(path).resolve()
        root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
        if is_path:
            module = ".".join(file.relative_to(root).with_suffix("").parts)
        elif (depth := module.count(".") + (file.stem == "__init__")) < len(file.parents):
            root = file.parents[depth]
        folder = os.path.relpath(root) if root.is_relative_to(Path.cwd()) else str(root)
        lines.append(f"import sys\nsys.path.insert(0, {folder!r})")
    name = attribute if _is_free(attribute) else "explainer"
    if all(_is_name(part) for part in [*module.split("."), attribute]):
        lines.append(f"from {module} import {attribute}" + f" as {name}" * (name != attribute))
    else:
        name = "explainer"
        lines.insert(0, "import importlib\nimport operator")
        found = f"importlib.import_module({module!r})"
        lines.append(f"explainer = operator.attrgetter({attribute!r})({found})")
    return _Function(name, "\n".join(lines), is_imported=True)


def _pasted(function: Any) -> _Function | None:
    """Return the source of a function from a script or a notebook, if it stands alone.

    It may use imports and numbers from outside. Other data may be private, or may change.
    """
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return None
    try:
        node = ast.parse(_without_annotations(textwrap.dedent(inspect.getsource(function)))).body[0]
        outside = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    except (OSError, SyntaxError, ValueError):
        return None
    if not isinstance(node, ast.FunctionDef) or node.name != function.__code__.co_name:
        return None
    node.decorator_list, node.name = [], node.name if _is_free(node.name) else "explainer"
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    local = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    local |= {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    # A default may name a variable that is gone, as in `k=k`.
    defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
    if any(isinstance(each, ast.Name) for default in defaults for each in ast.walk(default)):
        return None
    imports = []
    for name in sorted(({each.id for each in names} - local) & outside.keys()):
        value = outside[name]
        if value is np and name == "np":
            continue
        if inspect.ismodule(value) and _is_free(name):
            imports.append(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif type(value) in (bool, int, float) and abs(value) < np.inf and _is_free(name):
            imports.append(f"{name} = {value!r}")
        elif (home := _home(value)) and home[1] == name and _is_free(name):
            imports.append(f"from {home[0]} import {name}")
        else:
            return None
    return _Function(
        node.name, "\n".join([*imports, *[""] * (2 if imports else 1), ast.unparse(node)])
    )


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _is_free(name: str) -> bool:
    is_taken = name in _HELPERS or name == "np" or hasattr(sys.modules["builtins"], name)
    return _is_name(name) and not is_taken and not _RESERVED.fullmatch(name)


# Python text


def array(numbers: Any) -> str:
    """Write an array with exact floats. The text may name `nan` and `inf`."""
    if np.ndim(numbers) == 0:
        return repr(np.asarray(numbers).item())
    text = pprint.pformat(np.asarray(numbers).tolist(), width=_WIDTH - 24, compact=True)
    return f"np.array(\n{_indented(text)}\n)" if "\n" in text else f"np.array({text})"


def _literal(value: object) -> str:
    return array(value) if isinstance(value, np.ndarray) else repr(value)


def _names(code: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])\w+", code))


def _assigns(code: str, name: str) -> bool:
    return bool(re.search(rf"^(\w+, )*{name}(, \w+)* = ", code, re.M))


def _indented(code: str) -> str:
    return textwrap.indent(code.strip(), "    ")


def _function(signature: str, body: str) -> str:
    return f"def {signature}:\n{_indented(body)}"


def _branches(condition: str, if_true: str, if_false: str) -> str:
    """Join two blocks that each end by returning. Their common first lines are written once."""
    if if_true == if_false:
        return if_true
    first, second = (re.split(r"\n(?=\w)", block) for block in (if_true, if_false))
    shared = next(at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    branch = _indented("\n".join(first[shared:]))
    return "\n".join([*first[:shared], f"if {condition}:", branch, *second[shared:]])


def _import_block(lines: set[str]) -> str:
    """Sort imports, with those of the standard library first."""
    ordered = sorted(lines, key=lambda line: (line.startswith("from"), line))
    standard = [line for line in ordered if line.split()[1] in sys.stdlib_module_names]
    groups = standard, [line for line in ordered if line not in standard]
    return "\n\n".join("\n".join(group) for group in groups if group)


def _without_annotations(code: str) -> str:
    """Remove the type annotations from signatures, whose names the test does not import."""
    lines = code.split("\n")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.FunctionDef) and lines[node.lineno - 1].endswith(":"):
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
            lines[node.lineno - 1] = (
                f"{' ' * node.col_offset}def {node.name}({ast.unparse(node.args)}):"
            )
    return "\n".join(lines)


def _comment(text: str) -> str:
    """Write text as a comment that none of its characters can end."""
    lines = (
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in text.split("\n")
    )
    wrapped = (part for line in lines for part in textwrap.wrap(line, _WIDTH - 2) or [""])
    return "\n".join(f"# {line}".rstrip() for line in wrapped)
