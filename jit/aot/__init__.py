"""Builds executables, libraries, objects and assembly."""
