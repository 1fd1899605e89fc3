"""Each snippet must give the same output as its adapter, on every form of call."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import Phase, find, settings

import shapcheck
from shapcheck import adapters
from shapcheck.adapters import snippet
from shapcheck.adapters.interface import Usage
from shapcheck.contract.kinds import VIEWS
from shapcheck.engine.config import RunConfig
from shapcheck.engine.plan import plan
from shapcheck.runners.targets import target_of

# Together they take each branch of the snippets.
SCENARIOS = {
    "ordinary",
    "several-outputs",
    "callable-outputs",
    "sparse",
    "link",
    "fitted-probability",
    "network-outputs",
    "background-weights",
    "groups",
    "hierarchy",
}
# These assert what shap documents and does not do. See docs/findings.md.
ALWAYS_RAISE = {"shap.exact+main_effects", "shap.explainer+output_names"}
# tests/scenarios/test_views.py runs the snippets of texts and images, whose values are no table.
OF_TABLES = [name for name in adapters.LABELS if adapters.get(name).classes[0] not in VIEWS]
# Older releases lack some of these calls, or raise in them.
NEWEST = {"shap": "0.54", "shapiq": "1.8"}
FIRST = settings(database=None, derandomize=True, phases=[Phase.generate])


def cases(name):
    """One small case for each scenario above and each kind of model."""
    items = plan(target_of(name), RunConfig())
    widest = max(8, 2 + (adapters.get(name).min_features or 0))
    for unit in dict.fromkeys(item.unit for item in items):
        is_wanted = unit.scenario.name in SCENARIOS or unit is items[0].unit
        if is_wanted and not unit.declined:
            for scope in unit.scopes[:2]:
                strategy = unit.scenario.cases(scope)
                case = find(strategy, lambda case: 1 < case.n_features <= widest, settings=FIRST)
                # shap damages this process's memory on such a model, and a later test crashes.
                is_harmful = unit.kind == "catboost" and "multi_output" in case.traits
                if not (is_harmful and name.startswith("shap.")):
                    yield replace(case, X=case.X[:2])


@pytest.mark.parametrize("name", [name for name in OF_TABLES if name not in ALWAYS_RAISE])
def test_a_snippet_gives_what_its_adapter_gives(name):
    explainer, compared = adapters.get(name), 0
    for library in explainer.requires:
        pytest.importorskip(library)
    if name == "shap.permutation+clustered":  # Before, its orders ignore the seed.
        pytest.importorskip("shap", NEWEST["shap"])
    choices = (False, True) if "interactions" in explainer.arguments else (False,)
    for case, interactions in product(cases(name), choices):
        model, shape = case.build(), case.truth(interactions=False).values.shape

        def arguments(case=case, model=model):
            X, background = case.inputs()
            fixed = {"model": model, "X": X, "background": background, "seed": 3, "budget": 16}
            return fixed | case.settings()

        given = frozenset(k for k, v in arguments().items() if v is not None)
        usage = Usage(
            model_class=case.model_class,
            given=given & {*explainer.arguments},
            outputs=shape[2] if len(shape) > 2 else 0,
            interactions=interactions,
            is_sparse=hasattr(case.inputs()[0], "toarray"),
        )
        with warnings.catch_warnings(action="ignore"):
            try:
                returned = explainer.run(**arguments(), interactions=interactions)
                expected = shapcheck.as_attribution(returned, shape)
            except Exception:  # A refusal, or a fault of the library that tests/findings records.
                continue
            names = {"np": np, **arguments()}
            exec(snippet(name, usage), names)
        parts = tuple(map(names.get, ("values", "base_value", "interaction_values")))
        actual = shapcheck.as_attribution(parts, shape)
        for part in ("values", "base", "interactions"):
            found, wanted = getattr(actual, part), getattr(expected, part)
            assert (found is None) == (wanted is None), part
            if wanted is not None:
                np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-9, err_msg=str(usage))
        compared += 1
    for library in () if compared else NEWEST.keys() & explainer.requires:
        pytest.importorskip(library, NEWEST[library])
    assert compared


def test_a_fork_is_imported_as_shap():
    usage = Usage("xgboost.Booster", frozenset(), 0, interactions=False, is_sparse=False)
    assert snippet("shap.tree@myfork", usage).startswith("import myfork as shap\n")
