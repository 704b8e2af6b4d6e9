"""What is done with a finished run: editing it, validating it elsewhere, recalibrating it."""
