"""From text or audio to a program's inputs, and from its tokens to text. Only `graph` has TF."""
