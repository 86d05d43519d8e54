"""Makes programs whose output is known."""
