"""Reads what a link needs from bitcode, without LLVM and without reading any instruction."""
