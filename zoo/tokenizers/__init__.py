"""Text to ids and back. Each is given as the bytes of its file, which it keeps as `proto`."""
