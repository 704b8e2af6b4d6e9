"""From a request to a run folder: read, split, fit, score, write and report."""
