"""Reads audio files and arrays as 16 kHz samples."""
