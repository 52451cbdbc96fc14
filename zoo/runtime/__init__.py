"""Compiles a model's programs, and runs them over rows. `zoo.lite` has one more runtime."""
