"""Typed pointers from opaque ones, for LLVM 14.

Each `ptr` first becomes `i8*`. What is left is to make the types agree: every value has one type,
which follows from its definition alone, every use needs one, and a cast goes where they differ.
"""
