"""Runs a model on LiteRT, with neither Keras nor TensorFlow."""
