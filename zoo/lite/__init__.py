"""Models for LiteRT: writing their networks as its graphs, and running those. Imports no Keras."""
