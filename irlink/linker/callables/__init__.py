"""Bridges C++ callables to a kernel compiler's pairs of function and closure."""
