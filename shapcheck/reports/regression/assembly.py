"""Puts the file of a regression test together."""

import inspect
import re
from collections.abc import Iterator

import numpy as np

from shapcheck.cases import Case
from shapcheck.checks import CHECKS, Check, variations
from shapcheck.checks.regression import Equality, Regression
from shapcheck.checks.statistics import spaced_seeds
from shapcheck.contract import extensions
from shapcheck.engine.results import Failure, Result
from shapcheck.engine.settings import Settings
from shapcheck.games import MobiusIndex, declared_index
from shapcheck.reports.bug import model_text
from shapcheck.reports.regression import explainers, harness
from shapcheck.reports.regression.copying import Copier
from shapcheck.reports.regression.statements import statements
from shapcheck.reports.regression.text import array, comment, indented, literal
from shapcheck.runners.targets import Target

_DOCSTRING = '''\
"""A regression test, written by shapcheck.

It fails while the fault is there. Run it with pytest, or with python.
BOUND is the rounding error that is allowed, by row.
"""'''
_IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
_DEFINED = re.compile(r"^(?:def |class )?(\w+)(?=\(|:| =)", re.MULTILINE)
# The arguments and locals of `explain`, which must not hide the explainer.
_LOCALS = ("model", "X", "background", "interactions", "seed", "budget", "other", "returned")
_OTHER_NAMES = ("explain", "check", *_LOCALS)


def regression_test(target: Target, result: Result) -> str:
    """The text of a pytest file for a result that has a failure."""
    assert result.failure is not None
    try:
        return _file(target, result, result.failure)
    except Exception as error:
        # This reads the user's code, and an error in that must not lose the verdict.
        problem = f"No test could be written for this failure: {error!r}"
        return f"{_DOCSTRING}\n\nraise NotImplementedError({problem!r})\n"


def _file(target: Target, result: Result, failure: Failure) -> str:
    code = _code_of(result.check)
    test = _test(target, result, failure, statements(target.explainer, code, failure))
    named = set(re.findall(r"\w+", test + _explain(target, "", failure)))
    numbers = _constants(failure, code, named)
    case = "\n\n\n".join(_case(target.explainer.settings, failure, named, numbers))
    imports = {"import numpy as np", *map(str.strip, _IMPORT.findall(case))}
    if special := sorted(set(re.findall(r"(?<![\w.'\"])(?:inf|nan)\b", case))):
        imports |= {f"from numpy import {name}" for name in special}
    case = re.sub(r"\n{4,}", "\n\n\n", _IMPORT.sub("", case))
    reserved = {*_DEFINED.findall(case), *(line.split()[-1] for line in imports), *_OTHER_NAMES}
    own = Copier(harness.__name__, imports, reserved)
    for name, helper in {**vars(harness), "spaced_seeds": spaced_seeds}.items():
        if inspect.isfunction(helper) and name in {"unpack", *named}:
            own.name(helper, name)
    name, copied = explainers.include(target, own.imports, own.taken)
    lines = sorted(copied.imports, key=lambda line: (line.startswith("from"), line))
    head = "\n\n".join([_DOCSTRING, _about(result, failure), "\n".join(lines)])
    explain = _explain(target, name, failure)
    parts = [head, *copied.definitions, case.strip(), explain, *own.definitions, test]
    return "\n\n\n".join(parts)


def _code_of(check: str) -> Regression | None:
    if check in extensions.offered("checks") and check not in CHECKS:
        found: Check = extensions.load("checks", check, Check)
        return found.regression
    return CHECKS[check].regression if check in CHECKS else None


def _constants(failure: Failure, code: Regression | None, named: set[str]) -> list[str]:
    """The exact numbers that the test names, and the rounding that it allows."""
    truth, mismatch = failure.truth, failure.fault.mismatch
    predictions = truth.values.sum(axis=1) + np.asarray(truth.base)
    if mismatch and isinstance(code, Equality) and code.expected == "PREDICTIONS":
        # The model's own, which can differ from the exact sum by rounding.
        predictions = mismatch.expected
    constants = {
        "VALUES": truth.values,
        "BASE": truth.base,
        "INTERACTIONS": truth.interactions,
        "PREDICTIONS": predictions,
        "BOUND": failure.bound,
    }
    return [f"{name} = {array(np.asarray(x))}" for name, x in constants.items() if name in named]


def _about(result: Result, failure: Failure) -> str:
    facts = {
        "Cause": failure.cause,
        "Boundary": failure.boundary,
        "Model": model_text(failure.case),
    }
    lines = [f"{label}: {text}" for label, text in facts.items() if text]
    return comment("\n".join([result.id, failure.fault.message, *lines]))


