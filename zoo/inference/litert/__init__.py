"""Converts models to LiteRT, and runs them with neither Keras nor TensorFlow.

`network.py` and `decoder_graphs.py` write the graphs, and `model.py` and `decoders.py` run them.
The KV cache is reordered for beams by `KVCache.reorder` in `caches.py`. `workers.py` shares the
cores among batches.
"""
