"""Builds Keras models from what the store holds, and carries their weights over to new ones."""
