"""Compiles modules to objects, in workers and through the cache."""
