"""Passes Python values to native code, and checks them first."""
