"""Where models are kept: our folders, LiteRT exports and the Hub. Imports no Keras."""
