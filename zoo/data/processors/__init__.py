"""Processors turn a user's input into a program's tensors, and its tokens into text."""
