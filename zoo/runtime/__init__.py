"""Compiles a model's programs, and runs them over rows. Only `keras_runtime` imports Keras."""
