"""Finds the links that would go wrong at run time."""
