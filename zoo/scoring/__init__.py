"""What becomes of each head's outputs: columns, metrics and tables. Nothing here needs Keras."""
