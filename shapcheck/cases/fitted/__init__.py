"""A model that its library fits to stored rows."""

from shapcheck.cases.fitted.model import Fitted

__all__ = ["Fitted"]
