"""Runs small functions by the rules of LLVM's language reference, poison and all.

Where the reference allows several behaviours, the two sides of a comparison err in opposite ways.
The *source* is given at least every behaviour that it may have, and the pass's result only ones
that it really has. So a result that does what its source can't is wrong for certain.
"""
