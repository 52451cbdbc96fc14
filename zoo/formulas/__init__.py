"""What has no weights, so that Keras's layers and LiteRT's models share it."""
