"""Holds a native build's behaviour against the JIT's."""
