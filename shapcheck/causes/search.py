"""The list of all causes, and the search for the one that explains a wrong output.

A named cause is a claim, so no cause is better than a wrong one. A cause is named only if it
reproduces every wrong output that was observed, and further evidence confirms it. Where several
mistakes match, the explainer is called on further cases until their predictions differ. If they
never do, none is named. The causes of other packages are tried only when no built-in one is named,
so installing a package changes no diagnosis that shapcheck can make.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from shapcheck.causes import (
    backgrounds,
    behaviour,
    conventions,
    declarations,
    maskers,
    methods,
    outputs,
    routing,
)
from shapcheck.causes.cause import Cause, Guess, Observation
from shapcheck.contract import extensions
from shapcheck.contract.errors import UsageError

_LOG = logging.getLogger("shapcheck")

_MODULES = declarations, backgrounds, routing, methods, outputs, behaviour, maskers, conventions
CAUSES = {
    cause.key: cause
    for module in _MODULES
    for cause in vars(module).values()
    if isinstance(cause, Cause)
}
# Many mistakes can end in zeros by chance, so the plain reasons for zeros are tried first.
_FIRST = outputs.REASONS_FOR_ZEROS
# These two match loosely, so they are tried last.
_LAST = routing.tree_weights, methods.conditional_game
_OTHERS = [c for c in CAUSES.values() if c not in (*_FIRST, *_LAST) and not c.is_convention]
_IN_ORDER = (*_FIRST, *_OTHERS, *_LAST)

# Confirmation stops drawing fresh cases when it has this many, of which enough are wrong.
_FRESH_CASES, _FRESH_WRONG = 5, 2

Match = tuple[Cause, Guess]


def find_cause(
    observations: Sequence[Observation],
    only: str | None = None,
    confirm: "Confirmation | None" = None,
) -> Cause | None:
    """Find the cause that reproduces every wrong observation, if there is one.

    A cause that also leaves the right observations right is preferred. Any other is named only if
    the wrong observations rule out a match by chance.

    Args:
        only: The group of a cause that is known from other cases. No other cause is tried.
        confirm: The further evidence, which must support a guess and tell it from its rivals.
    """
    if not any(each.is_wrong for each in observations):
        return None
    with np.errstate(all="ignore"):
        found = _best_match(_IN_ORDER, observations, only, confirm)
        if found or (only and only.partition(":")[0] in CAUSES) or extensions.is_barred():
            return found
        for cause in _from_extensions(tuple(extensions.offered("causes"))):
            try:
                if found := _best_match([cause], observations, only, confirm):
                    return found
            except Exception:
                _LOG.warning("The extension's cause %s raised an error.", cause.key, exc_info=True)
    return None


def explains(cause: Cause, observation: Observation, guess: Guess | None = None) -> bool:
    """Whether the same mistake reproduces this output too, be the output wrong or right."""
    if guess and guess.factor is not None:
        return observation.equals(guess.factor * observation.true)
    # A cause can stand in the list twice, with an early and a late way to reproduce it.
    causes = [each for each in _IN_ORDER if each.key == cause.name]
    with np.errstate(all="ignore"):
        forms = _guesses(causes or [replace(cause, key=cause.name)], observation, cause.group)
        alike = [each for _, each in forms]
        return any(map(observation.matches, alike)) if alike else not observation.is_wrong


@dataclass(frozen=True, eq=False)
class Confirmation:
    """Tests a guess on outputs that played no part in suggesting it.

    Attributes:
        seen: The observations that suggested the guess.
        fresh: Gives observations of new cases like the failing one. With None, as in an audit, the
            evidence is the failing case's other rows.
        is_mixed: Whether the fresh cases may have other faults too. One match is then enough.
        experiments: Gives observations of edited cases, on which different mistakes differ.
    """

    seen: Sequence[Observation]
    fresh: Callable[[], Iterable[Observation]] | None
    is_mixed: bool = False
    experiments: Callable[[], Iterable[Observation]] = tuple

    def __call__(self, cause: Cause, guess: Guess) -> bool:
        tried = self.experiments() if cause.is_unconditional else ()
        if not all(explains(cause, each, guess) for each in tried):
            return False
        if self.fresh is None:
            has_other_rows = sum(len(each.true) for each in self.seen) > 1
            return has_other_rows and any(each.can_confirm(guess) for each in self.seen)
        wrong = [each for each in self._fresh if each.can_confirm(guess)]
        if self.is_mixed:
            return any(explains(cause, each, guess) for each in wrong)
        return bool(wrong) and all(explains(cause, each, guess) for each in self._fresh)

    @cached_property
    def _fresh(self) -> list[Observation]:
        found: list[Observation] = []
        for each in self.fresh() if self.fresh else ():
            found.append(each)
            if len(found) >= _FRESH_CASES and sum(o.is_wrong for o in found) >= _FRESH_WRONG:
                break
        return found


def _best_match(
    causes: Iterable[Cause],
    observations: Sequence[Observation],
    only: str | None,
    confirm: Confirmation | None,
) -> Cause | None:
    """The first cause that matches, unless another mistake explains all evidence as well."""
    first, *others = wrong = [each for each in observations if each.is_wrong]
    right = [each for each in observations if not each.is_wrong]
    # The best matches also leave the right observations right.
    best: dict[str, Match] = {}
    second: dict[str, Match] = {}
    for cause, guess in _guesses(causes, first, only):
        if cause.group in best or (best and cause.is_description):
            continue
        if not (first.matches(guess) and all(explains(cause, each, guess) for each in others)):
            continue
        if confirm and not confirm(cause, guess):
            continue
        if all(explains(cause, each, guess) for each in right):
            best[cause.group] = cause, guess
            # Many mistakes can end in zeros, and only their plain reasons are worth naming.
            if only or (cause.is_description and not first.actual.any()):
                break
        elif any(each.rules_out_chance for each in wrong):
            second.setdefault(cause.group, (cause, guess))
    matches = list((best or second).values())
    rivals = matches[:1] + [each for each in matches[1:] if not each[0].is_description]
    rivals = _survivors(rivals, confirm.experiments if confirm else tuple)
    if not rivals:
        return None
    # A description is true whichever mistake is behind it, unless it only matches within noise.
    is_true = rivals[0][0].is_description and not all(each.is_noisy for each in wrong)
    return rivals[0][0] if is_true or len(rivals) == 1 else None


def _survivors(
    rivals: list[Match], experiments: Callable[[], Iterable[Observation]]
) -> list[Match]:
    """Drop each rival that fails to predict an experiment, where another one predicts it."""
    for seen in experiments() if len(rivals) > 1 else ():
        # An output that none of them explains comes from another fault, and tells nothing.
        rivals = [each for each in rivals if explains(each[0], seen, each[1])] or rivals
        if len(rivals) == 1:
            break
    return rivals


def _guesses(
    causes: Iterable[Cause], seen: Observation, only: str | None
) -> Iterator[tuple[Cause, Guess]]:
    for listed in causes:
        if only is None or listed.key == only.partition(":")[0]:
            yield from (pair for pair in listed.guesses(seen) if only in (None, pair[0].group))


@cache
def _from_extensions(names: tuple[str, ...]) -> list[Cause]:
    """Load the causes behind these entry points. A broken one is logged once, and left out."""
    causes = []
    for name in names:
        try:
            if name in CAUSES or ":" in name:
                raise UsageError(f"The entry point {name} needs a new name, without a colon.")
            # An extension can name a cause, and can never change a verdict.
            cause = extensions.load("causes", name, Cause)
            causes.append(replace(cause, key=name, is_convention=False))
        except UsageError as error:
            _LOG.warning("A cause of an installed package is left out. %s", error)
    return causes