def _case(
    settings: tuple[str, ...], failure: Failure, named: set[str], numbers: list[str]
) -> Iterator[str]:
    """The definitions of the case, and of the one that differs from it if the test names that."""
    case = other = failure.case
    if "other_rows" in named:
        other = variations.named(case, failure.fault.variation).case
    yield from _models(case, other, named)
    yield from _rows(case, numbers)
    if settings:
        yield _settings("settings", settings, case)
    if "other_rows" in named:
        given = (
            "None" if rows is None else f"{_converter(case, container)}({array(rows)})"
            for rows, container in zip((other.X, other.background), case.containers, strict=True)
        )
        yield _function("other_rows", f"return {', '.join(given)}")
    if "other_settings" in named:
        yield _settings("other_settings", settings, other)


def _converter(case: Case, container: str) -> str:
    return str(_DEFINED.findall(case.model.present_source(container))[0])


def _models(case: Case, other: Case, named: set[str]) -> list[str]:
    """The model, and the other ones that the test names. They share a loader."""
    models = {"make_model": case.model}
    if "make_other_model" in named:
        models["make_other_model"] = other.model
    if "make_scaled_model" in named and (scaled := case.model.scaled(-2.0)):
        models["make_scaled_model"] = scaled
    if named & {"make_first_part", "make_second_part"} and (parts := case.model.parts()):
        models["make_first_part"], models["make_second_part"] = parts
    texts = []
    for name, model in models.items():
        loader, _, rest = model.source(case.model_class).partition("def make_model(")
        texts += [loader, f"def {name}({rest}"]
    return list(dict.fromkeys(texts))


def _rows(case: Case, numbers: list[str]) -> list[str]:
    first, _ = sources = [case.model.present_source(each) for each in case.containers]
    data, given = [f"X = {array(case.X)}"], f"{_converter(case, case.containers[0])}(X[which]), "
    if case.background is None:
        sources, given = [first], given + "None"
    else:
        data.append(f"BACKGROUND = {array(case.background)}")
        given += f"{_converter(case, case.containers[1])}(BACKGROUND)"
    rows = (
        f'def rows(which=slice(None)):\n    """Fresh copies of the inputs."""\n    return {given}'
    )
    return ["\n".join(data + numbers), *dict.fromkeys(sources), rows]


def _settings(function: str, names: tuple[str, ...], case: Case) -> str:
    given = case.settings()
    entries = "".join(f'"{name}": {literal(given.get(name))},\n' for name in names)
    body = f'"""Fresh copies of the further arguments."""\nreturn {{\n{indented(entries)}\n}}'
    return _function(function, body)


def _explain(target: Target, name: str, failure: Failure) -> str:
    explainer = target.explainer
    sampling = ", *, seed, budget" if explainer.sampling else ""
    given = ", ".join(f"{a}={a}" for a in explainer.arguments if a not in explainer.settings)
    if explainer.settings:
        sampling, given = f"{sampling}, **other", f"{given}, **settings() | other"
    case, index = failure.case, declared_index(explainer.index, explainer.order)
    shape = case.game.player_count(case.n_features), *failure.truth.values.shape[2:]
    result = f"unpack(returned, shape=(X.shape[0], {', '.join(map(str, shape))}))"
    if isinstance(index, MobiusIndex):
        result = f"with_terms({result}, returned, order={index.order})"
    return (
        f"def explain(model, X, background, interactions={index.order > 1}{sampling}):\n"
        f"    returned = {name}({given})\n"
        f"    return {result}"
    )


def _test(target: Target, result: Result, failure: Failure, body: str) -> str:
    name, fault = "test_" + re.sub(r"\W", "_", result.check, flags=re.ASCII), failure.fault
    if not fault.is_fatal:
        return f'{_function(name, body)}\n\n\nif __name__ == "__main__":\n    {name}()\n'
    setup = [f"__import__({module!r})" for module in target.explainer.requires]
    if fault.kind == "memory":
        setup.append(f"limit_memory(megabytes={fault.limit or Settings.memory:g})")
    if fault.kind == "hung":
        # Shrinking lowers the limit, and a first call may need time to compile.
        setup.append(f"limit_time(seconds={max(fault.limit or 0, Settings.timeout):g})")
    return "\n\n\n".join(
        [
            _function("check", "\n".join([*setup, body])),
            _function(name, "run_in_subprocess(__file__)"),
            f'if __name__ == "__main__":\n    check() if "--here" in sys.argv else {name}()\n',
        ]
    )


def _function(name: str, body: str) -> str:
    return f"def {name}():\n{indented(body)}"
