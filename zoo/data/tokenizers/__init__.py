"""The tokenizers, which turn text into token ids and back."""
