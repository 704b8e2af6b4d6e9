"""Drafting an export.toml from a look at the files. Whatever is a guess is marked as one."""
