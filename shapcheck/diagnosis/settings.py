"""Background weights, a link or an output scale that is ignored or misapplied."""

from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial

from shapcheck.diagnosis import rescaling
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.games import Interventional
from shapcheck.models import Function, Problem
from shapcheck.models.linked import Linked, Rescaled


def guesses(seen: Observation) -> Iterator[Guess]:
    problem, game = seen.problem, seen.problem.game
    if not isinstance(game, Interventional):
        return

    def with_game(**changes: None) -> Problem:
        return replace(problem, game=replace(game, **changes))

    if (weights := game.weights) is not None:
        text = "The background's weights are ignored: every row counts the same."
        yield seen.instead("weights ignored", text, partial(with_game, weights=None))
        text = "The background's weights are not divided by their sum."
        yield Guess("weights not normalised", text, lambda: weights.sum() * seen.true)
    if game.link is not None:
        text = "The link is ignored: the output itself is explained, and not its log-odds."
        yield seen.instead("link ignored", text, partial(with_game, link=None))
        text = "The link is applied to each output. It belongs on their mean over the background."
        model = problem.model
        odds = Function(lambda rows: game.total(model.evaluate(rows)), model.width, model.n_outputs)
        yield seen.instead("link first", text, lambda: replace(with_game(link=None), model=odds))
    elif rescaling.has_margin(seen):
        text = "model_output is ignored: the margin is explained, and not what was asked for."
        yield seen.instead("model_output ignored", text, lambda: rescaling.of_margin(seen).problem)
    if isinstance(problem.model, Rescaled) and seen.part == "values":
        text = (
            "These are the Shapley values of the probability, and the declaration says "
            'probability="rescaled". Leave that out.'
        )
        exact = Linked(**{each.name: getattr(problem.model, each.name) for each in fields(Linked)})
        yield seen.instead("not rescaled", text, lambda: replace(problem, model=exact))
        text = "The margin's values are rescaled once. The rule does so for each background row."
        yield Guess("rescaled once", text, lambda: rescaling.rescaled(rescaling.of_margin(seen)))
