"""A model's config, and how each kind of decoder searches and scores. Imports no Keras."""
