"""Loads objects into this process, and finds the symbols that they need."""
