"""The finding for input that an explainer does not take, with the declaration to paste."""

import json
from collections.abc import Iterator, Sequence

from shapcheck.contract.explainer import TRAITS
from shapcheck.engine.results import Limit, Result
from shapcheck.reports.blocks import Block, Code, Facts, Paragraph

_ONE_LINE = 100


def headline(results: Sequence[Result]) -> str:
    limits = _limits(results)
    inputs = [TRAITS[trait] for trait in _traits(limits)]
    if least := _least(limits):
        inputs.append(f"fewer than {least} features")
    return f"The explainer fails on input that its declaration claims: {'; '.join(inputs)}."


def document(results: Sequence[Result]) -> Iterator[Block]:
    """For the results of one explainer whose failures each have a limit."""
    failure = results[0].failure
    assert failure is not None
    replay = {"replay": Code(failure.command, wraps=True)} if failure.command else {}
    yield Paragraph(f"{headline(results)} If that is out of scope, declare it:")
    yield Code(_declaration(_limits(results)), "python")
    yield Facts({"example": failure.fault.message, **replay})


def _declaration(limits: Sequence[Limit]) -> str:
    options = dict(limits[0].declaration)
    if least := _least(limits):
        options["min_features"] = least
    if traits := _traits(limits):
        options["unsupported"] = sorted({*traits, *options.get("unsupported", ())})
    words = [f"{name}={_literal(value)}" for name, value in options.items()]
    line = f"@shapcheck.explainer({', '.join(words)})"
    lines = ["@shapcheck.explainer(", *(f"    {word}," for word in words), ")"]
    return line if len(line) <= _ONE_LINE else "\n".join(lines)


def _literal(value: object) -> str:
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    return repr(value) if isinstance(value, bool | None) else json.dumps(value, ensure_ascii=False)


def _limits(results: Sequence[Result]) -> list[Limit]:
    return [result.failure.limit for result in results if result.failure and result.failure.limit]


def _traits(limits: Sequence[Limit]) -> list[str]:
    return [trait for trait in TRAITS if any(trait in limit.unsupported for limit in limits)]


def _least(limits: Sequence[Limit]) -> int:
    return max(limit.min_features or 0 for limit in limits)
