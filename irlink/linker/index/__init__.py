"""Summarises one input's symbols, types and flags without parsing its bodies."""
