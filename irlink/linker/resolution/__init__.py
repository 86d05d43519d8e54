"""Decides which definition of each symbol wins, and what is kept."""
