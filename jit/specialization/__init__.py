"""Compiles a loaded function again for known arguments."""
