"""Lets the optimiser see through calls of Enzyme."""

from .inline import InlineEnzymeRegions
from .outline import OutlineEnzymeRegions

__all__ = ["InlineEnzymeRegions", "OutlineEnzymeRegions"]
