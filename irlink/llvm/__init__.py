"""The boundary to LLVM: the only code that imports llvmlite."""
