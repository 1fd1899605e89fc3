"""Writes the reference in docs/reference from the code's docstrings and registries.

    python -m docs.generate            rewrite the pages
    python -m docs.generate --words    count the words of the pages that are written by hand

The pages need no extra, and are the same on every Python. To publish a further name, add it to
`API`, `TOOLS` or `EXTENSIONS`. To publish a precise rule, write it in the docstring of the module,
class or function that applies it, and add that to `RULES` or a table below it.

Docstrings are in Google's style, and their text is Markdown. Three things are added to that:

- An indented section of `name: text` lines becomes a table, and its title heads the first column.
  A title such as "Object - Calls" heads both columns.
- A line `Implementation:` ends the part that is published.
- A path such as docs/figures.md#blind becomes a link.
"""

import argparse
import dataclasses
import fnmatch
import inspect
import pkgutil
import re
from collections.abc import Mapping
from functools import cache, cached_property, partial
from importlib import import_module
from itertools import groupby, islice
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints
from unittest.mock import Mock

import griffe

import shapcheck
from shapcheck import adapters, cli, plugin
from shapcheck.audits.results import AUDIT_FORMAT
from shapcheck.causes import CAUSES, Cause
from shapcheck.checks import CHECKS
from shapcheck.contract import codec, kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.explainer import OPT_IN_TRAITS, REFUSABLE_TRAITS, TRAITS
from shapcheck.engine.baseline import BASELINE_FORMAT
from shapcheck.engine.curves import CURVES_FORMAT
from shapcheck.engine.saved import CASE_FORMAT
from shapcheck.reports.run import REPORT_FORMAT
from shapcheck.scenarios import HAZARDS, SCENARIOS, catalogue
from shapcheck.scenarios.mixtures import MixedScenario

FOLDER = Path(__file__).parent / "reference"
NOTICE = "*Generated from the code by `python -m docs.generate`. Edit the code, and not this page.*"

