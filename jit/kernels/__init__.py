"""The executable format, and the arguments of a dispatch."""
