"""Clones functions for what their call sites prove."""

from .call_sites import Specialize

__all__ = ["Specialize"]
