"""Probes: small functions in the shapes that optimisers match on.

A probe may compute poison or have undefined behaviour for some arguments, as real code does. So it
has no known output: `oracles.refinement` compares it with what a pass makes of it.
"""
