"""How often `shapcheck.structure` reads the right rule, and how often it invents one.

Run `python -m benchmarks.structure_recovery`. It needs scikit-learn, XGBoost and LightGBM.
"""

import argparse
import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

import shapcheck
from benchmarks.harness import row, table, timed

NOISE = 0.2
RULES = list(itertools.product(("and", "or", "sum"), itertools.product("><", repeat=2)))

# Each takes two features that are uniform on [0, 1], and two numbers from 0.2 to 0.8.
DECOYS = {
    "xor": lambda x, y, s, t: (x > s) ^ (y > t),
    "product": lambda x, y, s, t: x * y,
    "power product": lambda x, y, s, t: x ** (4 * s) * y ** (4 * t),
    "min": lambda x, y, s, t: np.minimum(x, y + s - 0.5).clip(0, 1),
    "max": lambda x, y, s, t: np.maximum(x, y + s - 0.5).clip(0, 1),
    "hinge": lambda x, y, s, t: np.maximum(x + y - 2 * s, 0) / (2 - 2 * s),
    "gated slope": lambda x, y, s, t: (x > s) * y,
    "diagonal band": lambda x, y, s, t: abs(x + y - 0.5 - s) < t / 2,
    "band and step": lambda x, y, s, t: (abs(x - 0.5) < s / 2) & (y > t),
    "circle": lambda x, y, s, t: np.hypot(x - 0.35 - 0.3 * s, y - 0.5) < 0.2 + t / 4,
    "two corners": lambda x, y, s, t: ((x > 0.2) & (y > 0.5 + s / 3)) | ((x > 0.7) & (y > t / 3)),
    "hyperbola": lambda x, y, s, t: x * y > s / 2,
    "arc": lambda x, y, s, t: np.hypot(x, y) > 0.4 + 0.7 * s,
    "wave": lambda x, y, s, t: (1 + np.sin(10 * s * x) * np.cos(10 * t * y)) / 2,
    "additive steps": lambda x, y, s, t: (x > s) / 2 + (y > t) / 2,
    "additive slopes": lambda x, y, s, t: s * x + (1 - s) * y,
    "one feature": lambda x, y, s, t: x > s,
    "noise alone": lambda x, y, s, t: 0 * x,
}

# Increasing maps from a uniform feature to another distribution.
SHAPES = {
    "uniform": lambda u: u,
    "skewed": lambda u: -np.log1p(-0.999 * u),
    "bell": lambda u: 1e4 + 50 * np.log(u / (1 - u)),
    "discrete": lambda u: np.floor(10 * u),
}


@dataclass(frozen=True)
class Setting:
    """Where the attributions come from. The learner "exact" explains the function itself."""

    learner: str
    rows: int = 20_000
    leaf: int = 50
    explained: int = 400
    features: int = 2
    awkward: bool = False

    def __str__(self):
        fit = "" if self.learner == "exact" else f", {self.rows:,} rows, leaf {self.leaf}"
        shape = "awkward " if self.awkward else ""
        return f"{self.learner}{fit}, {self.explained:,} explained, {self.features} {shape}features"


SETTINGS = [
    Setting("exact"),
    Setting("exact", features=4, awkward=True),
    Setting("forest"),
    Setting("forest", 5000, 20, 1000, 4),
    Setting("forest", 5000, 20, 400, 3, awkward=True),
    Setting("forest", 2000, 5, 2000),
    Setting("forest", 2000, 20, 200),
    Setting("forest", 5000, 100),
    Setting("forest", 2000, 100),
    Setting("xgboost", 5000, 20, features=4),
    Setting("lightgbm", 5000, 20, features=4),
]


