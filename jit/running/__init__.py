"""Runs a program as a process of its own."""
