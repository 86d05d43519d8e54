"""numpy arrays as the memrefs of functions that MLIR has made."""
