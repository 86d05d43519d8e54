"""Reads files and archives into input modules, and has LLVM verify them."""
