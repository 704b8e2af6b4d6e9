"""Experiments from the sources, each ending in a table or a figure."""
