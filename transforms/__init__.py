"""Passes over the text model, one file each. To write your own, subclass `Pass`."""

from .base import Pass

__all__ = ["Pass"]
