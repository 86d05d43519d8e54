"""Runs QIR programs on simulators."""
