"""The text model: a lossless index over LLVM IR. Import from the module that you need."""
