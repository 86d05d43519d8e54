"""Shrinks a module for as long as it stays of interest."""
