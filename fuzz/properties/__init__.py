"""What must hold of every generated case."""
