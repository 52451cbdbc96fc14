"""Runs a recipe on JAX with fewer blocks in a tiny model, since each takes seconds to compile."""

import runpy
import sys

from zoo.config import SIZES

SIZES["tiny"] |= {"num_encoder_layers": 2, "num_decoder_layers": 1}
sys.modules["tensorflow"] = None  # Keras would import it, only to seed it.
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
