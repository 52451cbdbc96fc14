"""Imports Keras without TensorFlow's notices, some of which come before it reads its log level.

Each package that needs Keras imports this first.
"""

from zoo.errors import silenced

with silenced():
    import keras  # noqa: F401
