"""Methods that give the Shapley values only on some models, and are held to them only there."""

from dataclasses import dataclass

from shapcheck.games.index import Form, Shapley


@dataclass(frozen=True)
class Owen(Shapley):
    """Owen values for a hierarchy that is not known."""

    title = "Owen values"

    def is_known_for(self, form: Form) -> bool:
        return form.is_additive or form.used <= 2


@dataclass(frozen=True)
class DeepLift(Shapley):
    """The mean over background rows b of DeepLIFT's rescale rule, with b as the reference.

    The values of a pair of rows add up to f(x) − f(b). In an additive network, no part of a
    feature's own term can go to another feature.
    """

    title = "DeepLIFT values"

    def is_known_for(self, form: Form) -> bool:
        return form.is_additive


@dataclass(frozen=True)
class AumannShapley(Shapley):
    """The mean over background rows b of (x_i − b_i) ∫₀¹ ∂_i f(b + t(x − b)) dt.

    For a product of plain features, that is the integral of `games.product`.
    """

    title = "Aumann-Shapley values"
    # The default of captum.
    least_steps = 50

    def is_known_for(self, form: Form) -> bool:
        return form.is_additive or form.is_multilinear
