"""Runs properties on all cores, and saves what fails."""
