"""What every other folder needs: errors, progress, atomic writing, and starting TensorFlow."""
