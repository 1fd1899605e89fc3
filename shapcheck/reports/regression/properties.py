"""Each check as Python text.

The text may name `explain`, `rows`, `X`, the functions of harness.py and the constants that
script.py offers. `options` holds a sampler's seed and budget.
"""

from dataclasses import dataclass

from shapcheck.contract.faults import Fault


@dataclass(frozen=True)
class Pair:
    """Two expressions that must be equal, given the explainer's `result`.

    Attributes:
        terms: How many times the rounding bound they may differ by. With None, only the entry
            that failed is compared, within the bound that it had.
        before: The statements that the expressions need.
    """

    actual: str
    expected: str
    terms: int | None = 1
    interactions: bool = False
    before: str = ""


VALUES = Pair("result.values", "VALUES")
EFFICIENCY = Pair(
    "total(result.values, 1) + (BASE if result.base is None else result.base)", "PREDICTIONS", 2
)
MATRIX = Pair("result.interactions", "INTERACTIONS", 2, interactions=True)
_DIAGONAL = Pair(
    'np.einsum("nii...->ni...", result.interactions)',
    'np.einsum("nii...->ni...", INTERACTIONS)',
    terms=2,
    interactions=True,
)

PAIRS = {
    "values": VALUES,
    "base": Pair("result.base", "BASE"),
    "efficiency": EFFICIENCY,
    "symmetry": Pair("result.values", "result.values[:, [TWIN] * X.shape[1]]", None),
    "unused": Pair("result.values", "np.zeros(result.values.shape)", None),
    "linearity": Pair(
        "result.values",
        "np.add(*parts, dtype=float)",
        None,
        before="models = make_first_part(), make_second_part()\n"
        "parts = [explain(model, *rows(), **options).values.copy() for model in models]",
    ),
    "batch": Pair(
        "result.values",
        "np.concatenate(alone)",
        2,
        before="each = (explain(make_model(), *rows([i]), **options) for i in range(len(X)))\n"
        "alone = [one.values.copy() for one in each]",
    ),
    "off-diagonals": Pair(
        "result.interactions",
        "expected",
        interactions=True,
        before="expected, diagonal = INTERACTIONS.copy(), np.arange(X.shape[1])\n"
        "expected[:, diagonal, diagonal] = result.interactions[:, diagonal, diagonal]",
    ),
    "matrix-symmetry": Pair("result.interactions", "result.interactions.swapaxes(1, 2)", 2, True),
    "row-sums": Pair("total(result.interactions, 2)", "result.values", 2, True),
    "matrix-total": Pair(
        "total(result.interactions, (1, 2)) + (BASE if result.base is None else result.base)",
        "PREDICTIONS",
        terms=4,
        interactions=True,
    ),
    **dict.fromkeys(("main-effects", "marginal-effects", "least-squares"), _DIAGONAL),
    **dict.fromkeys(("effect-signs", "interaction-signs", "structure"), MATRIX),
    "magnification": VALUES,
}

_FINITE = "assert_finite(copies(explain(make_model(), *rows(), **options)))"
UNCHANGED_MODEL = """\
model = make_model()
before = predict(model, rows()[0])
explain(model, *rows(), **options)
fullest(explain, model, *rows(), **options)
assert np.array_equal(predict(model, rows()[0]), before), "the call changed the model"
"""

# The checks that hold for each run of a sampler, or that are about its spread.
STATEMENTS = {
    "runs": "explain(make_model(), *rows(), **options)",
    "shape": _FINITE,
    "matrix-shape": _FINITE.replace("**options", "interactions=True, **options"),
    "inputs-unchanged": """\
given, again = rows(), rows()
explain(make_model(), *given, **options)
fullest(explain, make_model(), *again, **options)
for passed in (given, again):
    assert list(map(contents, passed)) == list(map(contents, rows())), "the call changed its rows"
""",
    "repeatable": """\
model = make_model()
first, *others = (copies(fullest(explain, model, *rows(), **options)) for _ in range(4))
for other in others:
    assert_alike(first, other, 2 * BOUND)
""",
    "convergence": """\
model, seed = make_model(), options["seed"]

def values(seed, budget):
    return copies(explain(model, *rows(), seed=seed, budget=budget))[0]

small, large = (
    np.sqrt(np.var([values(each, budget) for each in seeds], axis=0, ddof=1).mean())
    for budget, seeds in SEEDS_BY_BUDGET.items()
)
assert large <= max(small / np.sqrt(2), BOUND.max()), f"the spread goes from {small} to {large}"
if np.array_equal(values(seed, 2002), values(seed, 6002)):
    # The budget no longer matters, so the seed must not.
    assert_within(values(seed + 1, 6002), values(seed, 6002), 2 * BOUND)
""",
}

_VARIATIONS = {
    "model": "other = make_sibling()",
    "background": "other, given[1][...] = model, np.resize(X, BACKGROUND.shape)",
    "X": "other, given[0][:, 0] = model, X[::-1, 0]",
}
_HISTORY = """\
model, given = make_model(), rows()
result = fullest(explain, model, *given, **options)
before = copies(result)
{variation}
between = explain(other, *given, **options)
assert_alike(before, copies(result), 0)  # A later call leaves a result alone.
{fresh}assert_alike(before, copies(fullest(explain, model, *rows(), **options)), 2 * BOUND)
"""
_FRESH = 'assert not np.array_equal(before[0], between.values), "these are the earlier values"\n'


def history(fault: Fault) -> str:
    """The statements for the variation that the fault names."""
    variation = _VARIATIONS[fault.inputs[0]] if fault.inputs else "other = model"
    return _HISTORY.format(variation=variation, fresh=_FRESH if fault.name == "stale" else "")
