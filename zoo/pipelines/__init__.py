"""What surrounds a program: whole texts and recordings in, results out. Imports no Keras."""
