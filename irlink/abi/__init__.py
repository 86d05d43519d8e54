"""How values travel between functions on each target, and whether two sides agree."""