class Problem:
    """A random model of a pair of features. `kind` is an entry of RULES or a key of DECOYS."""

    def __init__(self, kind, setting, rng):
        self.kind, self.setting, self.rng = kind, setting, rng
        self.s, self.t = rng.uniform(0.2, 0.8, 2)
        names = rng.choice(list(SHAPES), 2) if setting.awkward else ["uniform"] * 2
        self.shapes = [SHAPES[name] for name in names]
        self.units = [shape(0.9) - shape(0.1) for shape in self.shapes]
        self.correlation = rng.uniform(-0.3, 0.3) if setting.awkward else 0

    def draw(self, rows):
        """Uniform rows, of which the first two columns can be correlated."""
        U = self.rng.uniform(size=(rows, self.setting.features))
        if self.correlation:
            mixed = self.correlation * U[:, 0] + U[:, 1]
            U[:, 1] = (mixed.argsort().argsort() + 0.5) / rows
        return U

    def observed(self, U):
        return np.column_stack([self.shapes[0](U[:, 0]), self.shapes[1](U[:, 1]), U[:, 2:]])

    def __call__(self, U):
        if self.kind in DECOYS:
            # A discrete feature must hide nothing that the model uses.
            seen = [
                (np.floor(10 * u) + 0.5) / 10 if shape is SHAPES["discrete"] else u
                for shape, u in zip(self.shapes, U.T, strict=False)
            ]
            return DECOYS[self.kind](*seen, self.s, self.t).astype(float)
        relation, directions = self.kind
        signs = [1 if direction == ">" else -1 for direction in directions]
        cuts = (self.s, self.s if signs[0] == signs[1] else 1 - self.s)
        cuts = cuts if relation == "sum" else (self.s, self.t)
        a, b = (
            signs[j] * (shape(U[:, j]) - shape(cuts[j])) / self.units[j]
            for j, shape in enumerate(self.shapes)
        )
        holds = {"and": np.minimum(a, b), "or": np.maximum(a, b), "sum": a + b}[relation]
        return (holds > 1e-9).astype(float)

    def attributions(self):
        """Rows, values and interactions."""
        U = self.draw(self.setting.explained)
        X = self.observed(U)
        if self.setting.learner == "exact":
            table = shapcheck.games.interventional_table(self._with_other_terms, U, self.draw(200))
            matrices = shapcheck.games.interaction_matrix(table)
            return X, matrices.sum(axis=2), matrices
        truth = shapcheck.exact(self._fitted(), X, interactions=True)
        return X, truth.values, truth.interactions

    def _with_other_terms(self, U):
        if U.shape[1] < 4:
            return self(U)
        x, y = self.observed(U).T[:2] / np.array(self.units)[:, None]
        return 7 + 3 * (self(U) + x - y / 2 + U[:, 2] * U[:, 3] + (U[:, 2] > 0.5))

    def _fitted(self):
        setting = self.setting
        U = self.draw(setting.rows)
        y = self.rng.uniform(size=len(U)) < NOISE + (1 - NOISE) * self(U)
        if setting.learner == "forest":
            from sklearn.ensemble import RandomForestRegressor

            model = RandomForestRegressor(25, min_samples_leaf=setting.leaf, random_state=0)
        elif setting.learner == "xgboost":
            from xgboost import XGBClassifier

            model = XGBClassifier(n_estimators=60, max_depth=4, learning_rate=0.1)
        else:
            from lightgbm import LGBMRegressor

            model = LGBMRegressor(n_estimators=60, min_child_samples=setting.leaf, verbose=-1)
        return model.fit(self.observed(U), y.astype(int))

    def threshold_error(self, found):
        """How far an AND's or OR's thresholds are off, as a share of the rows."""
        errors = []
        for j, (shape, cut) in enumerate(zip(self.shapes, (self.s, self.t), strict=True)):
            x = shape((np.arange(10_000) + 0.5) / 10_000)
            holds = np.greater if found.directions[j] == ">" else np.less
            errors.append(np.mean(holds(x, found.thresholds[j]) != holds(x, shape(cut))))
        return max(errors)


def outcome(problem):
    found = shapcheck.structure(*problem.attributions())
    if problem.kind in DECOYS:
        return "invented" if found.directions else "declined"
    if (found.relation, found.directions) != problem.kind:
        return "wrong" if found.directions else "missed"
    return "right" if found.relation == "sum" or problem.threshold_error(found) <= 0.03 else "off"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="models of each kind and setting")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    table("Attributions", "Right", "Threshold off", "No rule", "Wrong rule", "Rule for a decoy")
    for index, setting in enumerate(SETTINGS):
        rng = np.random.default_rng([args.seed, index])
        # The exact values and the article's forest get the most models.
        rounds = args.rounds * (3 if index < 3 else 1)
        kinds = RULES * rounds + list(DECOYS) * (rounds // 2)
        results = [(kind, outcome(Problem(kind, setting, rng))) for kind in kinds]
        counts = Counter(result for _, result in results)
        invented = sorted({kind for kind, result in results if result == "invented"})
        right = f"{counts['right']} of {len(RULES) * rounds}"
        decoys = f"{counts['invented']} of {counts['invented'] + counts['declined']}"
        decoys += f" ({', '.join(invented)})" if invented else ""
        row(setting, right, counts["off"], counts["missed"], counts["wrong"], decoys)
    table("Rows of a sum", "CPU time to read the rule")
    for rows in (400, 100_000):
        problem = Problem(RULES[-1], Setting("forest", 2000, 20, rows), np.random.default_rng(0))
        seconds, _ = timed(shapcheck.structure, *problem.attributions(), runs=1)
        row(f"{rows:,}", f"{1000 * seconds:.0f} ms")


if __name__ == "__main__":
    main()
