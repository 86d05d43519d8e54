"""Makes loaded code known to debuggers and profilers, and explains its crashes."""
