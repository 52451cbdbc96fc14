"""Processors turn a user's input into a program's tensors, and output tokens into text."""