# Every name below is relative to the package. "Class:a,b" shows only those members, and a module
# shows the functions and classes in its `__all__`.
_FIRST = ["explainer", "check", "audit", "exact", "replay", "accuracy"]
API = [
    *_FIRST,
    *(name for name in shapcheck.__all__ if name[0].islower() and name not in _FIRST),
    "Attribution",
    "Explainer:way,ways,options",
    "Report",
    "reports.report.CheckReport",
    "reports.report.AuditReport",
    "reports.run.Finding",
    "reports.accuracy.AccuracyReport",
    "Case:model,X,background,model_class,build,inputs,truth,traits",
    *(name for name in shapcheck.__all__ if re.search("Error|^Un", name)),
]
TOOLS = {
    "oracles": ["oracles"],
    "patterns": ["patterns"],
    "games": [
        *("games.interventional_table", "games.shapley_values", "games.interaction_matrix"),
        *("games.main_effects", "games.mobius", "games.coalitions"),
    ],
    "trees": [
        *(
            "models.tree_model",
            "trees.formats",
            "trees.ensemble.Ensemble:trees,n_features,base,strict,float32,predict,saabas",
            "trees.ensemble.Tree:feature,threshold,left,right,cover,value,nan_left,output,"
            "zero_missing,categories",
        ),
        *("trees.nodes.Leaf", "trees.nodes.Split", "trees.nodes.flatten"),
    ],
}
# The members of the classes in those modules that only shapcheck's own code calls.
INTERNAL = {"Oracle": ("model", "finite_levels", "scale"), "Product": ("game", "size", "moved")}
EXTENSIONS = {
    "A model format": [
        "models.Library:name,classes,writable,aliases,file_format,read_trees,write,"
        "capabilities,layout,recognises,load",
        "models.Construction",
    ],
    "A scenario or a hazard": [
        *("scenarios.declare", "scenarios.declare_hazard"),
        *(
            "scenarios.Scenario:cases",
            "scenarios.Scope:model_class,game,settings,can,width",
            "scenarios.Ladder",
        ),
    ],
    "A check": [
        *(
            "checks.declare",
            "checks.Trial:case,truth,values,base,matrix,bound,follow_up,with_seed,answer,compare",
            "checks.Fault:kind,message,detail",
            "checks.NotApplicable",
        ),
        "checks.Equality",
    ],
    "A cause": [
        "causes.declare",
        "causes.Cause:key,sentence,remedy,workaround,is_measured,is_description,is_unconditional",
        "causes.Guess",
        "causes.Observation:problem,part,true,actual,slack,X,background,trees,"
        "with_game,with_background,with_cells,with_trees",
    ],
}
RULES = {
    "The tolerance": "checks.tolerance",
    "Samplers": "checks.sampling",
    "Samplers in an audit": "audits.samplers",
    "Indices": "games.indices",
    "The conditional game": "games.Conditional",
    "Naming and selecting": "engine.plan",
    "How far sizes grow": "engine.ladders",
    "Crashes and hangs": "runners",
    "Stable verdicts": "engine.sweep",
    "The baseline": "engine.baseline",
    "Guards": "engine.guards",
    "Comparing two runs": "reports.compare",
    "The report of a run": "reports.suite",
    "The lines of a failure": "reports.bug",
    "Regression tests": "reports.regression",
    "Output files": "contract.files",
}
EXACT_MODELS = {
    "Closed forms and enumeration": "models.reading",
    "Tree models": "models.trees",
    "CatBoost's target statistics": "models.libraries.catboost.statistics",
    "Pipelines": "models.pipelines",
    "Known steps and wrappers": "models.steps",
    "Derived columns": "models.derived",
    "Links and kernels": "models.products",
    "Sums of models": "models.sums",
    "Explainable boosting machines": "models.libraries.interpret",
    "ONNX": "models.libraries.onnx",
    "MLflow": "models.libraries.mlflow",
    "Torch modules": "models.libraries.torch",
    "Any other model": "models.function",
    "Rows": "tables",
    "Large requests": "truth.exact",
    "How the values are checked": "truth.truth",
}
AUDITS = {
    "Explainers": "audits.explainers",
    "Explainer objects": "audits.objects",
    "A model inside a wrapper": "audits.inner",
    "Owen values and other indices": "audits.owen",
    "DeepLIFT and integrated gradients": "audits.networks",
    "Texts and images": "audits.masked",
    "The checks": "audits.user_rows",
    "Generated rows": "audits.search",
    "Costly models": "truth.screen",
    "When an audit cannot judge": "audits.causes",
    "Reason codes": "audits.review.differences",
    "What the values mean": "audits.notes",
    "The page for a reviewer": "reports.review",
}
EXPORTS = {
    "Layouts": "audits.stored",
    "Keys, bases and classes": "audits.stored.rows",
    "Top reasons": "audits.stored.listings",
    "A stored prediction": "audits.stored.predictions",
    "Pipelines and groups": "audits.stored.reading",
}
INPUT_FILES = {
    "Models": "cli.files.models",
    "Tables": "cli.files.rows",
    "Types that a file loses": "cli.files.doubts",
    "Values": "cli.files.values",
    "Limits": "cli.files",
}
SCENARIO_SECTIONS = {
    "Plain": ["plain"],
    "Estimates": ["estimates"],
    "Backgrounds and rows": ["hazards.rows"],
    "Values": ["hazards.values"],
    "Containers": ["hazards.containers"],
    "Trees": ["hazards.trees"],
    "Options and series of calls": ["hazards.arguments"],
    "Fitted models": ["hazards.fitting", "hazards.data"],
    "Texts and images": ["views"],
}
FORMATS = {
    "Report of the suite": REPORT_FORMAT,
    "Report of an audit": AUDIT_FORMAT,
    "Baseline file": BASELINE_FORMAT,
    "Saved case": CASE_FORMAT,
    "Accuracy curves": CURVES_FORMAT,
}


# Markdown


def prose(text):
    """Escape what Markdown would misread outside code, and link the paths of pages."""
    parts = re.split(r"(?m)(`[^`]*`|(?<!\S)\*\w[\w\s]*\*|(?<=\n\n)(?: {4}.*\n*)+)", text)
    for at in range(0, len(parts), 2):
        part = re.sub(r"([*~$]|<(?=\S))", r"\\\1", parts[at])
        parts[at] = re.sub(r"\bdocs/([\w/-]+\.md)(#[\w-]+)?", page_link, part)
    return "".join(parts)


