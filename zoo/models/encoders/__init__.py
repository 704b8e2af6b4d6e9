"""Each encoder is a function from a cohort, settings and seeds to a Keras model."""
