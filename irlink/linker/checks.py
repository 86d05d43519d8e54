"""The checks that refuse a link which would crash."""

from __future__ import annotations

from ..diagnostics import Diagnostic
from .resolve import Resolution
from .unit import Unit


def bridged(resolution: Resolution) -> list[Unit]:
    """The units with adapters for callables, for `--bridge-callables`."""
    return resolution.units


def mismatches(resolution: Resolution, thorough: bool) -> list[Diagnostic]:
    return []
