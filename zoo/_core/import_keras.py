"""Imports Keras without TensorFlow's notices, some of which come before it reads its log level.

Each package that needs Keras imports this first.
"""

import gc

from zoo._core.errors import silenced

# The import makes a million long-lived objects, and garbage collection over them takes seconds.
_was_collecting = gc.isenabled()
gc.disable()
try:
    with silenced():
        import keras  # noqa: F401
finally:
    if _was_collecting:
        gc.enable()
