"""Explains a link: who won, why, and what an input holds."""
