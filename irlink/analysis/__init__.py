"""Questions about code that more than one part asks."""
