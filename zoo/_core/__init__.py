"""Private helpers that every other package may use: tensor ops, files, errors and checks."""
