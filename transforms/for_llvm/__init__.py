"""Respells a module for an older LLVM."""
