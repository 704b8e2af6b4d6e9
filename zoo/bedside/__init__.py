"""A finished run as SQL or a SavedModel for the ward, with a kit that checks the installation."""