def page_link(match):
    path = Path(match[1])
    target = path.name if path.parent.name == FOLDER.name else f"../{match[1]}"
    return f"[{path.name}]({target}{match[2] or ''})"


def table(heads, rows):
    """Return a table without its empty columns, or nothing if it has no rows."""
    rows = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    kept = [at for at in range(len(heads)) if any(row[at] for row in rows)]
    lines = ["| " + " | ".join(row[at] for at in kept) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(kept) + "|", *lines[1:]]) if rows else ""


def joined(rows):
    """Merge neighbouring rows that differ only in the name in their first cell."""
    groups = groupby(rows, key=lambda row: row[1:])
    return [(", ".join(row[0] for row in alike), *rest) for rest, alike in groups]


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def sentence(text):
    """Start a phrase with a capital, unless its first word is a name, and end it with a stop."""
    text = re.sub(r"^(?!shap|pandas|float)[a-z](?=[a-z]*[ ,])", lambda m: m[0].upper(), text)
    return prose(text.removesuffix(".") + ".") if text else ""


def link(heading, text=None, page=""):
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{text or heading}]({page}#{anchor})"


# Docstrings


def find(name):
    try:
        return pkgutil.resolve_name(f"shapcheck.{name}")
    except AttributeError:
        raise LookupError(f"docs/generate.py names shapcheck.{name}, which is gone.") from None


def sections(docstring):
    published = re.split(r"(?m)^Implementation:", inspect.cleandoc(docstring or ""))[0]
    return griffe.Docstring(published.strip()).parse("google", warnings=False, **_ONE_RESULT)


_ONE_RESULT = {"returns_multiple_items": False, "returns_named_value": False}


def rendered(docstring, skip=()):
    """Yield the paragraphs and tables of a docstring."""
    for section in sections(docstring):
        kind, value = section.kind.value, section.value
        if kind in skip:
            continue
        if kind == "text":
            yield prose(value)
        elif kind in ("parameters", "attributes"):
            yield definitions("Argument" if kind == "parameters" else "Attribute", value)
        elif kind == "returns":
            yield f"**Returns:** {prose(value[0].description)}"
        elif kind == "raises":
            yield from (f"**Raises `{e.annotation}`:** {prose(e.description)}" for e in value)
        elif section.title == "Example":
            yield f"```python\n{value.contents}\n```"
        elif re.match(r"[^:\n]{1,60}: ", value.contents):
            entries = re.findall(r"(?m)^(\S.*?): (.*(?:\n .*)*)", value.contents)
            heads = [*section.title.split(" - "), "Meaning"][:2]
            yield table(heads, [map(prose, each) for each in entries])
        else:
            yield f"{section.title}:\n\n```text\n{value.contents}\n```"


def definitions(head, entries):
    return table((head, "Meaning"), [(code(names_of(e)), prose(e.description)) for e in entries])


def names_of(entry):
    """The parser reads an entry `left, right:` as the name `left,` with the type `right`."""
    return re.findall(r"\w+", f"{entry.name} {entry.annotation or ''}")


def included(name):
    """Return the docstring of a module, class or function as Markdown."""
    return "\n\n".join(rendered(find(name).__doc__))


def attributes_of(cls):
    """Return the meaning of each attribute that the docstrings of the class and its bases list."""
    found = [s for base in reversed(cls.__mro__[:-1]) for s in sections(vars(base).get("__doc__"))]
    entries = [each for s in found if s.kind.value == "attributes" for each in s.value]
    return {name: prose(each.description) for each in entries for name in names_of(each)}


# Functions and classes


@cache
def source_of(module):
    """Read a module's text, in which defaults and types look the same on every Python."""
    path = Path(import_module(module).__file__)
    return griffe.visit(module, path, path.read_text("utf-8"))


def signature(name, function):
    declared = source_of(function.__module__)[function.__qualname__]
    actual, words, is_keyword = inspect.signature(function).parameters, [], False
    for each in declared.parameters:
        kind = each.kind.name
        # These only catch mistakes, to give a better message.
        if each.name in ("self", "cls", "misplaced", "unknown_options"):
            continue
        if kind == "keyword_only" and not is_keyword:
            words.append("*")
        is_keyword |= kind in ("keyword_only", "var_positional")
        stars = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
        has_default = each.default is not None and not stars
        words.append(stars + each.name + (f"={default(each, actual)}" if has_default else ""))
    return f"{name}({', '.join(words)})"


def default(parameter, actual):
    """Show a plain value as it is, and any other default as the source writes it."""
    value = actual[parameter.name].default
    value = value.as_posix() if isinstance(value, Path) else value
    is_plain = isinstance(value, str | int | float | tuple | None)
    return repr(value).replace("'", '"') if is_plain else parameter.default


def wrapped(call):
    """Break a long call after commas."""
    if len(call) <= 88:
        return call
    name, _, rest = call.partition("(")
    return f"{name}(\n    " + "\n    ".join(re.findall(r"(.{1,83}(?:,|$)) ?", rest[:-1])) + "\n)"


def title_of(name):
    """A report's class is not imported by users, so its module is left out."""
    return name.rpartition(".")[2] if name.startswith("reports.") else f"shapcheck.{name}"


def heading_of(name):
    return f"{'class ' if inspect.isclass(find(name)) else ''}`{title_of(name)}`"


def described(entry, level="##"):
    """Yield the section of a function or class, or one for each public name of a module."""
    name, _, only = entry.partition(":")
    public = inspect.unwrap(find(name))
    if inspect.ismodule(public):
        for each in sorted(public.__all__, key=lambda word: (word[0].isupper(), word)):
            # A name that the package itself exports is described in api.md.
            if callable(getattr(public, each)) and each not in shapcheck.__all__:
                yield from described(f"{name}.{each}", level)
        return
    title = title_of(name)
    yield f"{level} {heading_of(name)}"
    if inspect.isfunction(public):
        yield f"```python\n{wrapped(signature(title, public))}\n```"
        yield from rendered(public.__doc__)
    else:
        yield from rendered(public.__doc__, skip=["attributes"])
        yield from members(public, only.split(",") if only else None)


def members(cls, only):
    attributes, methods, long = attributes_of(cls), [], []
    own = [vars(base) for base in cls.__mro__ if base.__module__.startswith("shapcheck")]
    hidden = INTERNAL.get(cls.__name__, ())
    parent = next((b for b in cls.__mro__[1:] if b.__name__ in API), None)
    if parent:
        yield f"It also has the members of {link(heading_of(parent.__name__), parent.__name__)}."
    for name in dict.fromkeys(name for each in own for name in each if name[0] != "_"):
        # An override without a docstring has that of its base.
        found = [getattr(each[name], "__func__", each[name]) for each in own if name in each]
        text = next(filter(None, (each.__doc__ for each in found)), None)
        if not text or name in hidden or (only and name not in only):
            continue
        if hasattr(parent, name) and text == getattr(parent, name).__doc__:
            continue
        if isinstance(found[0], property | cached_property):
            attributes[name] = " ".join(rendered(text))
        elif inspect.isfunction(found[0]) and "Args:" in text:
            long += [f"**`{signature(f'{cls.__name__}.{name}', found[0])}`**", *rendered(text)]
        elif inspect.isfunction(found[0]):
            methods.append((f"`{signature(name, found[0])}`", " ".join(rendered(text))))
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    if not only and {name for name in fields if name[0] != "_"} - attributes.keys():
        yield f"Its fields are {code(name for name in fields if name[0] != '_')}."
    rows = [(f"`{name}`", text) for name, text in attributes.items() if not only or name in only]
    yield table(("Attribute", "Meaning"), joined(rows))
    yield table(("Method", "What it does"), methods)
    yield from long


def api():
    """Functions and classes

    Every name that `import shapcheck` gives, and the reports that they return.
    """
    names = [entry.partition(":")[0] for entry in API]
    summaries = [prose(inspect.getdoc(find(name)).partition("\n\n")[0]) for name in names]
    links = [link(heading_of(name), f"`{name.rpartition('.')[2]}`") for name in names]
    yield table(("Name", "What it does"), zip(links, summaries, strict=True))
    for entry in API:
        yield from described(entry)


def tools():
    """Oracles, patterns, games and trees

    Test models with known answers, plots of their values, formulas, and trees of no library.
    """
    for module, entries in TOOLS.items():
        yield f"## {module.capitalize()}"
        yield included(module)
        for entry in entries:
            yield from described(entry, "###")


def extensions():
    """Extension points

    What another package can add, and the functions and classes with which it does so.
    """
    yield included("contract.extensions")
    for title, entries in EXTENSIONS.items():
        yield f"## {title}"
        for entry in entries:
            yield from described(entry, "###")


def rules():
    """Precise rules

    The exact rules for tolerances, samplers, indices, workers, baselines and reports.
    """
    return topics(RULES)


def exact_models():
    """Models with exact values

    The models, pipeline steps and rows that `exact` and `audit` read, and those that they refuse.
    """
    return topics(EXACT_MODELS)


def audits():
    """Rules of an audit

    How an audit calls an explainer, what it checks, and what its report holds.
    """
    return topics(AUDITS)


def exports():
    """Stored values

    The layouts in which an audit reads stored values, and what it checks beside them.
    """
    return topics(EXPORTS)


def input_files():
    """Files of `shapcheck audit`

    How the command reads models, rows and values from files.
    """
    return topics(INPUT_FILES)


def topics(docstrings):
    yield "\n".join(f"- {link(title)}" for title in docstrings)
    for title, name in docstrings.items():
        yield f"## {title}"
        yield included(name)


# Flags


def flag(names, metavar=None, choices=None, nargs=None):
    value = metavar or ("{" + ",".join(choices) + "}" if choices else "")
    return " ".join(filter(None, [", ".join(names), value, "..." if nargs == "+" else ""]))


def flags():
    """Commands and flags

    Every subcommand of `shapcheck`, and the options and settings of the pytest plugin.
    """
    (commands,) = cli.build_parser()._subparsers._group_actions
    summaries = {each.dest: sentence(each.help) for each in commands._choices_actions}
    rows = [(link(f"shapcheck {n}", f"`shapcheck {n}`"), text) for n, text in summaries.items()]
    yield table(("Command", "What it does"), rows)
    yield "The [exit codes](statuses.md#exit-codes) have a page of their own."
    for name, parser in commands.choices.items():
        yield f"## `shapcheck {name}`"
        yield f"{summaries[name]} {prose(parser.epilog or '')}".strip()
        for at, group in enumerate(parser._action_groups):
            rows = [
                (
                    f"`{flag(each.option_strings, each.metavar, each.choices, each.nargs)}`",
                    sentence(each.help % vars(each)),
                )
                for each in group._group_actions
                if each.dest != "help"
            ]
            head = ("Argument", "Option", group.title.capitalize())[min(at, 2)]
            yield table((head, "Meaning"), rows)
    yield "## pytest"
    yield included("plugin")
    plugin.pytest_addoption(parser := Mock())
    keys = {call.args[0]: call.args[2] for call in parser.addini.call_args_list}
    rows = []
    for (name,), options in parser.getgroup().addoption.call_args_list:
        key = name.strip("-").replace("-", "_")
        setting = f"`{key}`" + (" (a list)" if keys[key] == "args" else "") if key in keys else ""
        rows.append(
            (f"`{flag([name], options.get('metavar'))}`", setting, sentence(options["help"]))
        )
    yield table(("Option", "Setting", "Meaning"), rows)
    yield "## Profiles"
    yield included("engine.config")


# Registries


def summary_of(explainer):
    function = explainer.function
    while isinstance(function, partial) and "__doc__" not in vars(function):
        function = function.func
    return " ".join(rendered(function.__doc__))


def claims(explainer):
    """Return what an explainer declares, by topic."""
    names = {"shapley": "Shapley", "banzhaf": "Banzhaf", "owen": "Owen", "deeplift": "DeepLIFT"}
    index = (names | {"aumann_shapley": "Aumann-Shapley"}).get(explainer.index)
    values = f"{index} values" if index else f"`{explainer.index}` of order {explainer.order}"
    limits = {"min_features": "at least {}", "max_features": "at most {}"}
    stated = [text.format(n) for name, text in limits.items() if (n := getattr(explainer, name))]
    is_rescaled = explainer.probability == "rescaled"
    return {
        "Computes": values + (", by sampling" if explainer.sampling else ""),
        "Game": explainer.game.replace("_", "-"),
        "Interactions": code([explainer.pairs] if "interactions" in explainer.arguments else []),
        "Approximation": code(filter(None, [explainer.approximation])),
        "Probabilities": "rescaled" if is_rescaled else "",
        "Precision": explainer.precision,
        "Models": code(explainer.models),
        "Takes": code(explainer.settings),
        "Features": ", ".join(stated),
        "Background rows": f"at most {n}" if (n := explainer.max_background) else "",
        "Unsupported": code(sorted(explainer.unsupported)),
        "Also supported": code(sorted(explainer.supported)),
        "Runs only on": code(each for each in explainer.select if not fnmatch.filter(CHECKS, each)),
    }


def built_ins():
    """Built-in explainers

    The released explainers that shapcheck knows by name, with their ways and declared limits.
    """
    yield included("adapters")
    by_library = {}
    for name in adapters.NAMES:
        by_library.setdefault(name.partition(".")[0], []).append(name)
    rows = [
        (link(library), ", ".join(link(name, f"`{name}`") for name in names))
        for library, names in by_library.items()
    ]
    yield table(("Library", "Names"), rows)
    for library, names in by_library.items():
        yield f"## {library}"
        yield included(f"adapters.{library}")
        for explainer in map(adapters.get, names):
            own = claims(explainer)
            yield f"### `{explainer.name}`" if explainer.name != library else ""
            yield summary_of(explainer)
            yield "\n".join(f"- {topic}: {text}" for topic, text in own.items() if text)
            rows = []
            for name, way in explainer.ways.items():
                changes = {k: v for k, v in claims(way).items() if v and v != own[k]}
                scenarios = changes.pop("Runs only on", own["Runs only on"])
                if library == "shap" and way.max_background == 100:
                    changes.pop("Background rows", None)  # The library's section says so.
                differs = "<br>".join(f"{topic}: {text}" for topic, text in changes.items())
                rows.append((f"`+{name}`", summary_of(way), scenarios, differs))
            yield table(("Way", "What it does", "Runs only on", "Differences"), rows)
    yield from described("adapters.get")


def checks():
    """Checks

    The properties that a right explainer has.
    """
    yield included("checks")
    samplers = {"only": "Only for samplers", "never": "Not applied"}
    rows = [
        (
            f"`{c.name}`",
            prose(c.summary),
            c.group,
            samplers.get(c.samplers, c.samplers.capitalize()),
        )
        for c in CHECKS.values()
    ]
    yield table(("Check", "Property", "Group", "For a sampler"), rows)
    yield "## Groups"
    rows = [
        (group, code(name for name, each in SCENARIOS.items() if group in each.groups))
        for group in dict.fromkeys(check.group for check in CHECKS.values())
        if group != "core"
    ]
    yield table(("Group", "The scenarios that it runs in"), [("core", "Every scenario"), *rows])


def scenarios():
    """Scenarios and hazards

    The families of cases that the suite generates, and the rows that an audit adds.
    """
    yield included("scenarios")
    several, conditional = (
        code(name for name, each in SCENARIOS.items() if word in each.also_for)
        for word in ("multi_output", "conditional")
    )
    yield (
        "If an explainer claims both kinds of callable, those with several outputs run only in "
        f"{several}. The same holds for linear classifiers, if it also claims linear regression."
    )
    yield f"The conditional game has only {conditional}."
    left = dict(SCENARIOS)

    def section(title, modules, found):
        yield f"## {title}"
        yield from (included(f"scenarios.{module}") for module in modules)
        rows = [
            (f"`{each.name}`", prose(each.summary), largest(each))
            for each in list(found)
            if left.pop(each.name, None)
        ]
        yield table(("Scenario", "Cases", "Largest in the thorough profile"), rows)

    def largest(each):
        ladder = each.ladder
        return f"{(*each.edges, *ladder.further)[-1]:,} {ladder.unit}" if ladder else ""

    for title, modules in SCENARIO_SECTIONS.items():
        found = catalogue.declared_in(*(find(f"scenarios.{module}") for module in modules))
        yield from section(title, modules, (each for each in found if not each.ladder))
    yield from section("Sizes", ["sizes"], (each for each in SCENARIOS.values() if each.ladder))
    yield from section("Networks", ["networks"], catalogue.NETWORK_SCENARIOS.values())
    mixed = [each for each in SCENARIOS.values() if isinstance(each, MixedScenario)]
    yield from section("Mixtures", ["mixtures"], mixed)
    aspects = {}
    for hazard in (each for each in HAZARDS if each.aspect):
        aspects.setdefault(hazard.aspect, []).append(hazard.name)
    yield table(("Aspect", "Hazards"), [(name, code(found)) for name, found in aspects.items()])
    if left:
        yield from section("Other scenarios", [], left.values())
    yield "## Generated rows of an audit"
    yield included("scenarios.probes")
    rows = [(code(p.name for p in h.probes), sentence(h.summary)) for h in HAZARDS if h.probes]
    yield table(("Name in the report", "Hazard"), rows)


def causes():
    """Causes

    The mistakes that shapcheck can recognise in wrong values, each with its remedy.
    """

    def filled(text):
        text = prose(text).replace("{owner}", "<br>**For a model's owner:** ")
        return re.sub(r"\{(\w+)[^}]*\}", r"⟨\1⟩", text)

    yield included("causes")
    left = dict(CAUSES)
    for module in pkgutil.iter_modules(find("causes").__path__):
        declared = [c for c in vars(find(f"causes.{module.name}")).values() if type(c) is Cause]
        found = [each for each in declared if left.pop(each.key, None)]
        if not found:
            continue
        yield f"## {module.name.capitalize()}"
        yield included(f"causes.{module.name}")
        rows = [
            (
                f"`{each.key}`",
                filled(each.sentence),
                filled("{owner}".join(dict.fromkeys(filter(None, (each.remedy, each.workaround))))),
            )
            for each in found
        ]
        yield table(("Key", "What went wrong", "What to do"), rows)


def models():
    """Model classes and input traits

    The names that a declaration takes in `models`, `unsupported` and `supported`.
    """
    yield "## Model classes"
    yield included("contract.kinds")
    yield table(("Kind", "Classes"), [(f"`{k}`", code(v)) for k, v in kinds.KINDS.items()])
    yield "## Input traits"
    yield "An explainer claims each of these traits, unless it lists the trait in `unsupported`."
    usual = {k: v for k, v in TRAITS.items() if k not in REFUSABLE_TRAITS | OPT_IN_TRAITS}
    tried = (
        "An explainer is also tried on this unusual input. Wrong values fail, but an exception "
        "counts as a refusal, unless the explainer lists the trait in `supported`."
    )
    asked = "An explainer gets this input only if it lists the trait in `supported`."
    for text, traits in (("", usual), (tried, REFUSABLE_TRAITS), (asked, OPT_IN_TRAITS)):
        yield text
        yield table(("Trait", "Input"), [(f"`{k}`", sentence(v)) for k, v in traits.items()])
    yield included("contract.explainer")


def statuses():
    """Statuses and exit codes

    What a run says about each item, how that adds up to a verdict, and what a script sees.
    """
    yield "## Statuses"
    yield included("engine.results")
    yield "## Verdicts"
    yield included("reports.run")
    yield "## Exit codes"
    yield included("cli")


def json_type(hint, records, is_listed=False):
    """Describe a type in JSON's words, and add the records that it names to the list."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint == Floats:
        return "array of numbers"
    if origin is Literal:
        return " or ".join(f'`"{each}"`' for each in arguments)
    if origin in (Union, UnionType):
        choices = sorted(arguments, key=lambda each: each is NoneType)
        return " or ".join(dict.fromkeys(json_type(each, records) for each in choices))
    if origin is tuple:
        parts = [json_type(each, records) for each in arguments if each is not Ellipsis]
        return f"[{', '.join(parts)}{', …' if Ellipsis in arguments else ''}]"
    if origin in (dict, Mapping):
        return f"{{name: {json_type(arguments[1], records)}}}"
    plain = {str: "text", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
    if hint in plain or not (isinstance(hint, type) and hint.__module__.startswith("shapcheck")):
        return plain.get(hint, "any")
    stored = sorted((cls for cls in codec._TAGS if issubclass(cls, hint)), key=codec.tag_of)
    stored = [cls for cls in stored if cls.__module__.startswith("shapcheck.")]
    if len(stored) > 2 and not is_listed:
        records += [] if hint in records else [hint]
        return link(hint.__name__)
    records += [cls for cls in stored if cls not in records]
    return " or ".join(link(codec.tag_of(cls)) for cls in stored)


def record(cls, records):
    """Yield the fields of a record, or the records that can stand for an abstract class."""
    if inspect.isabstract(cls):
        yield f"Its `type` is {json_type(cls, records, is_listed=True)}."
    if not dataclasses.is_dataclass(cls):
        return
    hints, meanings = get_type_hints(cls), attributes_of(cls)
    parent = next((base for base in cls.__mro__[1:] if base in records), None)
    inherited = get_type_hints(parent) if parent else {}
    rows = [
        (f"`{f.name}`", json_type(hints[f.name], records), meanings.get(f.name, ""))
        for f in dataclasses.fields(cls)
        if hints[f.name] != inherited.get(f.name)
    ]
    if len(rows) < len(dataclasses.fields(cls)):
        name = parent.__name__ if inspect.isabstract(parent) else codec.tag_of(parent)
        yield f"It has the fields of {link(name)}" + (
            ", with these added or changed." if rows else "."
        )
    yield fields_of(joined(rows))


def fields_of(rows):
    """Return a table of fields, or one sentence if the record's own line explains them all."""
    if rows and not any(meaning for *_, meaning in rows):
        return "Fields: " + "; ".join(f"{names} ({kind})" for names, kind, _ in rows) + "."
    return table(("Field", "Type", "Meaning"), rows)


def formats():
    """JSON formats

    The fields of reports, baselines and saved cases.
    """
    yield included("contract.codec")
    rows = [
        (link(title), f'`"shapcheck-{each.name}"`', str(each.version))
        for title, each in FORMATS.items()
    ]
    yield table(("File", "`format`", "`version`"), rows)
    records = []
    for title, each in FORMATS.items():
        yield f"## {title}"
        records.append(each.body)
        # The list grows as fields name further records. Each stands under the first file with it.
        for cls in islice(records, len(records) - 1, None):
            if cls is not each.body:
                yield f"### {cls.__name__ if inspect.isabstract(cls) else codec.tag_of(cls)}"
                yield next(rendered(cls.__doc__)).partition("\n\n")[0]
            yield from record(cls, records)


_PAGES = api, flags, built_ins, checks, scenarios, causes, models, statuses, formats
_PAGES += exact_models, audits, exports, input_files
_PAGES += rules, tools, extensions


def pages():
    """Return the text of each generated page, by its path."""
    parts, index = {}, []
    for page in _PAGES:
        title, _, about = inspect.getdoc(page).partition("\n\n")
        name = f"{page.__name__.replace('_', '-')}.md"
        body = list(page())
        # A page that starts with a paragraph introduces itself.
        parts[name] = [f"# {title}", about if body[0][0] in "#|-" else "", *body]
        index.append((f"[{title}]({name})", about))
    for path in sorted(FOLDER.glob("*.md")):
        if not (text := path.read_text("utf-8")).startswith(NOTICE):
            title, about = text.removeprefix("# ").split("\n\n")[:2]
            index.append((f"[{title}]({path.name})", re.split(r"(?<=\.)\s", about)[0]))
    parts["README.md"] = ["# Reference", table(("Page", "Contents"), index)]
    return {
        FOLDER / name: "\n\n".join(filter(None, [NOTICE, *each])) + "\n"
        for name, each in parts.items()
    }


def main():
    parser = argparse.ArgumentParser(description="Write the reference in docs/reference.")
    parser.add_argument("--words", action="store_true", help="count the written pages' words")
    if parser.parse_args().words:
        from tests.pages import ROOT, WRITTEN

        counts = {p.relative_to(ROOT): len(p.read_text("utf-8").split()) for p in WRITTEN}
        for name, count in (*counts.items(), ("in all", sum(counts.values()))):
            print(f"{count:7,}  {name}")
        return
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
